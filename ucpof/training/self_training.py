"""Self-training: the prior labels unlabelled texts, and a second linear model learns from them.

The pseudo-labels live only inside `self_train`, so none can become a shot, a neighbor or a trace.
"""

import asyncio
import math
import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ucpof.data.labels import Label
from ucpof.data.texts import normalize, text_hash
from ucpof.model.embedder import Embedder
from ucpof.model.head import Head, hash_terms
from ucpof.scoring.arrays import Bools, Floats, Ints, Vectors, softmax
from ucpof.system.progress import Progress, in_chunks
from ucpof.training.fitted import Fitted, LlmAnswer
from ucpof.training.head import MIN_CASES, CrossFit, Fold, Training, change_in_accuracy, has_few_examples
from ucpof.training.regression import discriminant, label_sums, unit

# Together these bound the time, however many texts there are and however long.
MAX_TEXTS, MAX_CHARACTERS, MAX_TEXT_CHARACTERS = 2500, 400_000, 1000
MIN_TEXTS = 30
ROUNDS = 2
NEIGHBORS, NEIGHBOR_SHARE = 8, 0.7
# Of the pseudo-labels that come from prototypes. A regression's are all worth keeping.
KEPT_SHARE = 0.8
SHRINKAGE = 0.3
# What the regression on the examples keeps of the say.
REGRESSION_SHARE = 0.2
# Scores are standardised, and these are their factors within a round and in the result.
_ROUND_SHARPNESS, _SHARPNESS = 3.0, 2.0
# The language model's weight beside the prior, as in a decision before any weight is fitted.
ANSWER_WEIGHT = 0.5
UNCHECKED = "There are too few labelled texts to check that it helps."


def draw(texts: Sequence[str], labelled: Collection[str], seed: int) -> tuple[str, ...]:
    """A random sample of the different texts that are not `labelled`, within the limits.

    One that needs no cut is left in its order, so that a refit learns what the fit did.
    """
    seen, sample, room = set(map(text_hash, labelled)), dict[int, str](), MAX_CHARACTERS
    for at in random.Random(seed).sample(range(len(texts)), len(texts)):
        start = texts[at].strip()[:MAX_TEXT_CHARACTERS]
        if len(sample) == MAX_TEXTS or len(start) > room:
            break
        if seen.isdisjoint(keys := (text_hash(start), text_hash(texts[at]))):
            seen.update(keys)
            sample[at], room = start, room - len(start)
    return tuple(sample[at] for at in sorted(sample))


@dataclass(frozen=True, eq=False)
class Pool:
    """Unlabelled texts as one embedder sees them.

    The `neighbors` are the pretrained embedder's, which still knows what fine-tuning forgets.
    """

    texts: Sequence[str]
    vectors: Vectors
    leading: Vectors
    neighbors: Ints

    @classmethod
    async def embed(cls, texts: Sequence[str], embedder: Embedder, progress: Progress) -> Self:
        embedded = await embedder.embed_all(texts, progress, "Unlabelled texts", leading=True)
        vectors, leading = (np.array([each[part] for each in embedded]) for part in (0, 1))
        return cls(texts, vectors, leading, await asyncio.to_thread(_nearest, vectors))

    @classmethod
    def saved_in(cls, fitted: Fitted) -> Self | None:
        arrays = fitted.unlabelled_vectors, fitted.unlabelled_leading, fitted.unlabelled_neighbors
        return cls(fitted.other_texts.unlabelled, *arrays) if fitted.unlabelled_vectors.size else None

    def every(self, step: int) -> "Pool":
        vectors = self.vectors[::step]
        return Pool(self.texts[::step], vectors, self.leading[::step], _nearest(vectors))

    async def embedded_again(self, embedder: Embedder, progress: Progress) -> "Pool":
        """After fine-tuning."""
        embedded = await embedder.embed_all(self.texts, progress, "Unlabelled texts")
        return replace(
            self, vectors=np.array([each.vector for each in embedded]), leading=self.leading[:, :0]
        )

    def mean_of_neighbors(self, values: Floats) -> Floats:
        """Over each text's own neighbors, and the texts that have it as one."""
        sums = np.zeros_like(values)
        for column in self.neighbors.T:
            sums += values[column]
            np.add.at(sums, column, values)
        return sums / (NEIGHBORS + np.bincount(self.neighbors.ravel(), minlength=len(values)))[:, None]

    def scores(self, prior: Head) -> Floats:
        terms = (hash_terms(normalize(text) if prior.terms.size else "") for text in self.texts)
        return np.array(list(map(prior.scores, self.vectors, self.leading, terms)))


