"""Which languages an embedder reads, which one suits the user's texts, and whether a text is in another."""

import re
import threading
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache
from typing import Any
from unicodedata import normalize

from ucpof.reading.spelling import WORD, Vocabulary

ENGLISH = frozenset({"en"})
_CHINESE_AND_ARABIC = "zh yue wuu ar ary arz"
# The embedders that a fit chooses from, the best first, and the languages that their makers list.
EMBEDDERS = {
    "intfloat/e5-small-v2": ENGLISH,
    "ibm-granite/granite-embedding-107m-multilingual": frozenset(
        f"cs de en es fr it ja ko nl pt {_CHINESE_AND_ARABIC}".split()
    ),
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": frozenset(
        "bg bs ca cs da de el en es et fa fi fr gl gu he hi hr hu hy id it ja ka ko ku lt lv mk mn mr ms my "
        f"nl nn no pl pt ro ru sk sl sq sr sv th tr uk ur vi {_CHINESE_AND_ARABIC}".split()
    ),
}
# An embedder with more tokens than this is made for many languages.
_MULTILINGUAL_TOKENS = 100_000
# An embedder suits texts of which it cannot read this share.
MAX_UNREAD = 0.15
# A classifier learns a language that this share of its texts are in.
_LEARNT = 0.05
# A text is in another language where that is this many times as likely as any that the classifier reads.
_ODDS = 30
_SAMPLE, _CHARACTERS = 1000, 400
# Four characters of Chinese are a name or a word or two, and they have no spaces to count by.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]{4}")
_ADDRESS_OR_CODE = re.compile(r"(?<![!-~])[!-~]*?(?:www\.|[@\d_/\\])[!-~]*")
_LATIN = re.compile("[a-zß-ɏḀ-ỿ'μπω]*")  # With the Greek letters of units.
_NO_TEXTS = Vocabulary()
_LOADING = threading.Lock()


def foreign_language(text: str, languages: Collection[str], known: Vocabulary = _NO_TEXTS) -> str | None:
    """The code of the text's language, if that is clearly none of `languages`.

    A text passes where two in three of its words are `known`, names aside. In Latin letters it also passes
    with fewer than three words, or two unknown ones. The identifier, which loads slowly, gets the rest.
    """
    start = _UNSPACED.sub(r"\g<0> ", _ADDRESS_OR_CODE.sub("", normalize("NFKC", text[:_CHARACTERS])))
    words = WORD.findall(start.replace("’", "'"))
    unknown = [word for word in words if word.lower() not in known]
    strange = sum(not word.istitle() for word in unknown)
    familiar = sum(not (at and word.istitle()) and word not in unknown for at, word in enumerate(words))
    in_latin = _LATIN.fullmatch("".join(unknown).lower())
    if (familiar and familiar >= 2 * strange) or (in_latin and (strange < 2 or len(words) < 3)):
        return None
    if len("".join(unknown)) < 2:
        return None
    with _LOADING:
        identifier = _identifier()
    ranked = identifier.rank(" ".join(words))
    # The identifier has too little to go on in a short text, but English is never in another script.
    readable = {*languages, "zxx"} if in_latin or len(unknown) < len(words) else set(languages) - ENGLISH
    best, likelihood = ranked[0]
    return str(best) if likelihood > _ODDS * next((p for code, p in ranked if code in readable), 0) else None


def choose_embedder(texts: Sequence[str]) -> str:
    """The first of `EMBEDDERS` that reads nearly all the texts, or else the one with the most languages."""
    names = list(EMBEDDERS)
    return next((name for name in names if _foreign(texts, EMBEDDERS[name]).total() <= MAX_UNREAD), names[-1])


def embedder_languages(name: str, tokens: int) -> frozenset[str]:
    """None are listed for an unknown multilingual one, which may read any."""
    return EMBEDDERS.get(name, frozenset() if tokens > _MULTILINGUAL_TOKENS else ENGLISH)


def other_languages(texts: Sequence[str], languages: Collection[str]) -> dict[str, float]:
    """The share of the texts in each language that is common among them, and none of `languages`."""
    return {code: share for code, share in _foreign(texts, languages).most_common() if share >= _LEARNT}


def _foreign(texts: Sequence[str], languages: Collection[str]) -> Counter[str]:
    """Each language's share."""
    sample = texts[:: 1 + len(texts) // (_SAMPLE + 1)]
    counts = Counter(filter(None, (foreign_language(text, languages) for text in sample)))
    return Counter({code: count / len(sample) for code, count in counts.items()})


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
