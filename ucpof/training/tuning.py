"""Sets a saved classifier's gate, fast lane and abstention from traces, and says what each would cost."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from ucpof.config import Config
from ucpof.data.texts import LabelledRow
from ucpof.errors import InputError
from ucpof.model.scorer import Rules
from ucpof.scoring.calibration import MIN_TRACES
from ucpof.training.abstention import fit_abstention
from ucpof.training.fitted import Fitted
from ucpof.training.rules import check_fast_lane, set_rules
from ucpof.training.sample import LOST_ROWS, Sample
from ucpof.training.saving import read_folder, write_folder
from ucpof.training.student_share import NO_STUDENT, with_student_share
from ucpof.training.summary import summarise
from ucpof.training.trace_set import NO_VALIDATION, TraceSet
from ucpof.training.traces import Traces, trace_set_of


@dataclass(frozen=True)
class TradeOff:
    """`error_coverage` is the share of first-pass errors that trigger; None if there are no errors.

    `skip_rate` is the share of texts that skip the language model. `accuracy` takes measured rows.
    """

    threshold: float
    trigger_rate: float
    error_coverage: float | None
    accuracy: float | None
    tokens_per_text: float
    skip_rate: float = field(default=1.0, kw_only=True)


def trade_offs(trace_set: TraceSet, rules: Rules, rates: Sequence[float]) -> list[TradeOff]:
    """For the gate's own threshold and those that trigger `rates` of the texts, the cheapest first."""
    table, scorer, policy = trace_set.passes, trace_set.scorer, rules.policy
    if not (table and policy):  # No threshold triggers a text. 1 is over any LSFU.
        accuracy = float(trace_set.table.right(rules).mean())
        return [TradeOff(1.0, 0.0, 0.0 if accuracy < 1 else None, accuracy, 0.0)]
    from ucpof.llm.policy_fitting import by_trigger_rate

    outcomes = table.outcomes(rules)
    first_wrong = outcomes.first.answers != table.truth
    cheap = np.array([scorer.tokens(trace.first, None, rules) for trace in trace_set.traces])
    expensive = np.array([scorer.tokens(trace.first, trace.reflection, rules) for trace in trace_set.traces])
    others = [
        by_trigger_rate(outcomes.uncertainty, rate)
        for rate in rates
        if table.can_reflect and not outcomes.skipped.all()
    ]
    points = {}
    for threshold in [*others, policy.threshold]:
        triggered = outcomes.triggered(threshold)
        points[triggered.sum()] = TradeOff(
            threshold=threshold,
            trigger_rate=float(triggered.mean()),
            error_coverage=float(triggered[first_wrong].mean()) if first_wrong.any() else None,
            accuracy=float(table.right(replace(rules, policy=replace(policy, threshold=threshold))).mean()),
            tokens_per_text=float(np.where(triggered, expensive, cheap * ~outcomes.skipped).mean()),
            skip_rate=float(outcomes.skipped.mean()),
        )
    return [points[count] for count in sorted(points)]


logger = logging.getLogger(__name__)

_SHOWN_RATES = (0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.75, 1)


@dataclass(frozen=True)
class Tuning(TradeOff):
    """The chosen threshold's figures on `traces` traces, and in `trade_off` those of others.

    `accepted_error` is the share of wrong answers among those that do not abstain; None if all do.
    `out_of_scope_texts` fit no label.
    """

    abstention_rate: float
    accepted_error: float | None
    max_error: float | None
    traces: int
    trade_off: tuple[TradeOff, ...]
    out_of_scope_texts: int = 0


def tune(
    folder: str | os.PathLike[str],
    *,
    error_coverage: float | None = None,
    trigger_rate: float | None = None,
    threshold: float | None = None,
    max_error: float | None = None,
    review_rate: float | None = None,
    fast_lane: float | Literal["all"] | None = None,
    model_share: float | None = None,
    student_share: float | Literal["auto"] | None = None,
    traces: Traces | None = None,
    dry_run: bool = False,
) -> Tuning:
    """Set the gate by one of the first three, and abstention by one of the next two, and save the folder.

    A rule that is not named stays as it is, except that naming nothing at all returns the gate to the
    default rule. With `review_rate=0`, none is unsure. `fast_lane` is the accuracy that skipping the model
    may cost, such as 0.005; 0 turns it off, and "all" does without the language model. In its place,
    `model_share` sends the model that share of the texts, the least sure. `student_share` leaves that share
    to the student, the surest. `traces` replace the folder's own.
    """
    before = read_folder(folder)
    settings = tuning_settings(
        error_coverage, trigger_rate, threshold, max_error, review_rate, fast_lane, model_share, student_share
    )
    fitted = tuned(before, settings, traces)
    if not dry_run:
        write_folder(fitted, folder, before.manifest)
    return describe(fitted)


