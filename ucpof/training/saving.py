"""A classifier as the parts of its folder, and back. docs/reference/saved-files.md describes them."""

import os
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

from ucpof.config import Config
from ucpof.data.examples import Example
from ucpof.data.labels import LabelSpec
from ucpof.model.embedder import FineTunedWeights
from ucpof.model.head import Head, MultiLabelHead
from ucpof.model.model import FittedEncoder, Model
from ucpof.model.onnx_encoder import ExportedEmbedder
from ucpof.model.scorer import Scorer
from ucpof.model.student import BUCKETS, Curve, Features, Student
from ucpof.reading.reader import Reader
from ucpof.scoring.calibration import Calibration
from ucpof.storage.folder import Destination, read_parts, write_parts
from ucpof.storage.folder_format import MANIFEST
from ucpof.storage.migrations import Parts
from ucpof.storage.values import build, dump
from ucpof.tasks import SavedTask
from ucpof.training.data import History, Omitted, OtherTexts, TrainingData
from ucpof.training.fitted import Fitted, Record
from ucpof.training.keeping import Erase, Keeping
from ucpof.training.trace_set import TraceSet

if TYPE_CHECKING:
    from ucpof.llm.backends import OpenBackend
    from ucpof.llm.fitted import FittedLlm


# The .npy files, by the attributes that they hold.
_DATA_ARRAYS = {
    "vectors": "vectors",
    "leading_features": "openings",
    **{name: name for name in ("unlabelled_vectors", "unlabelled_leading", "unlabelled_neighbors")},
}
_HEAD_ARRAYS = {
    **{name: name for name in ("weights", "bias", "counts", "terms", "idf", "term_weights")},
    **{"centroids": "centres", "similarity_quantiles": "usual", "leading_weights": "opening_weights"},
    "spreads_no_label": "spreads_no_label",
}
_STUDENT_ARRAYS = ("student_buckets", "student_idf", "student_weights", "student_bias")
_EXPORTED = ("model", "tokenizer", "outline")


@dataclass(frozen=True, kw_only=True)
class _Manifest(Record):
    """What a person may want to read. Its size does not depend on the examples."""

    config: Config
    task: SavedTask
    labels: tuple[LabelSpec, ...]
    calibration: Calibration
    llm: dict[str, Any] | None
    asks_llm: bool
    student: Curve | None
    example_size: float | None
    probe_texts: tuple[str, ...]


def read_folder(path: str | os.PathLike[str], open_backend: "OpenBackend | None" = None) -> Fitted:
    fitted, manifest = read_parts(path, _from_parts)
    return replace(fitted.with_model(open_backend=open_backend), manifest=manifest)


def write_folder(
    fitted: Fitted,
    path: str | os.PathLike[str] | Destination,
    replacing: bytes | None = None,
    *,
    change: str = "",
    erase: Erase | None = None,
) -> bytes:
    """As `write_parts`. A new export keeps none of the folder's versions, which may hold texts."""
    parts, afresh = _to_parts(fitted), isinstance(path, Destination) and bool(fitted.model.exported)
    keep = Keeping(fitted, _from_parts, _to_parts, change, erase, afresh)
    return (
        path.write(parts, keep)
        if isinstance(path, Destination)
        else write_parts(parts, path, keep, replacing)
    )


def _to_parts(fitted: Fitted) -> Parts:
    model, data, llm = fitted.model, fitted.data, fitted.known_llm
    encoder, saved_llm = model.encoder or FittedEncoder(), dump(type(llm), llm) if llm else None
    parts = {"judge": saved_llm.pop("scorer")} if saved_llm else {}
    manifest = _Manifest(
        **_record(fitted),
        config=model.config,
        task=model.task,
        labels=model.labels,
        calibration=model.calibration,
        llm=saved_llm,
        asks_llm=model.llm is not None,
        student=model.student.curve if model.student else None,
        example_size=model.example_size,
        probe_texts=encoder.probe_texts,
    )
    return parts | {
        "classifier": dump(_Manifest, manifest),
        "traces": dump_trace_set(fitted.trace_set),
        "history": dump(History, fitted.history),
        "examples": dump(tuple[Example, ...], data.examples),
        "shots": dump(tuple[Example, ...], data.shots),
        "other_texts": dump(OtherTexts, data.other_texts),
        "reader": dump(Reader, model.reader),
        "probe": encoder.probe_vectors,
        **{part: getattr(data, name) for name, part in _DATA_ARRAYS.items()},
        **{part: getattr(model.head, name) for name, part in _HEAD_ARRAYS.items()},
        **(_student_parts(model.student) if model.student else {}),
        **({"embedder": encoder.fine_tuned.content} if encoder.fine_tuned else {}),
        **({"omitted": dump(Omitted, data.omitted)} if encoder.exported else {}),
        **{part: getattr(encoder.exported, part) for part in _EXPORTED if encoder.exported},
    }


