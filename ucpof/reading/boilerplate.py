"""Learns which sentences of the user's texts are a template's, and not their authors'."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence

from ucpof.data.texts import normalize
from ucpof.reading import phrases

MIN_TEXTS = 5
# What has fewer characters than this, such as "U.S." or "Why?", recurs by chance unless it has this share.
_SHORT, _SHORT_SHARE = 16, 0.1
# The most sentences that are kept: the commonest.
MAX_SENTENCES = 5000
# A sentence is a request if it is all that so many of its texts say.
_MAX_ALONE = 0.2
# The χ² divergence from which a sentence tells a label. For two even labels, that is a split of 3 to 1.
_TELLING = 0.25
# Without labels, a sentence must be in this share of the texts, or have so many words and follow as many.
_NEARLY_ALL, _FOOTER_WORDS = 0.8, 4


def sentence_hash(sentence: str) -> str:
    """Saved classifiers hold these, and an export may hold no text."""
    return hashlib.sha256(normalize(sentence).casefold().encode()).hexdigest()[:16]


def find_boilerplate(
    texts: Sequence[Sequence[str]], labels: Sequence[Collection[Hashable]]
) -> frozenset[str]:
    """The hashes of the sentences that recur, stand beside other words, and tell no label.

    Each of `texts` is a list of sentences. The first ones have `labels`, and the rest are unlabelled.
    """
    distinct: dict[tuple[str, ...], int] = {}
    for at, text in enumerate(texts):
        distinct.setdefault(tuple(normalize(each).casefold() for each in text), at)
    having = defaultdict[str, list[tuple[str, ...]]](list)
    for own in distinct:
        for sentence in dict.fromkeys(own):
            having[sentence].append(own)
    often = max(MIN_TEXTS, _SHORT_SHARE * len(distinct))
    common = [s for s, own in having.items() if len(own) >= (often if len(s) < _SHORT else MIN_TEXTS)]
    recurring = set(sorted(common, key=lambda s: -len(having[s]))[:MAX_SENTENCES])

    def labels_of(some: Collection[tuple[str, ...]]) -> Counter[Hashable]:
        return Counter(
            label for own in some if distinct[own] < len(labels) for label in labels[distinct[own]]
        )

    overall = labels_of(distinct)
    after_words = Counter(s for own in distinct for s in _after_own_words(own, recurring))

    def is_neutral(sentence: str) -> bool:
        own, count = labels_of(having[sentence]), len(having[sentence])
        if own.total() > 1 and _tells_a_label(own, overall):
            return False
        is_footer = after_words[sentence] == count and len(sentence.split()) >= _FOOTER_WORDS
        return (
            own.total() >= MIN_TEXTS
            or count >= _NEARLY_ALL * len(distinct)
            or (is_footer and not phrases.PERSONAL.search(sentence))
        )

    neutral = set(filter(is_neutral, recurring))
    bare = {own for own in distinct if not any(map(str.isalnum, "".join(s for s in own if s not in neutral)))}
    alone = Counter(sentence for own in bare for sentence in set(own))
    return frozenset(sentence_hash(s) for s in neutral if alone[s] <= _MAX_ALONE * len(having[s]))


def _after_own_words(text: Sequence[str], recurring: Collection[str]) -> set[str]:
    words = 0
    for at, sentence in enumerate(text):
        if (words := words + len(sentence.split()) * (sentence not in recurring)) >= _FOOTER_WORDS:
            return set(text[at + 1 :])
    return set()


def _tells_a_label(own: Counter[Hashable], overall: Counter[Hashable]) -> bool:
    """Whether Σ k(k - 1) / (n(n - 1)·p) - 1 passes `_TELLING` by more than its standard error.

    k of the n texts with the sentence have a label whose share is p. The sum estimates the χ² divergence.
    """
    pairs = own.total() * (own.total() - 1)
    divergence = sum(k * (k - 1) / overall[label] for label, k in own.items()) * overall.total() / pairs - 1
    return len(own) == 1 or divergence > _TELLING + math.sqrt(2 * (len(overall) - 1) / pairs)