def tuning_settings(
    error_coverage: float | None,
    trigger_rate: float | None,
    threshold: float | None,
    max_error: float | None,
    review_rate: float | None,
    fast_lane: float | str | None,
    model_share: float | None = None,
    student_share: float | str | None = None,
) -> dict[str, Mapping[str, object]]:
    """The tables of settings in which a rule is named."""
    if None not in (fast_lane, model_share):
        raise InputError("Give either a fast lane or a model share: both say which texts skip the model.")
    tables: dict[str, Mapping[str, object]] = {
        "gate": {"error_coverage": error_coverage, "trigger_rate": trigger_rate, "threshold": threshold},
        "abstention": {"max_error": max_error, "review_rate": review_rate},
        "fast_lane": {"max_loss": fast_lane if model_share is None else 0, "model_share": model_share},
        "student": {"share": student_share},
    }
    return {table: values for table, values in tables.items() if set(values.values()) != {None}}


def tuned(fitted: Fitted, settings: Mapping[str, Mapping[str, object]], traces: Traces | None) -> Fitted:
    """The settings are saved, so that a refit keeps them."""
    config = fitted.config.updated(settings if settings or traces is not None else {"gate": {}})
    check_fast_lane(config, fitted.model.head.counts)
    trace_set = fitted.trace_set if traces is None else trace_set_of(traces)
    if not trace_set.traces and list(settings) == ["fast_lane"] and config.fast_lane.model_share is not None:
        return _with_unmeasured_share(fitted, config)
    if "student" in settings and config.student.share and not fitted.model.student:
        raise InputError(NO_STUDENT)
    if not trace_set.traces and list(settings) == ["student"]:
        after = with_student_share(fitted.with_model(config=config))
        return replace(after, summary=summarise(after))
    _check_usable(trace_set, fitted, config)
    _check_share(trace_set, config, settings)
    if len(trace_set.traces) < min(MIN_TRACES, len(fitted.trace_set.traces)):
        raise InputError(
            f"These {len(trace_set.traces)} measured rows would replace the classifier's "
            f"{len(fitted.trace_set.traces):,}, and calibrating its confidence takes {MIN_TRACES}."
        )
    after = with_student_share(_measured_by(fitted.with_model(config=config), trace_set))
    trace_set = after.trace_set
    llm = fitted.known_llm if config.fast_lane.needs_llm and trace_set.passes else None
    rules = set_rules(trace_set.table, llm.policy if llm else None, config)
    rules = rules.abstaining(fit_abstention(trace_set, rules, config, fitted.seen))
    after = after.with_rules(rules)
    kept = (key for key in fitted.old_defaults if key.partition(".")[0] not in settings)
    after = replace(after, old_defaults=tuple(kept))
    if untested := after.untested_labels:
        logger.warning("%s", untested)
    if fitted.valid_audits and not after.valid_audits:
        logger.warning("The new rules change the answers, so the saved audits no longer hold.")
    return replace(after, summary=summarise(after))


def _with_unmeasured_share(fitted: Fitted, config: Config) -> Fitted:
    rules, share = Rules(), config.fast_lane.model_share
    if share:
        from ucpof.llm.policy_fitting import unmeasured_rules

        if not (llm := fitted.known_llm):
            raise InputError("This classifier has no language model. To bring one in, refit it.")
        rules = unmeasured_rules(llm.policy, config, llm.info.has_logprobs)
        if rules.policy and rules.policy.fast_lane is None and share != 1:
            raise InputError(
                "There are no texts to set that share on. Refit with 100 unlabelled ones or more."
            )
    after = fitted.with_model(config=config).with_rules(replace(rules, calibration=fitted.model.calibration))
    return replace(after, summary=summarise(after))


def _check_share(trace_set: TraceSet, config: Config, settings: Mapping[str, object]) -> None:
    if not ((passes := trace_set.passes) and config.fast_lane.needs_llm):
        return
    if "gate" in settings and not passes.has_logprobs:
        raise InputError(
            "This language model gives no log-probabilities, so there is no LSFU for the gate. To choose how "
            "many texts it gets, tune with a model share."
        )
    share, most = settings.get("fast_lane") and config.fast_lane.model_share, float(passes.asked.mean())
    if isinstance(share, float) and share > most + 0.005:
        raise InputError(
            f"The language model was measured only on the least sure {most:.0%} of the rows. Refit with a "
            "higher fitting.traces and limit on calls, or trace labelled rows and tune with those."
        )


