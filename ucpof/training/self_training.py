"""Self-training: the head labels unlabelled texts, and a second linear model learns from them.

The pseudo-labels live only inside `learn`, so none can become a shot, a neighbor or a trace.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

import numpy as np

from ucpof.model.head import Head
from ucpof.scoring.arrays import Bools, Floats, Ints, softmax
from ucpof.scoring.metrics import Changes
from ucpof.system.progress import Progress, in_chunks
from ucpof.training.draft import Change, Draft, Trial
from ucpof.training.head import MIN_CASES, CrossFit, Fold, Training, has_few_examples
from ucpof.training.pool import Pool
from ucpof.training.regression import discriminant, label_sums, no_label_odds, unit

ROUNDS = 2
NEIGHBOR_SHARE = 0.7
# Of the pseudo-labels that come from prototypes. A regression's are all worth keeping.
KEPT_SHARE = 0.8
SHRINKAGE = 0.3
# What the regression on the examples keeps of the say.
REGRESSION_SHARE = 0.2
# Scores are standardised, and these are their factors within a round and in the result.
_ROUND_SHARPNESS, _SHARPNESS = 3.0, 2.0
_ODDS_SHARE = 1 / 3

# Whether a head answers each validation row rightly.
Judge = Callable[[Head], Awaitable[Bools]]


async def self_train(draft: Draft, progress: Progress, judge: Judge | None = None) -> Draft:
    """Held-out examples decide whether it is kept, or the validation rows where those are too few."""
    if not (pool := draft.pool):
        return draft
    head = await asyncio.to_thread(learn, draft.head, draft.training, None, pool)
    plain, folds = draft.folds, await _in_folds(draft, pool, progress)
    trained = replace(draft, head=head, folds=folds)
    trial = Trial("self-training", texts=len(pool.texts))
    if len(plain.truth) >= MIN_CASES:
        kept = folds.accuracy > plain.accuracy or await asyncio.to_thread(folds.is_no_worse, plain)
        trial = replace(trial, kept=kept, change=Change.between(plain, folds))
    elif judge:  # These rows are evidence, so only a loss beyond chance counts.
        before, after = await judge(draft.final_head), await judge(trained.final_head)
        change = Change(len(after), "validation rows", float(before.mean()), float(after.mean()))
        trial = replace(trial, kept=not Changes.between(after, before).gains, change=change)
    # An edit tries the texts again, where it has examples that the embedder has not learnt.
    can_retry = not draft.fine_tuned and len(plain.truth) >= MIN_CASES
    return replace(draft, pool=pool if can_retry else None).or_better(trained, trial)


async def _in_folds(draft: Draft, pool: Pool, progress: Progress) -> CrossFit:
    async def train(some: Sequence[tuple[Fold, Pool]]) -> list[Fold]:
        [(fold, own)] = some
        return [replace(fold, head=await asyncio.to_thread(learn, fold.head, fold.training, fold.kept, own))]

    plain = draft.folds
    pairs = list(zip(plain.folds, draft.fold_pools or [pool] * len(plain.folds), strict=True))
    folds = await in_chunks("Self-training", pairs, train, progress, 1)
    return replace(await asyncio.to_thread(CrossFit.calibrated, folds), final_factor=plain.final_factor)


def learn(head: Head, training: Training, kept: Bools | None, pool: Pool) -> Head:
    """`head` is what `training` makes of the `kept` examples."""
    (rows, named), count, centre = training.rows(kept), len(head.counts), pool.vectors.mean(0, np.float64)
    texts, known, labels = pool.vectors - centre, training.vectors[rows] - centre, training.labels[rows]
    # The names move to where the texts are.
    known[named] = unit(known[named] - known[named].mean(0)) * np.linalg.norm(texts, axis=1).mean()
    classes = int(labels.max()) + 1
    if few := has_few_examples(training.counts):
        start = texts @ unit(label_sums(unit(known), labels, classes)).T
    else:
        start = pool.scores(head)
    share = 0 if few else REGRESSION_SHARE / _spread(start)

    # Prototypes drift to where the texts are, and that of fitting no label would take over some label's.
    scores, fits = start, few & (pool.scores(head).argmax(1) < count)
    for _ in range(ROUNDS):
        own = softmax(_ROUND_SHARPNESS * scores / _spread(scores))
        smoothed = (1 - NEIGHBOR_SHARE) * own + NEIGHBOR_SHARE * pool.mean_of_neighbors(own)
        smoothed[fits, count:] = 0
        sure = _surest(smoothed, KEPT_SHARE if few else 1)
        pseudo_labels = smoothed[sure].argmax(1)
        weights, bias = discriminant(
            np.vstack([texts[sure], known]), np.append(pseudo_labels, labels), classes, SHRINKAGE
        )
        weights, bias = weights - weights.mean(0), bias - bias.mean()
        factor = (1 - REGRESSION_SHARE * (not few)) / _spread(texts @ weights.T + bias)
        scores = share * start + factor * (texts @ weights.T + bias)

    blend = head.tempered(1 / share if share else math.inf).plus(
        factor * weights, factor * (bias - weights @ centre)
    )
    if few:  # A name alone says little of where its label's texts lie.
        vectors = np.vstack([pool.vectors[sure], training.vectors[rows]])
        blend = replace(
            blend, centroids=unit(label_sums(vectors, np.append(pseudo_labels, labels), classes))[:count]
        )
    # The discriminant takes all classes to be as common, and with few examples no fold can correct that.
    return blend.tempered(1 / _SHARPNESS).shifted(few * _ODDS_SHARE * no_label_odds(labels[~named], count))


def _spread(scores: Floats) -> float:
    return max(float(np.sqrt(scores.var(axis=1).mean())), 1e-9)


def _surest(probabilities: Floats, share: float) -> Ints:
    """The same share within each predicted label, so that the hard labels keep their part."""
    order = np.argsort(-probabilities.max(1), kind="stable")
    predicted = probabilities.argmax(1)[order]
    groups = [order[predicted == label] for label in np.unique(predicted)]
    return np.concatenate([group[: math.ceil(share * len(group))] for group in groups])
