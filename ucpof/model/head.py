"""The head: a linear classifier over a text's embedding and tf-idf terms. Its output is the prior."""

import re
import unicodedata
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from ucpof.config.settings import PriorSettings
from ucpof.scoring.arrays import Bools, Floats, Ints, Vectors, log_sum_exp, softmax
from ucpof.scoring.calibration import OUT_OF_SCOPE
from ucpof.scoring.decision import leaving

MAX_TERM_CHARACTERS = 1500
# Thai, Japanese and Chinese put no spaces between words, so each character counts as one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(f"[{_UNSPACED}]|[^\\W{_UNSPACED}]+")


def hash_terms(text: str) -> Ints:
    """The CRC-32 of each word and pair, the start counting as a word. Saved heads hold these."""
    words = WORD.findall(unicodedata.normalize("NFC", text[:MAX_TERM_CHARACTERS]).casefold())
    terms = [*words, *map(" ".join, pairwise(["^", *words]))]
    return np.array([zlib.crc32(term.encode()) for term in terms], np.int64)


def vocabulary(texts: Sequence[Ints], most: int) -> tuple[Ints, Floats]:
    """The commonest terms that two texts or more have, sorted, and idf = 1 + ln((1 + n)/(1 + df))."""
    terms, counts = np.unique(np.concatenate([np.unique(text) for text in texts]), return_counts=True)
    kept = np.sort(np.argsort(-counts, kind="stable")[: min(most, int((counts > 1).sum()))])
    return terms[kept], 1 + np.log((1 + len(texts)) / (1 + counts[kept]))


def tf_idf(text: Ints, terms: Ints, idf: Floats) -> tuple[Ints, Floats]:
    """The positions in `terms` that the text has, and (1 + ln tf)·idf for each, scaled to length 1."""
    places = terms.searchsorted(text)
    counts = np.bincount(places[terms.searchsorted(text, "right") > places])
    positions = counts.nonzero()[0]
    values = (1 + np.log(counts[positions])) * idf[positions]
    return positions, values / max(float(values @ values) ** 0.5, 1e-12)


# A text's embedding, leading-token features and terms.
Features = tuple[Vectors, Vectors, Ints]

MAX_FLATTENING = 0.9
# In multi-label, a label is doubtful while its probability is this far from both 0 and 1.
MIN_DOUBT, MAX_QUESTIONS = 0.1, 5


