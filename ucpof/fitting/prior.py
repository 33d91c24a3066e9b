"""Fits the prior, and cross-fits it so that no measured example has seen itself."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ucpof.config.settings import PriorSettings
from ucpof.features.prior import Prior, tf_idf, vocabulary
from ucpof.fitting.regression import regress
from ucpof.fitting.weights import fit_temperature
from ucpof.scoring.arrays import Bools, Floats, Ints, Vectors, log_sum_exp
from ucpof.scoring.decision import pick

# The usual lengths of a text's centred embedding and of its tf-idf vector. Embedders differ in how widely
# they spread texts, and E5 puts them all in a narrow cone, so one regularisation needs one scale.
_EMBEDDING_SCALE, _TERM_SCALE = 0.9, 0.5
MIN_SPREAD = 0.05
# Fitting holds a dense matrix of examples by terms, so very many examples get fewer terms.
MAX_TERMS, MAX_CELLS = 2048, 50_000_000
# A fold holds about this share of the examples, so its prior is nearly as good as the real one.
_FOLD_SHARE = 0.1
# Fewer examples cannot say how near a text usually is to a centroid, or which features help.
MIN_CASES = 20
_STANDARD_ERRORS = 2

CrossFit = tuple[Prior, dict[int, Prior]]


@dataclass(frozen=True, eq=False)
class Training:
    """The examples, and after the first `examples` rows the label names and descriptions, which count too."""

    settings: PriorSettings
    examples: int
    vectors: Vectors
    leading: Vectors
    terms: Sequence[Ints]
    labels: Ints

    def logits(self, prior: Prior, row: int) -> Floats:
        return prior.logits(self.vectors[row], self.leading[row], self.terms[row])

    def fit(self, kept: Bools) -> Prior:
        """Even the vocabulary comes only from the `kept` examples."""
        count = int(self.labels.max()) + 1
        counts = np.bincount(self.labels[: self.examples][kept], minlength=count)
        rows = np.append(np.flatnonzero(kept), np.arange(self.examples, len(self.labels))).tolist()
        vectors, labels, width = self.vectors[rows], self.labels[rows], self.vectors.shape[1]
        centroids = np.zeros((count, width))
        np.add.at(centroids, labels, vectors)
        centroids /= np.maximum(np.linalg.norm(centroids, axis=1, keepdims=True), 1e-12)
        if self.settings.kind == "frequency":
            return Prior(np.zeros_like(centroids), np.log(counts + 1.0), counts, centroids)

        most = min(MAX_TERMS, MAX_CELLS // len(rows)) if self.settings.words else 0
        terms, idf = vocabulary([self.terms[row] for row in rows], most)
        parts = [part for part in (vectors, self.leading[rows]) if part.size]
        dense = sum(part.shape[1] for part in parts)
        features = np.zeros((len(rows), dense + len(terms)), np.float32)
        mean, scale = _standardisation(parts)
        np.concatenate(parts, axis=1, out=features[:, :dense])
        features[:, :dense] -= mean
        features[:, :dense] *= scale
        for at, row in enumerate(rows):
            positions, values = tf_idf(self.terms[row], terms, idf)
            features[at, dense + positions] = _TERM_SCALE * values
        weights, bias = regress(features, labels)
        weights, term_weights = scale * weights[:, :dense], _TERM_SCALE * weights[:, dense:].T
        prior = Prior(weights[:, :width], bias - weights @ mean, counts, centroids, terms=terms, idf=idf)
        return replace(prior, term_weights=term_weights, leading_weights=weights[:, width:])


def _standardisation(parts: Sequence[Vectors]) -> tuple[Floats, Floats]:
    """Each column's mean and factor. The parts hold unit vectors, and share the usual length equally."""
    means = [part.mean(axis=0, dtype=np.float64) for part in parts]
    spreads = [np.full(len(mean), max(1 - mean @ mean, MIN_SPREAD**2)) for mean in means]
    return np.concatenate(means), _EMBEDDING_SCALE / np.sqrt(len(parts) * np.concatenate(spreads))


def better_fit(training: Training, sample: Sequence[int], near: Sequence[frozenset[int]]) -> CrossFit:
    """With leading-token features only where they clearly lower the log loss. On topics they are noise."""
    plain = cross_fit(replace(training, leading=training.leading[:, :0]), sample, near)
    if training.settings.kind != "embedding" or not training.leading.size or len(plain[1]) < MIN_CASES:
        return plain
    richer = cross_fit(training, sample, near)
    gains = _log_probabilities(training, richer[1]) - _log_probabilities(training, plain[1])
    return richer if gains.mean() > _STANDARD_ERRORS * gains.std() / math.sqrt(len(gains)) else plain


def _log_probabilities(training: Training, priors: Mapping[int, Prior]) -> Floats:
    logits = np.array([training.logits(prior, row) for row, prior in priors.items()])
    return pick(logits - log_sum_exp(logits), training.labels[list(priors)])


def cross_fit(training: Training, sample: Sequence[int], near: Sequence[frozenset[int]]) -> CrossFit:
    """The prior, and for each sampled example one fitted without it and those `near` it.

    An example is left out where its fold has no other example of its label: it would measure a harder
    task than the real one.
    """
    total = training.examples
    folds = min(len(sample), math.ceil(len(sample) / (_FOLD_SHARE * total)))
    by_label = sorted(zip(sample, near, strict=True), key=lambda pair: training.labels[pair[0]])
    priors: list[Prior] = []
    fold_of: dict[int, int] = {}
    for fold in range(folds):
        members = by_label[fold::folds]
        kept = np.ones(total, bool)
        kept[[row for member, others in members for row in (member, *others)]] = False
        left = set(training.labels[:total][kept].tolist())
        if usable := [member for member, _ in members if training.labels[member] in left]:
            fold_of |= dict.fromkeys(usable, len(priors))
            priors.append(training.fit(kept))

    priors.append(training.fit(np.ones(total, bool)))
    if training.settings.kind == "embedding" and fold_of:
        priors = _calibrated(priors, fold_of, training)
    return priors[-1], {row: priors[fold_of[row]] for row in sample if row in fold_of}


def _calibrated(priors: list[Prior], fold_of: Mapping[int, int], training: Training) -> list[Prior]:
    """All share the quantiles of centroid similarity and one temperature, both measured out of fold."""
    if len(fold_of) >= MIN_CASES:
        nearest = [priors[fold].centroid_similarity(training.vectors[row]) for row, fold in fold_of.items()]
        priors = [replace(prior, similarity_quantiles=np.quantile(nearest, [0.1, 0.5])) for prior in priors]
    logits = np.array([training.logits(priors[fold], row) for row, fold in fold_of.items()])
    temperature = fit_temperature(logits, training.labels[list(fold_of)])
    return [prior.tempered(temperature) for prior in priors]
