"""Names groups of texts by the phrases that tell each from the others."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy.sparse import csr_array
from sklearn.feature_extraction import DictVectorizer

from ucpof.model.head import WORD
from ucpof.reading.phrases import content_words

PHRASES, _GIVING_WAY = 5, 0.35
_CHARACTERS, _MAX_WORDS, _MAX_WORD_CHARACTERS, _STEM = 500, 3, 30, 5
# They name no subject alone, and yet make one, as in "not working" and "top up".
_MAY_BEGIN, _MAY_END = ("no", "not"), ("up", "out", "received", "status", "update")
_CLAUSE = re.compile(r"[.,;:!?()\n。，；：！？、]|\S*[\d@/]\S*")


def key_phrases(groups: Sequence[Sequence[str]]) -> list[tuple[str, ...]]:
    """Each group's best phrases, by p·ln(p/q)·words: p of its texts have the phrase, and q of all."""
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
        scores = share * np.log(share / overall[columns]) * words * np.where(own > 1, 1, 0.01)
        best = np.lexsort([columns, -scores])[: 10 * PHRASES]
        found.append(_distinct({names[columns[each]]: scores[each] for each in best}))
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


def _distinct(ranked: Mapping[str, float]) -> tuple[str, ...]:
    """None is part of another. A word gives way to a phrase with it that scores not much less."""
    stems = {phrase: {word.rstrip("s")[:_STEM] for word in WORD.findall(phrase)} for phrase in ranked}
    kept = list[str]()
    for phrase, score in ranked.items():
        longer = (
            each for each in ranked if stems[phrase] < stems[each] and ranked[each] > _GIVING_WAY * score
        )
        own = next(longer, phrase) if len(stems[phrase]) == 1 else phrase
        if not any(stems[own] <= stems[other] or stems[other] <= stems[own] for other in kept):
            kept.append(own)
    return tuple(kept[:PHRASES])