def _nearest(vectors: Vectors) -> Ints:
    centred = unit(vectors - vectors.mean(0))
    similarity = centred @ centred.T
    np.fill_diagonal(similarity, -np.inf)
    return np.argpartition(-similarity, NEIGHBORS)[:, :NEIGHBORS].copy()


@dataclass(frozen=True)
class Answers:
    """What a language model said of some of the texts, and the labels that the classifier has now."""

    answered: Sequence[LlmAnswer] = ()
    labels: Sequence[Label] = ()

    def added_to(self, scores: Floats, texts: Sequence[str]) -> Floats:
        rows, columns = ({each: at for at, each in enumerate(group)} for group in (texts, self.labels))
        scores = scores.copy()
        for answer in self.answered:
            for label, score in zip(answer.labels, answer.scores, strict=True):
                if answer.text in rows and label in columns:
                    scores[rows[answer.text], columns[label]] += ANSWER_WEIGHT * score
        return scores


def self_train(prior: Head, training: Training, kept: Bools | None, pool: Pool, answers: Answers) -> Head:
    """`prior` is what `training` makes of the `kept` examples."""
    (rows, named), count, centre = training.rows(kept), len(prior.bias), pool.vectors.mean(0, np.float64)
    texts, known, labels = pool.vectors - centre, training.vectors[rows] - centre, training.labels[rows]
    # The names move to where the texts are.
    known[named] = unit(known[named] - known[named].mean(0)) * np.linalg.norm(texts, axis=1).mean()
    classes = int(labels.max()) + 1
    if few := has_few_examples(training.counts):
        start = texts @ unit(label_sums(unit(known), labels, classes)).T
    else:
        start = pool.scores(prior)
    share = 0 if few else REGRESSION_SHARE / _spread(start)

    scores = start
    for _ in range(ROUNDS):
        own = softmax(answers.added_to(_ROUND_SHARPNESS * scores / _spread(scores), pool.texts)[:, :count])
        smoothed = (1 - NEIGHBOR_SHARE) * own + NEIGHBOR_SHARE * pool.mean_of_neighbors(own)
        sure = _surest(smoothed, scores.argmax(1) < count, KEPT_SHARE if few else 1)
        pseudo_labels = smoothed[sure].argmax(1)
        weights, bias = discriminant(
            np.vstack([texts[sure], known]), np.append(pseudo_labels, labels), classes, SHRINKAGE
        )
        weights, bias = weights - weights.mean(0), bias - bias.mean()
        factor = (1 - REGRESSION_SHARE * (not few)) / _spread(texts @ weights.T + bias)
        scores = share * start + factor * (texts @ weights.T + bias)

    blend = prior.tempered(1 / share if share else math.inf).plus(
        factor * weights, factor * (bias - weights @ centre)
    )
    if few:  # A name alone says little of where its label's texts lie.
        vectors = np.vstack([pool.vectors[sure], training.vectors[rows]])
        blend = replace(
            blend, centroids=unit(label_sums(vectors, np.append(pseudo_labels, labels), classes))[:count]
        )
    return blend.tempered(1 / _SHARPNESS)


def _spread(scores: Floats) -> float:
    return max(float(np.sqrt(scores.var(axis=1).mean())), 1e-9)


def _surest(probabilities: Floats, allowed: Bools, share: float) -> Ints:
    """The same share within each predicted label, so that the hard labels keep their part."""
    order = np.argsort(-probabilities.max(1), kind="stable")
    order = order[allowed[order]]
    predicted = probabilities.argmax(1)[order]
    groups = [order[predicted == label] for label in np.unique(predicted)]
    return np.concatenate([order[:0], *(group[: math.ceil(share * len(group))] for group in groups)])


async def check(
    plain: CrossFit, pools: Sequence[Pool], answers: Answers, progress: Progress
) -> tuple[CrossFit | None, str]:
    """The same folds after self-training, or None if they speak against it, and a note that says which."""

    async def train(some: Sequence[tuple[Fold, Pool]]) -> list[Fold]:
        [(fold, pool)] = some
        prior = await asyncio.to_thread(self_train, fold.prior, fold.training, fold.kept, pool, answers)
        return [replace(fold, prior=prior)]

    folds = await in_chunks("Self-training", list(zip(plain.folds, pools, strict=True)), train, progress, 1)
    trained = replace(await asyncio.to_thread(CrossFit.calibrated, folds), final_factor=plain.final_factor)
    if len(plain.truth) < MIN_CASES:
        return trained, UNCHECKED
    figures = change_in_accuracy(len(plain.truth), "held-out examples", plain.accuracy, trained.accuracy)
    keep = trained.accuracy > plain.accuracy or await asyncio.to_thread(trained.is_no_worse, plain)
    return trained if keep else None, figures
