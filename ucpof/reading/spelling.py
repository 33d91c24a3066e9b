"""Mends typos in English. An embedder breaks a misspelt word into pieces that mean something else."""

import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from string import ascii_lowercase
from typing import Self
from unicodedata import normalize

from ucpof.data.texts import INVISIBLE

MAX_WORDS = 20_000
# The chance of one given slip: a letter is dropped, doubled or swapped; or any other is typed.
_SLIP, _OTHER_LETTER = 1e-3, 1e-4
# A word of the dictionary that is commoner than this is never taken for a typo.
_RARE = 1e-6
# The least chance that a word is meant as typed, and the least if it has a capital, as a name has.
_UNLISTED, _NAME = 1e-10, 5e-7
# Each takes time, and a text with more rare words than this does not hang on one.
_MAX_CHECKED = 50

WORD = re.compile(r"[^\W\d_]+(?:'t)?")
# No part of an address, a code or a compound, and with a capital only at the start of a sentence.
_PLAIN_WORD = re.compile(
    r"(?<![\w@/\\#&=])(?<!\w[-.'’;])(?:[a-z]|(?<![\w,] )(?<!\()[A-Z])[a-z]{2,23}+(?:'t)?+"
    r"(?![\w@/\\=#]|[-.'’]\w)"
)


@dataclass(frozen=True)
class Vocabulary:
    """The words of an English dictionary, and how many of the user's texts have each word, by its CRC-32."""

    counts: dict[int, int] = field(default_factory=dict)

    @classmethod
    def of(cls, texts: Iterable[str]) -> Self:
        """A word that one text has and the dictionary lacks is left out: it may be a typo, or a name."""
        counts = Counter(word for text in texts for word in dict.fromkeys(WORD.findall(text.lower())))
        kept = ((word, count) for word, count in counts.most_common(MAX_WORDS) if count > 1 or _english(word))
        return cls(dict(sorted((_hash(word), count) for word, count in kept)))

    def without(self, texts: Iterable[str], others: Iterable[str]) -> Self:
        """Without the words of `texts` that none of the `others` has."""
        own, shared = (
            {_hash(w) for text in some for w in WORD.findall(text.lower())} for some in (texts, others)
        )
        return type(self)({word: n for word, n in self.counts.items() if word in shared or word not in own})

    def __getstate__(self) -> dict[str, object]:
        """A copy has no word of the texts that were corrected."""
        return {"counts": self.counts}

    def __contains__(self, word: str) -> bool:
        return _english(word) > 0 or self.was_used(word)

    def was_used(self, word: str) -> bool:
        """In the user's texts."""
        return _hash(word) in self.counts

    def corrected(self, text: str) -> str:
        """A noisy channel: a word gives way to the one with the highest P(word)·P(slip).

        That must be ten times its own share of English, and over 30^-(letters + 1): short words are often
        abbreviations. A word that two of the user's texts have always stays.
        """
        checked = 0

        def mend(match: re.Match[str]) -> str:
            nonlocal checked
            typed, word = match[0], match[0].lower()
            if (own := _english(word)) > _RARE or self.counts.get(_hash(word), 0) > 1:
                return typed
            if (checked := checked + 1) > _MAX_CHECKED:
                return typed
            own = max(10 * own, 30.0 ** -(len(word) + 1), _UNLISTED if typed == word else _NAME)
            chance, meant = self._likeliest(word)
            return typed if chance <= own else meant if typed == word else meant.capitalize()

        return _PLAIN_WORD.sub(mend, normalize("NFC", INVISIBLE.sub("", text)))

    def _likeliest(self, word: str) -> tuple[float, str]:
        """Trying every slip takes longer than the student's answer, and rare words come again."""
        if (found := self._tried.get(word)) is None:
            if len(self._tried) >= MAX_WORDS:
                self._tried.clear()
            found = self._tried[word] = max((slip * self._share(each), each) for each, slip in _edits(word))
        return found

    @cached_property
    def _tried(self) -> dict[str, tuple[float, str]]:
        return {}

    def _share(self, word: str) -> float:
        return self.counts.get(_hash(word), 0) / self._total + _english(word)

    @cached_property
    def _total(self) -> int:
        """A few texts say little of how common a word is."""
        return sum(self.counts.values()) + 1000


def _hash(word: str) -> int:
    return zlib.crc32(word.encode())


def _edits(word: str) -> Iterator[tuple[str, float]]:
    """What is one slip away from `word`, with the slip's chance."""
    for start, end in ((word[:at], word[at:]) for at in range(len(word) + 1)):
        yield start + end[1:2] + end[:1] + end[2:], _SLIP
        yield start + end[1:], _SLIP if end[:1] == start[-1:] else _OTHER_LETTER
        for letter in f"{ascii_lowercase}'":
            yield start + letter + end, _SLIP
            yield start + letter + end[1:], _OTHER_LETTER


def _english(word: str) -> float:
    """The word's share of running text."""
    counts, total = _dictionary()
    return counts.get(word, 0) / total


@cache
def _dictionary() -> tuple[dict[str, int], int]:
    from spellchecker import SpellChecker

    words = SpellChecker("en").word_frequency
    return words.dictionary, words.total_words
