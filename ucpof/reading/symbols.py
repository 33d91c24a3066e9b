"""Emoji and other symbols as words. Most embedders have one "unknown" token for all of them."""

import re
import unicodedata
from functools import cache

# Rarer currencies, arrows and technical signs, dingbats, and emoji. Lines, boxes and bullets are left out.
_RANGES = "\u20ad-\u20bf\u2190-\u21ff\u2300-\u23ff\u2600-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff"
# Skin tones, and the marks that choose a glyph or join two.
_MODIFIERS = "\U0001f3fb-\U0001f3ff\ufe0e\ufe0f\u200d\U000e0020-\U000e007f"
_RUN = re.compile(f"[{_RANGES}][{_RANGES}{_MODIFIERS}]*")
_MODIFIER = re.compile(f"[{_MODIFIERS}]")
# Letters in a fancy or wide style, as social media and East Asian keyboards have.
_STYLED = re.compile("[\U0001d400-\U0001d7ff０-９Ａ-Ｚａ-ｚ]+")
# Five stars are not three, but fifty hearts would crowd out the words.
_MAX_RUN = 6
# What is left of a name says what the symbol means.
_GLYPH = re.compile(r"\b(?:HEAVY|SIGN|SYMBOL|MEDIUM|REGIONAL INDICATOR|LETTER)\b")


def name_symbols(text: str) -> str:
    """Each gets its Unicode name: "👍" becomes "thumbs up"."""
    if text.isascii():
        return text
    return _RUN.sub(_names, _STYLED.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)).strip(" ")


def _names(run: re.Match[str]) -> str:
    return f" {' '.join(map(_name, _MODIFIER.sub('', run[0])[:_MAX_RUN]))} "


@cache
def _name(symbol: str) -> str:
    return " ".join(_GLYPH.sub("", unicodedata.name(symbol, symbol)).lower().split())
