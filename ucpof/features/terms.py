"""A text's words and word pairs, as tf-idf features. An embedding blurs small words such as who and when."""

import re
import unicodedata
import zlib
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ucpof.scoring.arrays import Floats, Ints

_CHARACTERS = 1500
# Thai, Japanese and Chinese put no spaces between words, so each character counts as one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W{_UNSPACED}]+")


def hash_terms(text: str) -> Ints:
    """The CRC-32 of each word and pair, the start counting as a word. Saved priors hold these."""
    words = _WORD.findall(unicodedata.normalize("NFC", text[:_CHARACTERS]).casefold())
    terms = [*words, *map(" ".join, pairwise(["^", *words]))]
    return np.array([zlib.crc32(term.encode()) for term in terms], np.int64)


def vocabulary(texts: Sequence[Ints], most: int) -> tuple[Ints, Floats]:
    """The commonest terms that two texts or more have, sorted, and idf = 1 + ln((1 + n)/(1 + df))."""
    terms, counts = np.unique(np.concatenate([np.unique(text) for text in texts]), return_counts=True)
    kept = np.sort(np.argsort(-counts, kind="stable")[: min(most, int((counts > 1).sum()))])
    return terms[kept], 1 + np.log((1 + len(texts)) / (1 + counts[kept]))


def tf_idf(text: Ints, terms: Ints, idf: Floats) -> tuple[Ints, Floats]:
    """The positions in `terms` that the text has, and (1 + ln tf)·idf for each, scaled to length 1."""
    own, counts = np.unique(text, return_counts=True)
    _, here, positions = np.intersect1d(own, terms, assume_unique=True, return_indices=True)
    values = (1 + np.log(counts[here])) * idf[positions]
    return positions, values / max(float(np.linalg.norm(values)), 1e-12)
