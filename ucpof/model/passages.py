"""Cuts a long text into sentences and windows, and ranks those by what they say about the labels.

Sizes are in bytes of UTF-8, which follow the number of tokens in any script better than characters do.
"""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ucpof.config.settings import TextSettings
from ucpof.data.examples import Example
from ucpof.data.texts import normalize
from ucpof.model.head import Head, hash_terms
from ucpof.reading.phrases import PERSONAL
from ucpof.reading.reader import Reader
from ucpof.scoring.arrays import Floats, Vectors

# About 160 English words. An embedder that reads more at once blurs it, and takes longer a word.
WINDOW_BYTES = 900
# A text is searched for its passages if it is this long, and twice as long as nearly all the examples.
MIN_SEARCHED_BYTES = 400
_LENGTH_QUANTILE = 0.95
# The weight of a sentence's share of known terms, and the terms that are added to steady that share.
_TERM_WEIGHT, _EXTRA_TERMS = 8, 10
# How far a sentence may trail the best, as a share of the best one's lead over the median: one next to it,
# any other, and any in multi-label.
_NEAR_MARGIN, _FAR_MARGIN, _MULTI_LABEL_MARGIN = 0.15, 0.05, 0.5
# A line of a short text is left out where its relevance trails the best line's by this much.
_LINE_MARGIN = 1.5
_USUAL_SPREAD = 0.02  # Of centroid similarity, where too few examples were held out to measure it.
_MAX_CUTS, _MIN_WORDS = 4, 3

# A line break before a small letter only wraps a sentence.
_LINE_END = re.compile(r"\n[ \t\r]{0,8}\n|\u2029|[\n\r](?![\n\r]|[ >]{0,8}[a-zß-ÿа-я])")
_BOUNDARY = re.compile(rf"""(?:(?<=[.!?…؟।])|(?<=[.!?…]["'”’)]))\s+|(?<=[。！？])|{_LINE_END.pattern}""")


class Passage(NamedTuple):
    """A part of a text. Passages sort in the text's order. `column` counts the lines of `text.columns`."""

    column: int
    position: int
    text: str


def size(text: str) -> int:
    return len(text.encode(errors="replace"))


def example_size(examples: Sequence[Example], reader: Reader) -> float | None:
    """The size that nearly all of them stay under."""
    sample = [reader.words(each.text) for each in examples[:: 1 + len(examples) // 1000]]
    return float(np.quantile(list(map(size, sample)), _LENGTH_QUANTILE)) if sample else None


def searched_from(example_size: float | None, settings: TextSettings) -> float:
    """The size over which a text is classified by its most relevant sentences, and not as a whole.

    Long examples show that the evidence is spread out. Without examples, nothing says what is relevant.
    """
    usual = math.inf if example_size is None else 2 * example_size
    if settings.long == "passages":
        return max(usual if usual <= WINDOW_BYTES else 0, MIN_SEARCHED_BYTES)
    return max(usual, MIN_SEARCHED_BYTES) if settings.long == "auto" and usual <= WINDOW_BYTES else math.inf


def lines(text: str) -> list[str]:
    return list(filter(None, map(normalize, _LINE_END.split(text.replace("\u2028", "\n")))))


def sentences(text: str, most: int) -> list[str]:
    """One of more than about `most` bytes is cut evenly, between words where it has any."""
    found = []
    for sentence in filter(None, map(normalize, _BOUNDARY.split(text.replace("\u2028", "\n")))):
        if (parts := math.ceil(size(sentence) / most)) == 1:
            found.append(sentence)
            continue
        start, width = 0, math.ceil(len(sentence) / parts)
        while start < len(sentence):
            space = sentence.find(" ", start + width, start + width + 20)
            end = space if space > 0 else start + width + 20 * (len(sentence) - start <= width + 20)
            found.append(sentence[start:end].strip())
            start = end
    return list(filter(None, found))


def windows(text: str, most: int) -> list[str]:
    """Runs of whole sentences, of even size and about `most` bytes at the most."""
    parts = sentences(text, max(most // 3, 8))
    sizes = np.array([size(part) + 1 for part in parts])
    count, found = math.ceil(sizes.sum() / most), dict[int, list[str]]()
    for part, middle in zip(parts, sizes.cumsum() - sizes / 2, strict=True):
        found.setdefault(int(count * middle / sizes.sum()), []).append(part)
    return [" ".join(window) for window in found.values()]


def run_ons(sentence: Passage) -> list[Passage]:
    """Its halves on both sides of each capital, where a sentence without a full stop may have ended."""
    text = sentence.text
    cuts = [gap.start() for gap in re.finditer(r"(?<=[^\s,]) (?=\w)", text) if text[gap.end()].isupper()]
    halves = (half for cut in cuts[:_MAX_CUTS] for half in (text[:cut], text[cut + 1 :]))
    return [sentence._replace(text=half) for half in halves if len(half.split()) >= _MIN_WORDS]


def relevance(passages: Sequence[Passage], vectors: Vectors, head: Head) -> Floats:
    """Centroid similarity / (q50 - q10) + 8·(terms that the examples have) / (terms + 10).

    The embedding alone is drawn to any short, vague sentence.
    """
    similarity = (vectors @ head.centroids.T).max(axis=1)
    low, middle = head.similarity_quantiles
    spread = middle - low if low > -1 else _USUAL_SPREAD
    return np.asarray(similarity / max(spread, 0.01) + _TERM_WEIGHT * _known_shares(passages, head))


def most_relevant(passages: Sequence[Passage], scores: Floats, *, several: bool) -> list[Passage]:
    """Each column's best sentence, and those near the very best, up to a window. The best comes first."""
    order = np.argsort(-scores, kind="stable").tolist()
    chosen = sorted({passages[at].column: at for at in reversed(order)}.values(), key=order.index)
    room, best = WINDOW_BYTES - sum(size(passages[at].text) for at in chosen), order[0]
    lead = scores[best] - np.median(scores)
    for at in order:
        margin = _MULTI_LABEL_MARGIN if several else _NEAR_MARGIN if abs(at - best) == 1 else _FAR_MARGIN
        close = scores[at] >= scores[best] - margin * lead
        if close and at not in chosen and (room := room - size(passages[at].text)) >= 0:
            chosen.append(at)
    return [passages[at] for at in chosen]


def on_topic(passages: Sequence[Passage], scores: Floats) -> list[Passage]:
    """The lines that are nearly as relevant as their column's best, ask, or say "I". The best comes first."""
    columns = np.array([each.column for each in passages])
    close = scores >= np.array([scores[columns == column].max() for column in columns]) - _LINE_MARGIN
    order = np.argsort(-scores, kind="stable")
    return [passages[at] for at in order if close[at] or PERSONAL.search(passages[at].text)]


def _known_shares(passages: Sequence[Passage], head: Head) -> Floats:
    known = set(head.terms.tolist())
    terms = [hash_terms(each.text).tolist() for each in passages]
    return np.array([sum(term in known for term in own) / (len(own) + _EXTRA_TERMS) for own in terms])


def most_telling(passages: Sequence[Passage], vectors: Vectors, head: Head) -> list[Passage]:
    """The windows by how far each favours one label over the others, the furthest first."""
    weights, bias = (head.weights, head.bias) if head.weights.any() else (head.centroids, 0)
    scores = vectors @ weights.T + bias
    return [passages[at] for at in np.argsort(scores.mean(axis=1) - scores.max(axis=1), kind="stable")]


def joined(passages: Sequence[Passage]) -> str:
    """In the text's order. What parts them ends a sentence, and `normalize` makes a space of it."""
    return "\u2029".join(each.text for each in sorted(passages))
