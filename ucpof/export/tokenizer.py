"""The exported tokenizer, and the prior's terms as n-grams of its tokens.

The prior hashes words in Python, and a model sees only tokens. So each term is looked for as the runs of
tokens that spell it in the classifier's own texts. A spelling that those lack goes uncounted.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os.path import commonprefix
from typing import Any

import numpy as np
from tokenizers import Regex, Tokenizer, normalizers

from ucpof.data.texts import INVISIBLE
from ucpof.model.head import MAX_TERM_CHARACTERS, WORD, hash_terms
from ucpof.scoring.arrays import Ints
from ucpof.system.retrieval_package import Embedder

START = -1
_MAX_TOKENS_A_TERM = 12


def export_tokenizer(loaded: Embedder) -> Tokenizer:
    """It normalizes, adds the prefix, truncates and pads, so that its user cannot forget to."""
    own = loaded.model.tokenizer
    tokenizer: Any = Tokenizer.from_str(getattr(own, "backend_tokenizer", own).to_str())
    if isinstance(own, Tokenizer):  # A static embedder reads no special tokens.
        tokenizer.post_processor = None
    prefix = loaded.default_prompt + loaded.prefix
    steps = [
        normalizers.Replace(Regex(INVISIBLE.pattern.encode("unicode_escape").decode()), ""),
        normalizers.NFC(),
        normalizers.Replace(Regex(r"[\s\x1c-\x1f]+"), " "),
        normalizers.Strip(),
        normalizers.Prepend(prefix) if prefix else normalizers.Strip(),  # An empty one breaks the offsets.
    ]
    tokenizer.normalizer = normalizers.Sequence([*steps, *filter(None, [tokenizer.normalizer])])
    tokenizer.enable_truncation(loaded.max_tokens, direction=getattr(own, "truncation_side", "right"))
    pad = getattr(own, "pad_token_id", None) or 0
    tokenizer.enable_padding(pad_id=pad, pad_token=tokenizer.id_to_token(pad))
    return Tokenizer.from_str(tokenizer.to_str())


@dataclass(frozen=True, eq=False)
class Spellings:
    """`links` pairs an n-gram of symbols with a position in the prior's terms, the shortest n-grams first.

    A text's symbols are `START`, and then 2·id + `joins`[next id] for each token after the `skipped` ones
    of the prefix. A token joins the one before if it continues a word, so "card" is not found in "cards".
    """

    skipped: int
    joins: Ints
    links: list[tuple[tuple[int, ...], int]]

    @classmethod
    def learn(cls, tokenizer: Any, texts: Sequence[str], terms: Ints) -> "Spellings":
        one, other = (tokenizer.encode(text).ids for text in "ab")
        skipped = len(commonprefix([one, other]))
        stem = tokenizer.decode(one[skipped : skipped + 1])
        ids = range(max(tokenizer.get_vocab().values()) + 1)
        pairs = tokenizer.decode_batch([[*one[skipped : skipped + 1], each] for each in ids])
        joins = np.array(
            [bool(WORD.fullmatch("a" + pair[len(stem) :][:1])) and pair != stem for pair in pairs], np.int64
        )
        special = {id_ for id_, token in tokenizer.get_added_tokens_decoder().items() if token.special}
        positions, links = {term: at for at, term in enumerate(terms.tolist())}, set()
        for text in (text[:MAX_TERM_CHARACTERS] for text in texts):
            encoding = tokenizer.encode(text)
            own = encoding.ids[skipped:]
            symbols = [START, *(2 * np.array(own, np.int64) + np.append(joins[own[1:]], 0)).tolist()]
            for term, first, last in _runs(text, encoding.offsets[skipped:]):
                known = special.isdisjoint(own[max(first - 1, 0) : last])
                if term in positions and known and 0 <= last - first < _MAX_TOKENS_A_TERM:
                    links.add((tuple(symbols[first : last + 1]), positions[term]))
        return cls(skipped, joins, sorted(links, key=lambda link: (len(link[0]), link)))


def _runs(text: str, offsets: Sequence[tuple[int, int]]) -> Iterator[tuple[int, int, int]]:
    """Each term with the places of its first and last symbol, unless the tokenizer has cut it off."""
    spans, terms = [word.span() for word in WORD.finditer(text)], hash_terms(text).tolist()
    if len(terms) != 2 * len(spans) or not offsets:  # Case folding has moved a word's bounds.
        return
    starts, ends = np.array(offsets).T
    before = 0
    for (start, end), word, pair in zip(spans, terms, terms[len(spans) :], strict=False):
        places = 1 + np.flatnonzero((ends > start) & (starts < end))
        if not places.size:
            return
        yield word, int(places[0]), int(places[-1])
        yield pair, before, int(places[-1])
        before = int(places[0])