def _from_parts(parts: Parts) -> Fitted:
    saved = build(_Manifest, parts["classifier"], MANIFEST)
    llm, needs_llm = _llm(saved.llm, parts["judge"]) if saved.llm else None, saved.asks_llm
    if needs_llm and not llm:
        raise ValueError(f"{MANIFEST} names no language model, and needs one")
    kind = Head if saved.task.has_one_answer else MultiLabelHead
    head = kind(**{name: parts[part] for name, part in _HEAD_ARRAYS.items()})
    encoder = FittedEncoder(
        FineTunedWeights(parts["embedder"]) if "embedder" in parts else None,
        ExportedEmbedder(*(parts[part] for part in _EXPORTED)) if parts.keys() & _EXPORTED else None,
        saved.probe_texts,
        parts["probe"],
    )
    model = Model(
        reader=build(Reader, parts["reader"], "reader"),
        encoder=encoder if head.centroids.size else None,
        head=head,
        student=_student(parts, saved.student, head) if saved.student else None,
        calibration=saved.calibration,
        llm=llm if needs_llm else None,
        config=saved.config,
        labels=saved.labels,
        task_name=saved.task.name,
        example_size=saved.example_size,
    )
    data = TrainingData(
        examples=build(tuple[Example, ...], parts["examples"], "examples", whole=False),
        shots=build(tuple[Example, ...], parts["shots"], "shots"),
        other_texts=build(OtherTexts, parts["other_texts"], "other_texts"),
        omitted=build(Omitted, parts.get("omitted", {}), "omitted", whole=False),
        **{name: parts[part] for name, part in _DATA_ARRAYS.items()},
    )
    fitted = Fitted(
        **_record(saved),
        model=model,
        data=data,
        trace_set=build_trace_set(parts["traces"]),
        history=build(History, parts["history"], "history"),
        idle_llm=None if needs_llm else llm,
    )
    _check_consistent(fitted)
    return fitted


def _student_parts(student: Student) -> Parts:
    arrays = student.features.known, student.features.idf, student.weights, student.bias
    return dict(zip(_STUDENT_ARRAYS, arrays, strict=True))


def _student(parts: Parts, curve: Curve, head: Head) -> Student:
    known, idf, weights, bias = (parts[part] for part in _STUDENT_ARRAYS)
    shapes = (len(known) + 1,), (len(known), len(head.bias)), head.bias.shape, 101, 101
    found = idf.shape, weights.shape, bias.shape, len(curve.thresholds), len(curve.losses)
    if found != shapes or ((known < 0) | (known >= BUCKETS)).any():
        raise ValueError("the student's files do not belong together")
    return Student(Features(known, idf), weights, bias, len(head.counts), curve)


def _record(record: Record) -> dict[str, Any]:
    return {each.name: getattr(record, each.name) for each in fields(Record)}


def _llm(saved: Parts, scorer: Parts) -> "FittedLlm":
    from ucpof.llm.fitted import FittedLlm

    return build(FittedLlm, saved | {"scorer": scorer}, MANIFEST)


def dump_trace_set(trace_set: TraceSet) -> Parts:
    saved: Parts = dump(TraceSet, trace_set)
    del saved["scorer"]
    return saved | {"judge": dump(type(trace_set.scorer), trace_set.scorer)}


def build_trace_set(saved: Parts) -> TraceSet:
    judge, kind = saved.pop("judge"), Scorer
    if "content_free" in judge:
        from ucpof.llm.scorer import LlmScorer

        kind = LlmScorer
    return build(TraceSet, saved | {"scorer": build(kind, judge, "traces")}, "traces", whole=False)


def _check_consistent(fitted: Fitted) -> None:
    model, data, llm, count = fitted.model, fitted.data, fitted.known_llm, len(fitted.labels)
    if tuple(spec.label for spec in model.labels) != model.scorer.labels or len(model.head.counts) != count:
        raise ValueError(f"the labels in {MANIFEST} are not those that were fitted")
    count += len(llm.prompts.check_names) if llm else 0
    known = all(
        code >= 0 and max(model.task.positions(code), default=0) < count
        for code in {example.label for example in (*data.counted, *data.shots)}
    )
    known &= not (cutoff := model.calibration.cutoff) or len(cutoff.offsets) in (0, count)
    known &= len(data.unlabelled_vectors) in (0, len(data.other_texts.unlabelled))
    pairs = (data.vectors, model.head.weights), (data.leading_features, model.head.leading_weights)
    shapes = [(rows.shape, (len(data.examples), weights.shape[-1])) for rows, weights in pairs]
    if not known or any(has != needs for has, needs in shapes if data.examples):
        raise ValueError("its files do not belong together")
