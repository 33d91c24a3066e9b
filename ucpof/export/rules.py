"""A classifier without its language model, and its calibration and abstention measured again."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from ucpof.errors import ConfigError, InputError
from ucpof.model.embedder import Embedder
from ucpof.model.model import FittedEncoder
from ucpof.model.scorer import Rules
from ucpof.scoring.calibration import Calibration
from ucpof.scoring.metrics import Changes
from ucpof.system.progress import Progress
from ucpof.training.abstention import UnsupportedRuleError, fit_abstention
from ucpof.training.fitted import Audits, Fitted
from ucpof.training.rules import check_fast_lane
from ucpof.training.sample import Sample
from ucpof.training.trace_set import TraceSet
from ucpof.training.validation import record

_NEW_BOUND = (
    "For a guarantee, trace labelled texts that are not examples with the export, and tune it on those."
)


def without_llm(source: Fitted) -> Fitted:
    """Nothing of it is measured yet. Raises an InputError where the head cannot answer alone."""
    if source.model.exported:
        raise InputError("This is an export already. Export the folder that it was made from.")
    lacks = "An export has no language model, and this classifier cannot answer without one"
    if not source.task.shares_labels:
        raise InputError(f"{lacks}: it is for multiple choice.")
    if source.config.prior.kind != "embedding":
        raise InputError(f"{lacks}: it only counts labels. Fit it with prior.kind=embedding.")
    if not source.model.encoder:
        raise InputError(f"{lacks}: it has no embedder. Refit it, or fit it with examples.")
    changes: dict[str, object] = {
        "fast_lane.max_loss": "all",
        "gate": {},
        "embedder.device": "cpu",
        "embedder.path": None,
    }
    config = source.config.updated(changes)
    try:
        check_fast_lane(config, source.model.head.counts)
    except ConfigError:
        bare = [
            repr(spec.label) for spec, n in zip(source.labels, source.model.head.counts, strict=True) if not n
        ]
        raise InputError(
            f"{lacks}: it has no examples of {', '.join(bare[:5])}{' and others' * (len(bare) > 5)}. "
            "Add some."
        ) from None
    model = replace(source.model, encoder=FittedEncoder(), calibration=Calibration(), llm=None, config=config)
    return replace(
        source,
        model=model,
        data=replace(source.data, shots=()),
        idle_llm=None,
        trace_set=TraceSet(source.trace_set.source, "", "", model.scorer, ()),
        audits=Audits(),
    )


async def calibrated(export: Fitted, source: Fitted, embedder: Embedder, progress: Progress) -> Fitted:
    """Validation rows go through the export.

    The examples' traces came from heads that never saw them, which cannot be exported. They stay, and
    serve for all but a risk bound.
    """
    old, trace_set = source.trace_set, export.trace_set
    if old.source != "examples":
        with suppress(InputError):  # They have become examples.
            sample = Sample.stored(replace(source.data, examples=()), export.labels)
            trace_set = await record(sample, export, await export.open(embedder=embedder), progress)
    elif old.scorer.labels == export.model.scorer.labels:
        traces = tuple(replace(trace, first=trace.first.alone(), reflection=None) for trace in old.traces)
        trace_set = replace(trace_set, traces=traces, student_threshold=old.student_threshold)
    export = export.with_rules(trace_set.table.rules_for_head()) if trace_set.traces else export
    return replace(export, trace_set=trace_set)


def with_abstention(export: Fitted, source: Fitted) -> tuple[Fitted, list[str]]:
    """With notices. Where a risk bound goes, the share of answers that abstain stays."""
    config, trace_set, notices = export.config, export.trace_set, []

    def ruled() -> Fitted:
        abstention = (
            fit_abstention(trace_set, export.rules, config, export.seen) if trace_set.traces else None
        )
        return export.with_model(config=config).with_rules(export.rules.abstaining(abstention))

    if bound := config.abstention.max_error:
        why = "It has no validation rows to check that on."
        if trace_set.traces and trace_set.source != "examples":
            try:
                return ruled(), [f"The error guarantee was checked again, on {len(trace_set.traces):,} rows."]
            except UnsupportedRuleError as error:
                why = error.cause
        lost = f"The export has no guarantee of at most {bound * 100:g}% errors."
        notices.append(f"{lost} {why} {_NEW_BOUND}")
        rates = source.expected_rates
        config = config.updated({"abstention.review_rate": rates.abstention_rate if rates else 0})
        if rates and trace_set.traces:
            notices.append(f"Until then it has the source's review rate, {rates.abstention_rate:.0%}.")
    if not trace_set.traces and source.model.calibration.abstention:
        config = config.updated({"abstention": {}})
        notices.append("It has no measured rows to set a threshold on, so it has no rule for abstaining.")
    return ruled(), notices


def what_is_lost(source: Fitted) -> Iterator[str]:
    trace_set, rules = source.trace_set, source.rules
    if source.staleness and trace_set.source == "examples":
        yield "The examples changed after they were measured, so these figures are rough. Refit the source."
    if source.model.student and source.model.student.curve.percent:
        yield "ucpof runs the student before the embedder. model.onnx has the embedder and the head alone."
    if source.valid_audits:
        yield "The saved audits do not hold for the export, and were left out."
    if not source.model.llm:
        return
    if not trace_set.traces:
        yield "The language model was left out. There are no measured rows to say what that costs."
        return
    table = trace_set.table
    whole, alone = table.right(rules), table.right(Rules(rules.calibration))
    changes = Changes.between(alone, whole)
    chance = ", which is within chance" if changes.fixed > changes.broken and not changes.gains else ""
    yield (
        f"The language model was left out. On {len(table):,} measured rows, that takes accuracy from "
        f"{whole.mean():.1%} to {alone.mean():.1%}{chance}."
    )
