"""A classifier without its language model, and its calibration and abstention measured again."""

from collections.abc import Iterator
from dataclasses import replace

from ucpof.data.labels import LabelFinder
from ucpof.data.texts import LabelledRow
from ucpof.errors import ConfigError, InputError
from ucpof.inference.pipeline import Pipeline
from ucpof.llm.backends import open_backend
from ucpof.llm.policy_fitting import check_fast_lane, set_rules, unfitted_policy
from ucpof.llm.prompts import NO_PROMPTS
from ucpof.llm.scorer import Scorer
from ucpof.llm.thresholds import Changes
from ucpof.model.embedder import Embedder
from ucpof.system.progress import Progress
from ucpof.training.abstention import fit_abstention
from ucpof.training.fitted import Audits, Fitted
from ucpof.training.trace_set import TraceSet
from ucpof.training.validation import record

_NEW_BOUND = (
    "For a guarantee, run `ucpof trace` on the export with labelled texts that are not examples, and then "
    "`ucpof tune --traces FILE --max-error {:g}`."
)


def prior_alone(source: Fitted) -> Fitted:
    """It has no traces yet. Raises an InputError where the prior cannot answer alone."""
    if source.exported:
        raise InputError("This is an export already. Export the folder that it was made from.")
    lacks = "An export has no language model, and this classifier cannot answer without one"
    if not source.task.shares_labels:
        raise InputError(f"{lacks}: it is for multiple choice.")
    if source.config.prior.kind != "embedding":
        raise InputError(f"{lacks}: its prior only counts labels. Fit it with --set prior.kind=embedding.")
    if not source.uses_embedder:
        raise InputError(f"{lacks}: it has no embedder. Run `ucpof refit` on it, or fit it with examples.")
    changes: dict[str, object] = {
        "fast_lane.max_loss": "all",
        "gate": {},
        "embedder.device": "cpu",
        "embedder.path": None,
    }
    config, scorer = (
        source.config.updated(changes),
        Scorer(source.scorer.labels, False, (), task=source.scorer.task),
    )
    try:
        check_fast_lane(config, source.prior.counts)
    except ConfigError:
        bare = [repr(spec.label) for spec, n in zip(source.labels, source.prior.counts, strict=True) if not n]
        raise InputError(
            f"{lacks}: it has no examples of {', '.join(bare[:5])}{' and others' * (len(bare) > 5)}. "
            "Give it some with `ucpof add`."
        ) from None
    return replace(
        source,
        config=config,
        model=None,
        shots=(),
        prompts=NO_PROMPTS,
        scorer=scorer,
        policy=unfitted_policy(config, False),
        trace_set=TraceSet(source.trace_set.source, "", "", scorer, ()),
        history=source.lasting_history,
        audits=Audits(),
        tuned=None,
    )


async def calibrated(export: Fitted, source: Fitted, embedder: Embedder, progress: Progress) -> Fitted:
    """Validation rows go through the export, and keep their past.

    The examples' traces came from priors that never saw them, which cannot be exported. They stay, and
    serve for all but a risk bound.
    """
    old, traces, left_out = source.trace_set, export.trace_set.traces, source.trace_set.left_out
    if old.source != "examples":
        finder = LabelFinder(export.labels)
        rows = [LabelledRow(trace.text, old.target(trace), "traces") for trace in old.traces]
        rows = [row for row in rows if finder.knows(row.label)]
        try:
            new = await record(rows, await Pipeline.of(export, embedder, None, open_backend), progress)
            traces, left_out = new.traces, left_out + new.left_out
        except InputError:  # All of them have become examples.
            pass
    elif old.scorer.labels == export.scorer.labels:
        traces = tuple(replace(trace, first=trace.first.alone(), reflection=None) for trace in old.traces)
    trace_set = replace(export.trace_set, traces=traces, left_out=left_out)
    policy = set_rules(trace_set.table, export.policy, export.config) if traces else export.policy
    return replace(export, trace_set=trace_set, policy=policy)


def with_abstention(export: Fitted, source: Fitted) -> tuple[Fitted, list[str]]:
    """With notices. Where a risk bound goes, the share of answers that abstain stays."""
    config, trace_set, notices = export.config, export.trace_set, []

    def ruled() -> Fitted:
        abstention = (
            fit_abstention(trace_set, export.policy, config, export.history) if trace_set.traces else None
        )
        return replace(export, config=config, policy=replace(export.policy, abstention=abstention))

    if bound := config.abstention.max_error:
        why = "It has no validation rows to check that on."
        if trace_set.traces and trace_set.source != "examples":
            try:
                return ruled(), [f"The error guarantee was checked again, on {len(trace_set.traces):,} rows."]
            except InputError as error:
                why = str(error).partition(" Run `ucpof refit`")[0].partition(" Label a new")[0]
        lost = f"The export has no guarantee of at most {bound * 100:g}% errors."
        notices.append(f"{lost} {why} {_NEW_BOUND.format(bound)}")
        rates = source.expected_rates
        config = config.updated({"abstention.review_rate": rates.abstention_rate if rates else 0})
        if rates and trace_set.traces:
            notices.append(f"Until then it has the source's review rate, {rates.abstention_rate:.0%}.")
    if not trace_set.traces and source.policy.abstention:
        config = config.updated({"abstention": {}})
        notices.append("It has no traces to set a threshold on, so it has no rule for abstaining.")
    return ruled(), notices


def what_is_lost(source: Fitted) -> Iterator[str]:
    trace_set, policy = source.trace_set, source.policy
    if source.staleness and trace_set.source == "examples":
        yield "The examples changed after they were traced, so these figures are rough. Refit the source."
    if any(source.valid_audits.fitted):
        yield "The saved audits do not hold for the export, and were left out."
    if not source.uses_language_model:
        return
    if not trace_set.traces:
        yield "The language model was left out. There are no traces to say what that costs."
        return
    table = trace_set.table
    whole = table.outcomes(policy).at(policy.threshold).answers == table.truth
    alone = table.first.by_prior(table.first.prior, 1.0, policy.cutoff).answers == table.truth
    changes = Changes.between(alone, whole)
    chance = ", which is within chance" if changes.fixed > changes.broken and not changes.gains else ""
    yield (
        f"The language model was left out. On {len(table):,} traces, that takes accuracy from "
        f"{whole.mean():.1%} to {alone.mean():.1%}{chance}."
    )
