"""Names groups of texts by the phrases that tell each from the others."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse import csr_array
from sklearn.feature_extraction import DictVectorizer

from ucpof.model.head import WORD
from ucpof.reading.phrases import content_words

PHRASES = 5
_CHARACTERS, _MAX_WORDS, _MAX_WORD_CHARACTERS = 500, 3, 30
# They name no subject alone, and yet make one, as in "not working" and "top up".
_MAY_BEGIN, _MAY_END = ("no", "not"), ("up", "out", "received", "status", "update")
_CLAUSE = re.compile(r"[.,;:!?()\n。，；：！？、]|\S*[\d@/]\S*")


def key_phrases(groups: Sequence[Sequence[str]]) -> list[tuple[str, ...]]:
    """Each group's best phrases, by p·ln(p/q)·√words: p of its texts have the phrase, and q of all.

    None shares all its words with a better one of its group, or the reverse.
    """
    sizes, vectorizer = np.array(list(map(len, groups))), DictVectorizer()
    having = vectorizer.fit_transform(dict.fromkeys(_phrases(text), 1) for texts in groups for text in texts)
    membership = csr_array((np.ones(sizes.sum()), np.arange(sizes.sum()), np.append(0, sizes.cumsum())))
    counts, names = csr_array(membership @ having), vectorizer.feature_names_
    overall = counts.sum(axis=0) / (2 * sizes.sum())  # Halved, so that a lone group has phrases too.
    found = []
    for at, size in enumerate(sizes):
        columns, own = (
            each[counts.indptr[at] : counts.indptr[at + 1]] for each in (counts.indices, counts.data)
        )
        share, words = (own - 0.5) / size, np.array([len(WORD.findall(names[c])) for c in columns])
        scores = share * np.log(share / overall[columns]) * np.sqrt(words) * np.where(own > 1, 1, 0.01)
        found.append(_distinct([names[c] for c in columns[np.lexsort([columns, -scores])[: 10 * PHRASES]]]))
    return found


def _phrases(text: str) -> Iterator[str]:
    """They have no number or address, which would be one person's."""
    for clause in _CLAUSE.split(text[:_CHARACTERS].casefold()):
        words = list(WORD.finditer(clause))
        says = [len(each[0]) <= _MAX_WORD_CHARACTERS and bool(content_words(each[0])) for each in words]
        for start, first in enumerate(words):
            for end, last in enumerate(words[start : start + _MAX_WORDS], start):
                whole = (says[start] or first[0] in _MAY_BEGIN) and (says[end] or last[0] in _MAY_END)
                if whole and any(says[start : end + 1]) and last.end() - first.start() > 1:
                    yield " ".join(clause[first.start() : last.end()].split())


def _distinct(ranked: Sequence[str]) -> tuple[str, ...]:
    kept = dict[str, set[str]]()
    for phrase in ranked:
        words = set(WORD.findall(phrase))
        if not any(words <= other or other <= words for other in kept.values()):
            kept[phrase] = words
    return tuple(kept)[:PHRASES]
