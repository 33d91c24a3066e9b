"""Finds texts to label in bulk. Held-out texts are never among them."""

import heapq
import re
from dataclasses import dataclass
from itertools import islice

from ucpof import Classifier
from ucpof.system import blocking
from ucpof.web.ledger import Ledger

MAX_RESULTS = 100
# Of the texts that are not embedded yet, those that share the most words with the query are.
_BY_WORDS, _QUERY_WORDS = 200, 30


@dataclass(frozen=True)
class Found:
    """The `keys` of the first results. By words there are `total`, and by likeness so many were compared."""

    keys: list[str]
    total: int


def searchable(ledger: Ledger, label: str | None, unlabelled: bool) -> dict[str, str]:
    """With a `label` only its examples, and with an empty one the texts that fit no label."""
    if label is not None:
        own = reversed(ledger.examples.items())
        return {key: each.text for key, each in own if label in each.labels or not (label or each.labels)}
    texts = {key: text for key, text in ledger.file.free.items() if key not in ledger.snapshot.held}
    if unlabelled:
        return {key: text for key, text in texts.items() if key not in ledger.examples}
    return texts | {key: each.text for key, each in ledger.examples.items()}


def by_words(query: str, texts: dict[str, str]) -> Found:
    """A text must have every word, and words in quotes as they stand."""
    words = [(quoted or word).casefold() for quoted, word in re.findall(r'"([^"]+)"|(\S+)', query)]
    keys = [key for key, text in texts.items() if all(map(text.casefold().__contains__, words))]
    return Found(keys[:MAX_RESULTS], len(keys))


def by_likeness(query: str, texts: dict[str, str], classifier: Classifier, embedded: int) -> Found:
    """Among the first `embedded` texts, and the likeliest of the others."""
    words = list(dict.fromkeys(re.findall(r"\w{3,}", query.casefold())))[:_QUERY_WORDS]
    others = islice(texts.items(), embedded, None)
    having = {key: list(filter(text.casefold().__contains__, words)) for key, text in others}
    counts = {word: sum(word in own for own in having.values()) for word in words}
    best = heapq.nlargest(
        _BY_WORDS, having, key=lambda key: sum(counts[word] ** -0.5 for word in having[key])
    )
    keys = [*islice(texts, embedded), *best]
    nearest = blocking.wait(classifier.similar(query, [texts[key] for key in keys], MAX_RESULTS // 2))
    return Found([keys[at] for at in nearest], len(keys))