def _measured_by(fitted: Fitted, trace_set: TraceSet) -> Fitted:
    """Rows that were traced anew become its validation rows, all of which a refit measures on."""
    if trace_set is not fitted.trace_set and trace_set.source == "validation" and fitted.task.shares_labels:
        rows = [LabelledRow(trace.text, trace_set.target(trace), "traces") for trace in trace_set.traces]
        sample, others = (
            Sample(rows, trace_set.flaw or LOST_ROWS * bool(trace_set.left_out)),
            fitted.data.other_texts,
        )
        if fitted.model.exported:  # It has no refit to keep the texts for.
            return replace(
                fitted, trace_set=trace_set.without_texts(), history=sample.remembered(fitted.history)
            )
        data = replace(
            fitted.data, other_texts=replace(others, sampled=sample.kept(others.sampled, fitted.labels))
        )
        most = {"fitting.validation_traces": max(len(rows), fitted.config.fitting.validation_traces)}
        fitted = fitted.with_model(config=fitted.config.updated(most))
        fitted = replace(fitted, data=data, history=sample.remembered(fitted.history))
    return replace(fitted, trace_set=trace_set)


def describe(fitted: Fitted) -> Tuning:
    trace_set, rules, share = fitted.trace_set, fitted.rules, fitted.config.fast_lane.model_share
    if not trace_set.traces:
        threshold, skipped = rules.policy.threshold if rules.policy else 1.0, 1 - float(share or 0)
        return Tuning(threshold, 0.0, None, None, 0.0, 0.0, None, None, 0, (), skip_rate=skipped)
    table, points = trace_set.table, trade_offs(trace_set, rules, _SHOWN_RATES if share is None else ())
    chosen = next(each for each in points if not rules.policy or each.threshold == rules.policy.threshold)
    if share is not None and (llm := fitted.known_llm) and (passes := trace_set.passes):
        from ucpof.llm.policy_fitting import by_share

        curve = by_share(passes, llm.policy, rules, fitted.config).values()
        points = [trade_offs(trace_set, each, ())[0] for each in curve]
    wrong = ~table.right(rules)[~table.abstains(rules)]
    return Tuning(
        **vars(chosen),
        abstention_rate=1 - len(wrong) / len(table),
        accepted_error=float(wrong.mean()) if len(wrong) else None,
        max_error=fitted.error_guarantee,
        traces=len(table),
        trade_off=tuple(points),
        out_of_scope_texts=int((table.truth < 0).sum()),
    )


def _check_usable(trace_set: TraceSet, fitted: Fitted, config: Config) -> None:
    anew, llm, lane = "Refit, or trace new rows and tune with those.", fitted.known_llm, config.fast_lane
    if not trace_set.traces:
        raise InputError(
            "This classifier has no measured rows. Refit it with validation rows, or trace some."
        )
    if fitted.model.exported:
        anew = "Trace new rows, and tune with those."
        if lane.needs_llm and lane.model_share != 0:
            raise InputError("An export has no language model. Tune the folder that it was exported from.")
        if trace_set.source == "examples" and config.abstention.max_error:
            raise InputError(f"{NO_VALIDATION} {anew}")
    passes = trace_set.passes if lane.needs_llm and llm else None
    stays_unused = lane.model_share == 0 or (lane.model_share == "auto" and not fitted.model.llm)
    if lane.needs_llm and not (passes or stays_unused):
        raise InputError(
            "No language model has scored the measured rows. To bring one in, refit with the setting "
            f"fast_lane.max_loss={lane.max_loss}."
        )
    if lane.allowed_loss and len(trace_set.traces) < MIN_TRACES:
        raise InputError(
            f"The fast lane needs {MIN_TRACES} measured rows, and there are {len(trace_set.traces)}. Refit "
            "with validation rows, or trace more."
        )
    scored_alike = not (llm and trace_set.passes) or llm.scorer.scores_like(trace_set.scorer)
    if trace_set.prompts != fitted.prompts_fingerprint or not scored_alike:
        raise InputError(f"The rows were measured with other labels, gold shots or settings. {anew}")
    if trace_set.examples != fitted.examples_fingerprint:
        if config.abstention.max_error:
            raise InputError(
                f"The examples changed after these rows were measured, so nothing can be guaranteed. {anew}"
            )
        logger.warning("The rows were measured with other examples, so these figures are rough. %s", anew)
    if not (passes and passes.can_reflect) and config.gate.model_dump(exclude_none=True):
        logger.warning("This classifier retrieves no neighbors, so no text triggers at any threshold.")
