"""Fits the head, and cross-fits it so that no measured example has seen itself."""

import asyncio
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from ucpof.config.settings import PriorSettings
from ucpof.model.embedder import Embedded
from ucpof.model.head import Head, tf_idf, vocabulary
from ucpof.scoring.arrays import Bools, Floats, Ints, Vectors, log_sum_exp
from ucpof.scoring.calibration import fit_temperature, fit_temperature_and_offset
from ucpof.scoring.decision import pick
from ucpof.system.progress import Progress, in_chunks
from ucpof.training.regression import label_sums, prototypes, regress, unit

# The usual lengths of a text's centred embedding and of its tf-idf vector. Embedders differ in how widely
# they spread texts, and E5 puts them all in a narrow cone, so one regularisation needs one scale.
_EMBEDDING_SCALE, _TERM_SCALE = 0.9, 0.5
MIN_SPREAD = 0.05
# Fitting holds a dense matrix of examples by terms, so very many examples get fewer terms.
MAX_TERMS, MAX_CELLS = 2048, 50_000_000
# A fold holds about this share of the examples, so its head is nearly as good as the real one.
_FOLD_SHARE = 0.1
# Fewer examples cannot say how near a text usually is to a centroid, or which features help.
MIN_CASES = 20
_STANDARD_ERRORS = 2
MIN_EXAMPLES_TO_REGRESS = 2
# By how many standard errors of log loss a change may trail, and still be kept.
MAX_LAG = 2.0


def has_few_examples(counts: Ints) -> bool:
    """Whether a regression would do worse than the nearest prototype. `counts` are by label."""
    return bool(np.median(counts) < MIN_EXAMPLES_TO_REGRESS)


