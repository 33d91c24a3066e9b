"""Fits and calibrates the head of a multi-label classifier: one binary regression a label."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from ucpof.model.head import Head, MultiLabelHead
from ucpof.scoring.arrays import Bools, Floats, Ints
from ucpof.scoring.multi_label import best_threshold, micro_f1, to_matrix
from ucpof.training.head import MIN_CASES, CrossFit, Fold, Training, has_few_examples, similarity_quantiles
from ucpof.training.regression import label_sums, prototypes, unit

# Prototypes with examples are this much sharper than suits a sigmoid.
_PROTOTYPE_FACTOR = 0.75
# Keeps held-out examples that are all right from driving the slope and the offset to infinity.
_SHRINKAGE = 1.0


@dataclass(frozen=True, eq=False)
class MultiLabelTraining(Training):
    """`members` has a column a label. `labels` is each row's rarest, by which the folds are stratified."""

    members: Bools | None = None

    @classmethod
    def of(cls, training: Training, masks: Sequence[int], count: int) -> "MultiLabelTraining":
        """`masks` are the labels of the examples, which take the place of those in `training`."""
        members = np.zeros((len(training.labels), count), bool)
        members[: len(masks)] = to_matrix(masks, count)
        members[np.arange(len(masks), len(members)), training.labels[len(masks) :]] = True
        order = np.argsort(members.sum(axis=0), kind="stable")
        rarest = np.where(members.any(axis=1), order[members[:, order].argmax(axis=1)], count)
        return cls(**vars(replace(training, labels=rarest)), members=members)

    @property
    def targets(self) -> Bools:
        assert self.members is not None
        return self.members

    @cached_property
    def counts(self) -> Ints:
        return np.asarray(self.targets[: self.examples].sum(axis=0))

    def calibrated(self, folds: Sequence[Fold]) -> CrossFit:
        return MultiLabelCrossFit.calibrated(folds)

    def fit(self, kept: Bools | None = None) -> Head:
        rows, named = self.rows(kept)
        vectors, members, count = self.vectors[rows], self.targets[rows], len(self.counts)
        (having, labels), counts = np.nonzero(members), members[~named].sum(axis=0)
        centroids = unit(label_sums(vectors[having], labels, count))
        if self.settings.kind == "frequency":
            bias = np.log((counts + 1) / ((~named).sum() - counts + count - 1))
            return MultiLabelHead(np.zeros_like(centroids), bias, counts, centroids)
        few = has_few_examples(self.counts)
        head = MultiLabelHead(
            centroids, np.zeros(count), np.maximum(counts, few or self.trusts_names), centroids
        )
        if few:
            weights, bias = prototypes(vectors[having], labels, named[having], count)
            factor = _PROTOTYPE_FACTOR if counts.any() else 1
            return replace(head, weights=factor * weights, bias=factor * bias - math.log(count))
        # A name lies apart from all texts, so a label that has nothing else would never apply.
        vectors[named & members[:, counts == 0].any(axis=1)] += vectors[~named].mean(0) - vectors[named].mean(
            0
        )
        return self._regress(head, rows.tolist(), vectors)


@dataclass(frozen=True, eq=False)
class MultiLabelCrossFit(CrossFit):
    """Platt scaling, shared by all labels: a temperature and an offset."""

    metric, fine_tuned_factor = "micro-F1", 1.0

    @classmethod
    def calibrated(cls, folds: Sequence[Fold]) -> CrossFit:
        plain = cls(folds)
        if len(plain.truth) < MIN_CASES or folds[0].training.settings.kind != "embedding":
            return plain
        logits, truth = plain._logits_and_members()

        def loss(values: Floats) -> float:
            scaled = logits / np.exp(values[0]) + values[1]
            return float((np.logaddexp(0, scaled) - scaled * truth).sum() + _SHRINKAGE * values @ values)

        log_temperature, offset = minimize(loss, np.zeros(2), bounds=[(-3, 3), (-10, 10)]).x.tolist()
        return cls(folds, math.exp(log_temperature), similarity_quantiles(folds), offset=offset)

    def log_probabilities(self) -> Floats:
        logits, truth = self._logits_and_members()
        return np.asarray((logits * truth - np.logaddexp(0, logits)).sum(axis=1))

    @property
    def accuracy(self) -> float:
        logits, truth = self._logits_and_members()
        return micro_f1(truth, expit(logits) >= best_threshold(expit(logits), truth))

    def _logits_and_members(self) -> tuple[Floats, Bools]:
        logits = np.array([each for fold in self.applied() for each in fold.logits()])
        members = [fold.training.targets[list(fold.held_out)] for fold in self.folds]
        return logits, np.concatenate(members).astype(bool)