@dataclass(frozen=True, eq=False)
class Head:
    """A linear model over a text's embedding, leading-token features and terms. Other kinds have only a bias.

    `counts` has each label's number of examples, and 1 where its name stands in for them. `centroids` has the
    direction of their mean embedding.
    `similarity_quantiles` are the 10th and 50th percentiles of centroid similarity among texts that fit a
    label. `term_weights` has a row for each of `terms`. `leading_weights` is empty where those did not help.
    Where texts were marked as fitting no label, that is one more class, the last, with no count or centroid.
    A head of folder format 4 `spreads_no_label`: it shares that class's probability among the labels.
    """

    weights: Floats
    bias: Floats
    counts: Ints
    centroids: Floats
    similarity_quantiles: Floats = field(default_factory=lambda: np.array([-1.0, 0.0]))
    terms: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    idf: Floats = field(default_factory=lambda: np.zeros(0))
    term_weights: Floats = field(default_factory=lambda: np.zeros((0, 1)))
    leading_weights: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    spreads_no_label: Bools = field(default_factory=lambda: np.array(False))

    @property
    def answers_no_label(self) -> bool:
        return len(self.bias) > len(self.counts) and not self.spreads_no_label

    def scores(self, vector: Vectors, leading: Vectors, terms: Ints) -> Floats:
        """Wx + b for each label, and then for "fits no label" if texts were marked so."""
        positions, values = tf_idf(terms, self.terms, self.idf)
        scores = self.weights @ vector + values @ self.term_weights[positions] + self.bias
        leading = leading[: self.leading_weights.shape[1] if self.leading_weights.size else 0]
        if leading.size:
            scores += self.leading_weights @ leading
        return np.asarray(scores)

    def logits(
        self, vector: Vectors, leading: Vectors, terms: Ints, parts: Iterable[Features] = ()
    ) -> Floats:
        """The `scores`, with the labels' flattened. Together they keep their odds against fitting none."""
        scores, count = self.scores(vector, leading, terms), len(self.counts)
        flat = self._flattened(scores, vector)
        return np.append(flat - log_sum_exp(flat) + log_sum_exp(scores[:count]), scores[count:])

    def probabilities(
        self, vector: Vectors, leading: Vectors, terms: Ints, parts: Iterable[Features] = ()
    ) -> Floats:
        return self.assess(vector, leading, terms, parts)[0]

    def assess(
        self, vector: Vectors, leading: Vectors, terms: Ints, parts: Iterable[Features] = ()
    ) -> tuple[Floats, float]:
        """The labels' probabilities, and the centroid similarity or else `OUT_OF_SCOPE`.

        They are softmax(logits), scaled down to give each label with a count of 0 another 1/L, and to
        leave the probability of fitting no label.
        """
        scores, count = self.scores(vector, leading, terms), len(self.counts)
        floor, stray = (self.counts == 0) / count, float(softmax(scores)[count:].sum())
        in_scope = (1 - floor.sum()) * softmax(self._flattened(scores, vector)) + floor
        similarity = self.centroid_similarity(vector)
        if self.answers_no_label:
            return leaving(in_scope, stray), similarity
        return (1 - stray) * in_scope + stray / count, OUT_OF_SCOPE if stray > 0.5 else similarity

    def shortlist(self, probabilities: Floats, settings: PriorSettings) -> tuple[int, ...]:
        """The labels that the language model is asked about."""
        if settings.kind != "embedding":
            return tuple(range(len(probabilities)))
        return shortlist(probabilities, self.counts, settings.shortlist_mass, settings.shortlist_cap)

    def _flattened(self, scores: Floats, vector: Vectors) -> Floats:
        """The labels' scores·(1 - f), where f = (q10 - centroid similarity) / 2(q50 - q10), from 0 to 0.9.

        A linear model can be sure of a text unlike all its examples, and f takes that back.
        """
        low, middle = self.similarity_quantiles
        shortfall = low - self.centroid_similarity(vector)
        flattening = np.clip(shortfall / (2 * max(middle - low, 0.01)), 0, MAX_FLATTENING)
        return np.asarray(scores[: len(self.counts)] * (1 - flattening))

    def centroid_similarity(self, vector: Vectors) -> float:
        """The cosine similarity to the nearest label's centroid. It is low for a text that fits no label."""
        return float((self.centroids @ vector).max())

    def tempered(self, temperature: float) -> "Head":
        names = "weights", "leading_weights", "term_weights", "bias"
        return replace(self, **{name: getattr(self, name) / temperature for name in names})

    def shifted(self, offset: float) -> "Head":
        """With `offset` added to the score of fitting no label, if it has one."""
        return replace(self, bias=self.bias + offset * (np.arange(len(self.bias)) >= len(self.counts)))

    def plus(self, weights: Floats, bias: Floats) -> "Head":
        """With another linear model over the embedding added. It has a row for each of `scores`."""
        return replace(self, weights=self.weights + weights, bias=self.bias + bias)


@dataclass(frozen=True, eq=False)
class MultiLabelHead(Head):
    """Each label has a probability of its own, the sigmoid of its highest score in the text or a part.

    Two requests in one text halve each other's score, unless many examples have two.
    """

    def logits(
        self, vector: Vectors, leading: Vectors, terms: Ints, parts: Iterable[Features] = ()
    ) -> Floats:
        whole = self.scores(vector, leading, terms)
        return np.asarray(np.max([whole, *(self.scores(*part) for part in parts)], axis=0))

    def assess(
        self, vector: Vectors, leading: Vectors, terms: Ints, parts: Iterable[Features] = ()
    ) -> tuple[Floats, float]:
        return np.exp(
            -np.logaddexp(0, -self.logits(vector, leading, terms, parts))
        ), self.centroid_similarity(vector)

    def shifted(self, offset: float) -> Head:
        return replace(self, bias=self.bias + offset)

    def shortlist(self, probabilities: Floats, settings: PriorSettings) -> tuple[int, ...]:
        """The few most doubtful labels, and those without examples. There may be none."""
        if settings.kind != "embedding":
            return tuple(range(len(probabilities)))
        doubt = np.minimum(probabilities, 1 - probabilities)
        ranked = np.argsort(-doubt, kind="stable")[: min(MAX_QUESTIONS, settings.shortlist_cap)]
        return tuple(
            np.union1d(ranked[doubt[ranked] >= MIN_DOUBT], np.flatnonzero(self.counts == 0)).tolist()
        )


def shortlist(prior: Floats, counts: Ints, mass: float, cap: int) -> tuple[int, ...]:
    """The fewest labels that hold `mass` of the prior (two to `cap`), and those without examples."""
    ranked = np.argsort(-prior, kind="stable")
    needed = int(np.searchsorted(np.cumsum(prior[ranked]), mass * prior.sum() - 1e-12)) + 1
    return tuple(np.union1d(ranked[: max(2, min(needed, cap))], np.flatnonzero(counts == 0)).tolist())


def uniform_head(count: int) -> Head:
    return Head(np.zeros((count, 0)), np.zeros(count), np.zeros(count, np.int64), np.zeros((count, 0)))
