"""A classifier as values: reader, encoder, head, calibration, and perhaps a student or a language model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from ucpof.config import Config
from ucpof.data.groups import Groups, groups_of
from ucpof.data.labels import NO_LABEL, Label, LabelSpec
from ucpof.errors import BackendError
from ucpof.model.embedder import NO_VECTOR, Embedder, FineTunedWeights
from ucpof.model.head import Head
from ucpof.model.onnx_encoder import ExportedEmbedder
from ucpof.model.scorer import Rules, Scorer
from ucpof.model.student import Student
from ucpof.reading.reader import Reader
from ucpof.scoring.arrays import Vectors
from ucpof.scoring.calibration import Calibration
from ucpof.system.bill import Bill
from ucpof.tasks import TASKS, Task

if TYPE_CHECKING:
    from ucpof.llm.backends import OpenBackend
    from ucpof.llm.fitted import FittedLlm

_PROBE = "Which embedder is this?"
# Between unit vectors, that is a cosine of 0.99. Unlike a cosine, it also holds for a vector of zeros.
MAX_SQUARED_DISTANCE = 0.02


@dataclass(frozen=True, eq=False)
class FittedEncoder:
    """What a classifier adds to the embedder that its settings name, and how it knows that one again.

    `probe_vectors` has the direction of the summed embeddings of `probe_texts`, and then the first one's
    leading-token features if the head reads those. An export needs none: it holds its whole model.
    """

    fine_tuned: FineTunedWeights | None = None
    exported: ExportedEmbedder | None = None
    probe_texts: tuple[str, ...] = ()
    probe_vectors: Vectors = field(default_factory=lambda: NO_VECTOR)

    @classmethod
    async def of(cls, embedder: Embedder, fine_tuned: FineTunedWeights | None, head: Head) -> Self:
        return cls(fine_tuned, None, (_PROBE,), await _probe(embedder, [_PROBE], head))

    @property
    def checksum(self) -> str | None:
        """Of the weights that it brings, if any."""
        own = self.exported or self.fine_tuned
        return own.checksum if own else None


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """All that answering a text takes, but for the examples that reflection retrieves.

    There is no `encoder` where the head does not read the text, as in multiple choice. Nearly all examples
    had at most `example_size` bytes, as read. `open_backend` is never saved, and replaces the usual backends.
    """

    reader: Reader = field(default_factory=Reader)
    encoder: FittedEncoder | None
    head: Head
    student: Student | None = None
    calibration: Calibration = field(default_factory=Calibration)
    llm: "FittedLlm | None" = None
    config: Config
    labels: tuple[LabelSpec, ...]
    task_name: str
    example_size: float | None = None
    open_backend: "OpenBackend | None" = None
    bill: Bill | None = None  # For a server's calls. It is not saved either.

    @cached_property
    def task(self) -> Task:
        return TASKS[self.task_name].reading(self.config.text.form())

    @cached_property
    def scorer(self) -> Scorer:
        if self.llm:
            return self.llm.scorer
        return Scorer(tuple(spec.label for spec in self.labels), TASKS[self.task_name])

    @cached_property
    def rules(self) -> Rules:
        return Rules(self.calibration, self.llm.policy if self.llm else None)

    @cached_property
    def groups(self) -> Groups:
        return groups_of(self.labels)

    @property
    def classes(self) -> tuple[Label, ...]:
        """What a prediction has probabilities for: the labels, and `NO_LABEL` if that can be the answer."""
        offered = bool(self.llm and self.labels and self.config.prompt.shortlist and self.task.has_one_answer)
        return (*self.scorer.labels, *[NO_LABEL] * (self.head.answers_no_label or offered))

    @property
    def fine_tuned(self) -> FineTunedWeights | None:
        return self.encoder.fine_tuned if self.encoder else None

    @property
    def exported(self) -> ExportedEmbedder | None:
        return self.encoder.exported if self.encoder else None

    @property
    def head_reads_texts(self) -> bool:
        """Otherwise it only knows how common each label is."""
        return self.encoder is not None and self.config.prior.kind == "embedding"

    @property
    def label_threshold(self) -> float | None:
        """In multi-label, the probability from which a label applies."""
        return self.task.kind.threshold(self.calibration.cutoff, len(self.labels))

    async def open_embedder(self, opened: Embedder | None = None) -> Embedder:
        """Raises where it, or the one that is `opened` already, is not the one that was fitted."""
        encoder, config = self.encoder or FittedEncoder(), self.config
        embedder = opened or await Embedder.open(
            config.embedder, encoder.fine_tuned, encoder.exported, config.text
        )
        if encoder.probe_texts:
            now, saved = await _probe(embedder, encoder.probe_texts, self.head), encoder.probe_vectors
            if now.shape != saved.shape or np.sum((now - saved) ** 2) > MAX_SQUARED_DISTANCE:
                raise BackendError(
                    f"The embedder gives other vectors than {config.embedder.name!r} gave when this "
                    "classifier was fitted. Point embedder.path at the right one, or fit again."
                )
        return embedder


async def _probe(embedder: Embedder, texts: Sequence[str], head: Head) -> Vectors:
    embedded = await embedder.embed(texts)
    total = np.sum([each.vector for each in embedded], axis=0)
    leading = embedded[0].leading if head.leading_weights.size else NO_VECTOR
    return np.append(total / max(np.linalg.norm(total), 1e-12), leading).astype(np.float32)


def pin_embedder(config: Config, embedder: Embedder | None) -> Config:
    """Also makes the paths of model folders absolute, so that they hold from any directory."""
    found = {"embedder.prefix": embedder.prefix} if embedder else {}
    if embedder and embedder.revision:
        found["embedder.revision"] = embedder.revision
    for table, settings in (("model", config.model), ("embedder", config.embedder)):
        for key, name in (("name", settings.name), ("path", settings.path)):
            if name and Path(name).expanduser().is_dir():
                found[f"{table}.{key}"] = str(Path(name).expanduser().resolve())
    return config.updated(found)