@dataclass(frozen=True, eq=False)
class Training:
    """The rows are the `examples`, the texts that are `out_of_scope`, and the labels' names and descriptions.

    Fitting no label is one more class, the last, with a name of its own. With `trusts_names`, a label
    without examples is left to its name, and gets no share of the prior for a language model to work with.
    The `taught` rows have their labels from a language model, and count half as much as the others.
    """

    settings: PriorSettings
    examples: int
    vectors: Vectors
    leading: Vectors
    terms: Sequence[Ints]
    labels: Ints
    out_of_scope: int = 0
    trusts_names: bool = False
    with_parts: Mapping[int, Embedded] = field(default_factory=dict)  # By row.
    taught: frozenset[int] = frozenset()

    @property
    def targets(self) -> Ints | Bools:
        """What the embedder and the regression learn."""
        return self.labels

    def calibrated(self, folds: Sequence["Fold"]) -> "CrossFit":
        return CrossFit.calibrated(folds)

    @property
    def labelled(self) -> int:
        """The number of rows before the names."""
        return self.examples + self.out_of_scope

    @cached_property
    def counts(self) -> Ints:
        """Each label's number of examples."""
        count = int(self.labels.max()) + 1 - bool(self.out_of_scope)
        return np.bincount(self.labels[: self.examples], minlength=count)

    def logits(self, head: Head, row: int) -> Floats:
        parts = self.with_parts.get(row, Embedded()).part_features()
        return head.logits(self.vectors[row], self.leading[row], self.terms[row], parts)

    def rows(self, kept: Bools | None = None) -> tuple[Ints, Bools]:
        """The `kept` labelled rows and all the others, and which of those are names or descriptions."""
        labelled = np.arange(self.labelled) if kept is None else np.flatnonzero(kept)
        rows = np.append(labelled, np.arange(self.labelled, len(self.labels)))
        return rows, rows >= self.labelled

    def fit(self, kept: Bools | None = None) -> Head:
        """Even the vocabulary comes only from the `kept` examples, which are all unless given."""
        (rows, named), count = self.rows(kept), int(self.labels.max()) + 1
        vectors, labels = self.vectors[rows], self.labels[rows]
        counts = np.bincount(labels[~named], minlength=count)
        centroids = unit(label_sums(vectors, labels, count))
        if self.settings.kind == "frequency":
            return Head(np.zeros_like(centroids), np.log(counts + 1.0), counts, centroids)

        few = has_few_examples(self.counts)
        head = Head(centroids, np.zeros(count), np.maximum(counts, few or self.trusts_names), centroids)
        if few:
            weights, bias = prototypes(vectors, labels, named, len(self.counts))
            head = replace(head, weights=weights, bias=bias)
        else:
            if self.trusts_names:  # A name lies apart from all texts, so its label would never win.
                vectors[named & (counts[labels] == 0)] += vectors[~named].mean(0) - vectors[named].mean(0)
            head = self._regress(head, rows.tolist(), vectors)
        return replace(head, counts=head.counts[: len(self.counts)], centroids=centroids[: len(self.counts)])

    def _regress(self, head: Head, rows: Sequence[int], vectors: Vectors) -> Head:
        most = min(MAX_TERMS, MAX_CELLS // len(rows)) if self.settings.words else 0
        terms, idf = vocabulary([self.terms[row] for row in rows], most)
        if self.taught:
            twice = [at for at, row in enumerate(rows) if row not in self.taught]
            rows, vectors = [*rows, *(rows[at] for at in twice)], np.vstack([vectors, vectors[twice]])
        parts = [part for part in (vectors, self.leading[rows]) if part.size]
        dense, width = sum(part.shape[1] for part in parts), vectors.shape[1]
        features = np.zeros((len(rows), dense + len(terms)), np.float32)
        mean, scale = _standardisation(parts)
        np.concatenate(parts, axis=1, out=features[:, :dense])
        features[:, :dense] -= mean
        features[:, :dense] *= scale
        for at, row in enumerate(rows):
            positions, values = tf_idf(self.terms[row], terms, idf)
            features[at, dense + positions] = _TERM_SCALE * values
        weights, bias = regress(features, self.targets[rows])
        weights, term_weights = scale * weights[:, :dense], _TERM_SCALE * weights[:, dense:].T
        head = replace(head, weights=weights[:, :width], bias=bias - weights @ mean, terms=terms, idf=idf)
        return replace(head, term_weights=term_weights, leading_weights=weights[:, width:])


def _standardisation(parts: Sequence[Vectors]) -> tuple[Floats, Floats]:
    """Each column's mean and factor. The parts hold unit vectors, and share the usual length equally."""
    means = [part.mean(axis=0, dtype=np.float64) for part in parts]
    spreads = [np.full(len(mean), max(1 - mean @ mean, MIN_SPREAD**2)) for mean in means]
    return np.concatenate(means), _EMBEDDING_SCALE / np.sqrt(len(parts) * np.concatenate(spreads))


@dataclass(frozen=True, eq=False)
class Fold:
    """Examples that neither `head` nor the embedder behind `training` has learnt from."""

    held_out: Sequence[int]
    kept: Bools
    training: Training
    head: Head

    def logits(self) -> list[Floats]:
        return [self.training.logits(self.head, row) for row in self.held_out]


@dataclass(frozen=True, eq=False)
class CrossFit:
    """Folds whose heads share one temperature and the similarity's quantiles, found out of fold."""

    folds: Sequence[Fold]
    temperature: float = 1.0
    quantiles: Floats | None = None
    final_factor: float = 1.0  # On the temperature of the head that all examples make.
    offset: float = 0.0  # On the score of fitting no label. In multi-label, on every label's log-odds.
    # A fine-tuned final model has seen more than the folds, and on spare rows it was this much surer.
    fine_tuned_factor: ClassVar[float] = 1.1
    metric: ClassVar[str] = "accuracy"

    @classmethod
    def calibrated(cls, folds: Sequence[Fold]) -> "CrossFit":
        if not folds or folds[0].training.settings.kind != "embedding":
            return cls(folds)
        flattened = cls(folds, 1.0, similarity_quantiles(folds))
        logits = [each for fold in flattened.applied() for each in fold.logits()]
        if not (flattened.truth == len(folds[0].head.counts)).any():
            return replace(flattened, temperature=fit_temperature(np.array(logits), flattened.truth))
        temperature, offset = fit_temperature_and_offset(np.array(logits), flattened.truth)
        return replace(flattened, temperature=temperature, offset=offset)

    @property
    def truth(self) -> Ints:
        return np.array([fold.training.labels[row] for fold in self.folds for row in fold.held_out], np.int64)

    def apply(self, head: Head) -> Head:
        head = head if self.quantiles is None else replace(head, similarity_quantiles=self.quantiles)
        return head.tempered(self.temperature).shifted(self.offset)

    def final(self, head: Head) -> Head:
        return self.apply(head).tempered(self.final_factor)

    def applied(self) -> list[Fold]:
        return [replace(fold, head=self.apply(fold.head)) for fold in self.folds]

    def log_probabilities(self) -> Floats:
        """Of each held-out example's own label."""
        logits = np.array([each for fold in self.applied() for each in fold.logits()])
        return pick(logits - log_sum_exp(logits), self.truth)

    @property
    def accuracy(self) -> float:
        logits = [each for fold in self.applied() for each in fold.logits()]
        return float(np.mean(np.argmax(logits, 1) == self.truth))

    def lead(self, other: "CrossFit") -> float:
        """By how many standard errors its log loss is lower, on the same examples."""
        gains = self.log_probabilities() - other.log_probabilities()
        return float(gains.mean() / max(gains.std() / math.sqrt(len(gains)), 1e-12))

    def is_no_worse(self, other: "CrossFit") -> bool:
        """A log loss that trails within chance is forgiven only if accuracy does not trail too."""
        return self.lead(other) >= (-MAX_LAG if self.accuracy >= other.accuracy else 0)


def similarity_quantiles(folds: Sequence[Fold]) -> Floats | None:
    """Of the held-out rows that have a label."""
    rows = [(fold, row) for fold in folds for row in fold.held_out if row < fold.training.examples]
    nearest = [fold.head.centroid_similarity(fold.training.vectors[row]) for fold, row in rows]
    return np.quantile(nearest, [0.1, 0.5]) if len(nearest) >= MIN_CASES else None


Split = tuple[Sequence[int], Bools]


def split(training: Training, near_duplicates: Mapping[int, frozenset[int]]) -> list[Split]:
    """Each fold's held-out examples, from the keys of `near_duplicates`, and the examples that it keeps.

    An example is left out where its fold has no other example of its label: it would measure a harder
    task than the real one.
    """
    total, splits = training.labelled, list[Split]()
    by_label = sorted(near_duplicates, key=lambda row: training.labels[row])
    folds = min(len(by_label), math.ceil(len(by_label) / (_FOLD_SHARE * max(total, 1))))
    for members in (by_label[fold::folds] for fold in range(folds)):
        kept = np.ones(total, bool)
        kept[[*members, *(row for group in {near_duplicates[each] for each in members} for row in group)]] = (
            False
        )
        left = set(training.labels[:total][kept].tolist())
        if usable := [member for member in members if training.labels[member] in left]:
            splits.append((usable, kept))
    return splits


async def cross_fit(training: Training, splits: Sequence[Split], progress: Progress) -> CrossFit:
    async def fit(some: Sequence[Split]) -> list[Fold]:
        return [
            Fold(rows, kept, training, await asyncio.to_thread(training.fit, kept)) for rows, kept in some
        ]

    return await asyncio.to_thread(training.calibrated, await in_chunks("Training", splits, fit, progress, 1))


async def best_features(
    training: Training, splits: Sequence[Split], progress: Progress
) -> tuple[Training, CrossFit]:
    """With leading-token features only where they clearly lower the log loss. On topics they are noise."""
    plain = replace(training, leading=training.leading[:, :0])
    without = await cross_fit(plain, splits, progress)
    if (
        training.settings.kind != "embedding"
        or has_few_examples(training.counts)
        or not training.leading.size
        or len(without.truth) < MIN_CASES
    ):
        return plain, without
    richer = await cross_fit(training, splits, progress)
    return (
        (training, richer)
        if await asyncio.to_thread(richer.lead, without) > _STANDARD_ERRORS
        else (plain, without)
    )
