"""What a classifier is and holds, for people and for programs. No model is opened."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from ucpof.data.labels import Label
from ucpof.training.fitted import ExpectedRates, Fitted


@dataclass(frozen=True)
class LabelInfo:
    label: Label
    name: str
    description: str
    examples: int
    group: str | None = None


@dataclass(frozen=True)
class Info:
    """docs/reference/output.md defines each field. One that does not apply is None."""

    task: str
    labels: tuple[LabelInfo, ...]
    examples: int
    out_of_scope: int
    unlabelled: int
    model_labelled: int
    sampled: int
    traces: int
    embedder: str | None
    finetuned: bool | None
    exported: bool
    language_model: str | None
    fast_lane: float | None
    label_threshold: float | None
    min_confidence: float | None
    error_guarantee: float | None
    expected: ExpectedRates | None
    needs_refit: bool
    fingerprint: str
    summary: str
    calibrated: bool
    student_share: float

    @classmethod
    def of(cls, fitted: Fitted) -> Self:
        """The first call for a classifier blocks while it replays the traces."""
        config, model, others = fitted.config, fitted.model, fitted.data.other_texts
        counts = fitted.task.counts(fitted.data.counted, len(fitted.labels)).tolist()
        abstention = model.calibration.abstention
        return cls(
            task=fitted.task.name,
            labels=tuple(
                LabelInfo(spec.label, spec.name, spec.description, counts[at], spec.group or None)
                for at, spec in enumerate(fitted.labels)
            ),
            examples=len(fitted.data.counted),
            out_of_scope=len(others.out_of_scope) + fitted.data.omitted.out_of_scope,
            unlabelled=len(others.unlabelled) + len(others.spare),
            model_labelled=len(others.taught),
            sampled=len(others.held_out),
            traces=len(fitted.trace_set.traces),
            embedder=config.embedder.name if model.encoder else None,
            finetuned=None if model.exported else model.fine_tuned is not None,
            exported=model.exported is not None,
            language_model=config.model.name if model.llm else None,
            fast_lane=model.llm.policy.fast_lane if model.llm else None,
            label_threshold=model.label_threshold,
            min_confidence=abstention.confidence if abstention else None,
            error_guarantee=fitted.error_guarantee,
            expected=fitted.expected_rates,
            needs_refit=fitted.staleness is not None,
            fingerprint=fitted.fingerprint,
            summary=fitted.current_summary,
            calibrated=model.calibration.measured,
            student_share=model.student.curve.percent / 100 if model.student else 0.0,
        )

    def to_dict(self) -> dict[str, Any]:
        """The same fields as plain JSON values."""
        return asdict(self) | {"labels": list(map(asdict, self.labels))}
