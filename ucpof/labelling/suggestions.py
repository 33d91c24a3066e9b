"""Chooses the texts that are most worth labelling next, without the language model."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from ucpof.data.labels import NO_LABEL, Label
from ucpof.data.measurements import HeadResult
from ucpof.data.texts import Item, normalize, text_hash
from ucpof.errors import InputError
from ucpof.labelling.coverage import cover
from ucpof.model.cache import Halves, embed_cached
from ucpof.model.embedder import Embedder
from ucpof.model.head import hash_terms
from ucpof.model.queries import QueryMaker, Reading
from ucpof.reading.phrases import content_words
from ucpof.reading.symbols import name_symbols
from ucpof.scoring.arrays import Floats, Vectors
from ucpof.scoring.decision import OneLabel, with_no_label
from ucpof.system.progress import Progress, in_chunks, quiet
from ucpof.tables.labels.random_slice import Draw
from ucpof.training.fingerprints import digest
from ucpof.training.fitted import Fitted

# Coverage compares every two of these, so a larger file gives a sample of its most doubtful share.
MAX_CANDIDATES, _DOUBTFUL_SHARE = 4000, 0.3
# With fewer examples than this, or than there are labels, the head's doubt says little.
MIN_EXAMPLES = 20
_MANY_FOREIGN, _START = 0.3, 300

Reason = Literal["varied", "doubtful", "random"]


@dataclass(frozen=True)
class Suggestion:
    """A text to label, and its `index` among those given.

    `label`, `runner_up` and `confidence` are the head's, and None where that does not read the text.
    Once texts have been marked so, a guess can be "(fits no label)". A random row has the `code` by
    which a sheet knows it again. `labels` and `calibrated` are as in a `Prediction`.
    """

    index: int
    text: str
    label: Label | None
    runner_up: Label | None
    confidence: float | None
    reason: Reason
    labels: tuple[Label, ...] | None = None
    code: str = ""
    calibrated: bool = True


class Guess(NamedTuple):
    """`margin` is the lead in probability over the runner-up, and in multi-label the confidence.

    `nearest` is the position of the likeliest real label, and `fit` its probability. A `foreign` text is
    taken to fit none, or lies farther from the labels than nine examples in ten.
    """

    label: Label | None = None
    runner_up: Label | None = None
    confidence: float | None = None
    margin: float = 0.0
    labels: tuple[Label, ...] | None = None
    nearest: int = 0
    fit: float = 1.0
    foreign: bool = False


async def suggest(
    fitted: Fitted,
    texts: Sequence[str],
    limit: int,
    embedder: Embedder,
    progress: Progress = quiet,
    *,
    random_share: float = 0.0,
    seed: int = 0,
) -> list[Suggestion]:
    """At most `limit` texts: the most useful first, and then `random_share` of them drawn at random."""
    if isinstance(limit, bool) or not isinstance(limit, int | np.integer) or limit < 1:
        raise InputError(f"limit must be a whole number of 1 or more, not {limit!r}.")
    if not (isinstance(random_share, int | float) and 0 <= random_share <= 1):
        raise InputError(f"random_share must be a number from 0 to 1, not {random_share!r}.")
    draw = Draw[int](limit, random_share, seed, {each.row_id for each in fitted.data.other_texts.sampled})
    numbers = await asyncio.to_thread(lambda: [draw.offer(at, text) for at, text in enumerate(texts)])
    drawn, found = draw.rows(), list[Suggestion]()
    sample = [texts[at] for at, _ in drawn]
    if limit > len(drawn):
        free = await asyncio.to_thread(_not_set_aside, texts, numbers, random_share, sample)
        useful = await _most_useful(
            fitted, [texts[at] for at in free], limit - len(drawn), embedder, progress, seed
        )
        found = [replace(each, index=free[each.index]) for each in useful]
    if sample:
        _, rough = await embed_and_guess(fitted, sample, embedder, progress)
        for (at, code), each in zip(drawn, await final_guesses(fitted, sample, rough, embedder), strict=True):
            found.append(Suggestion(at, texts[at], *each[:3], "random", each.labels, code))
    return [replace(each, calibrated=fitted.model.calibration.measured) for each in found]


async def _most_useful(
    fitted: Fitted, texts: Sequence[str], limit: int, embedder: Embedder, progress: Progress, seed: int
) -> list[Suggestion]:
    """None is a repeat, or has been labelled before."""
    positions = await asyncio.to_thread(_new_texts, fitted, texts)
    if not positions:
        return []

    new = [texts[at] for at in positions]
    vectors, guesses = await embed_and_guess(fitted, new, embedder, progress)
    warm = fitted.model.head_reads_texts and len(fitted.data.counted) >= max(MIN_EXAMPLES, len(fitted.labels))
    worth = await asyncio.to_thread(_worth, new, guesses if warm else None)
    chosen = await asyncio.to_thread(_choose, fitted, vectors, worth, limit, seed)
    reason: Reason = "doubtful" if warm else "varied"
    shown = await final_guesses(fitted, [new[at] for at in chosen], [guesses[at] for at in chosen], embedder)
    return [
        Suggestion(positions[at], new[at], *each[:3], reason, each.labels)
        for at, each in zip(chosen, shown, strict=True)
    ]


async def read_and_embed(
    fitted: Fitted, texts: Sequence[str], embedder: Embedder, progress: Progress
) -> tuple[list[Reading], Halves, Halves]:
    """The texts as they are read, and through the cache their embeddings and leading-token features."""
    weights = [each.checksum for each in (fitted.model.fine_tuned, fitted.model.exported) if each]
    identity = digest(
        fitted.config.embedder.name,
        embedder.revision,
        embedder.prefix,
        weights,
        fitted.config.text.model_dump(),
    )
    found = await in_chunks("", texts, QueryMaker.of(fitted.model, embedder).read, quiet, 512)
    return found, *await embed_cached([each.text for each in found], embedder, identity, progress, texts)


async def embed_and_guess(
    fitted: Fitted, texts: Sequence[str], embedder: Embedder, progress: Progress
) -> tuple[Halves, list[Guess]]:
    found, vectors, leading = await read_and_embed(fitted, texts, embedder, progress)
    texts = [each.text for each in found]
    if not fitted.model.head_reads_texts:
        return vectors, [Guess()] * len(texts)

    def guess(rows: Sequence[int]) -> list[Guess]:
        return [
            _guess(fitted, texts[at], vectors[at].astype(np.float32), leading[at].astype(np.float32))
            for at in rows
        ]

    rows = range(len(texts))
    return vectors, await in_chunks(
        "Guessing", rows, lambda some: asyncio.to_thread(guess, some), progress, 512
    )


async def final_guesses(
    fitted: Fitted, texts: Sequence[str], rough: list[Guess], embedder: Embedder
) -> list[Guess]:
    """The cache has whole texts only, and a multi-label head also reads each sentence."""
    if fitted.task.has_one_answer or not fitted.model.head_reads_texts:
        return rough
    queries = await in_chunks("", list(map(Item, texts)), QueryMaker.of(fitted.model, embedder), quiet, 256)
    return [_guess_labels(fitted, query.alone()) for query in queries]


def _guess_labels(fitted: Fitted, first: HeadResult) -> Guess:
    found = fitted.model.scorer.predict(first, None, fitted.rules)
    others = [label for label in found.probabilities if label not in (found.labels or ())]
    runner_up = max(others, key=found.probabilities.__getitem__, default=None)
    return Guess(found.label, runner_up, found.confidence, found.confidence, found.labels)


def _guess(fitted: Fitted, text: str, vector: Vectors, leading: Vectors) -> Guess:
    """Fitting no label is one more answer. Else a text like the marked ones would seem the most doubtful."""
    head, labels, terms = fitted.model.head, fitted.model.scorer.labels, hash_terms(normalize(text))
    if not fitted.task.has_one_answer:
        return _guess_labels(
            fitted, HeadResult(tuple(head.probabilities(vector, leading, terms).tolist()), 1.0, False)
        )
    prior = head.probabilities(vector, leading, terms)[None]
    [probabilities] = with_no_label(
        OneLabel.decide(prior, fitted.model.calibration.temperature).probabilities
    )
    ranked = np.argsort(-probabilities, kind="stable")[:2]
    best, second = (labels[at] if at < len(labels) else NO_LABEL for at in ranked)
    confidence, next_highest = probabilities[ranked].tolist()
    nearest = int(probabilities[:-1].argmax())
    foreign = best == NO_LABEL or head.centroid_similarity(vector) < head.similarity_quantiles[0]
    return Guess(
        best, second, confidence, confidence - next_highest, None, nearest, probabilities[nearest], foreign
    )


def _new_texts(fitted: Fitted, texts: Sequence[str]) -> list[int]:
    """Where each text first appears. Validation rows are left out too: as examples they could not measure."""
    sampled, trace_set = (text_hash(each.text) for each in fitted.data.other_texts.sampled), fitted.trace_set
    known = fitted.data.learnt.union(sampled, trace_set.hashes if trace_set.source != "examples" else ())
    first: dict[str, int] = {}
    for at, text in enumerate(texts):
        first.setdefault(text_hash(text), at)
    return [at for key, at in first.items() if key not in known]


def _worth(texts: Sequence[str], guesses: Sequence[Guess] | None) -> Floats:
    """The head's doubt, and a tenth of that for a text that names no subject, as a greeting does not.

    Where many texts fit no label, those are the most doubtful and teach the least. The worth is then
    √doubt · fit / (1 + Σ fit of the texts with the same nearest label), so that rare labels get their turn.
    """
    worth = np.array([1.0 if content_words(name_symbols(text[:_START])) else 0.1 for text in texts])
    if guesses is None:
        return worth
    doubt = 1 - np.array([each.margin for each in guesses])
    if np.mean([each.foreign for each in guesses]) < _MANY_FOREIGN:
        return np.asarray(worth * doubt)
    nearest, fit = np.array([each.nearest for each in guesses]), np.array([each.fit for each in guesses])
    return np.asarray(worth * np.sqrt(doubt) * fit / (1 + np.bincount(nearest, fit)[nearest]))


def _choose(fitted: Fitted, vectors: Halves, worth: Floats, limit: int, seed: int) -> list[int]:
    """Covers the texts, each weighted by its `worth`. Past the candidates, the worthiest follow."""
    generator = np.random.default_rng(seed)
    order = np.lexsort([generator.random(len(vectors)), -worth])
    wider = order[: max(MAX_CANDIDATES, int(_DOUBTFUL_SHARE * len(order)))]
    candidates = np.sort(generator.permutation(wider)[:MAX_CANDIDATES])
    picked = cover(vectors[candidates].astype(np.float32), worth[candidates], fitted.data.vectors, limit)
    return [*candidates[picked].tolist(), *order[~np.isin(order, candidates)][: limit - len(picked)].tolist()]


def _not_set_aside(
    texts: Sequence[str], numbers: Sequence[float], share: float, sample: Sequence[str]
) -> Sequence[int]:
    """Without the slice's texts, and without the rows that later rounds' slices will be drawn from.

    Those would be examples by then, and could not be measured. A repeated text is too useful to set aside.
    """
    if not sample:
        return range(len(texts))
    hashes, drawn = list(map(text_hash, texts)), set(map(text_hash, sample))
    copies, lowest = Counter(hashes), sorted(numbers, reverse=True)[int(share * (len(texts) - 1))]
    return [
        at for at, key in enumerate(hashes) if key not in drawn and (numbers[at] < lowest or copies[key] > 1)
    ]
