"""Which character encoding a text file has."""

import codecs
import re
from collections.abc import Iterator

from ucpof.errors import InputError
from ucpof.tables.options import Notify
from ucpof.tables.source import Source
from ucpof.tables.table import excerpt

SAMPLE_BYTES = 2**16

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
# What other encodings look like when they are read as Windows-1252, and Western text does not.
_GARBLED = re.compile(
    r"[^\x00-\x7f\xa0–—…•]{4,}"  # a long run without a plain letter
    r"|[^\W\d_][¡-©«¬¯-³µ¶¸-¿×÷ƒ†‡ˆ‰‹›˜‚„][^\W\d_]"  # a symbol inside a word
    r"|[a-z][À-ÖØ-ÞŠŒŽŸ]"  # a capital inside a word
    r"|\ufffd"
)


def find_encoding(source: Source, given: str | None, notify: Notify) -> str:
    if given is not None:
        return _checked(given)
    start = source.start(SAMPLE_BYTES)
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    even, odd = start[0::2].count(0), start[1::2].count(0)
    wide_line_end = b"\n\0" in start or b"\0\n\0" in start
    if max(even, odd) > 4 * min(even, odd) and (max(even, odd) > len(start) / 4 or wide_line_end):
        encoding = "utf-16-le" if odd > even else "utf-16-be"
        if start.count(b"\n") <= 2 * start.decode(encoding, "replace").count("\n"):
            return encoding
    return "utf-8" if _mostly_utf8(source) else _legacy_encoding(source, notify)


def _checked(encoding: str) -> str:
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(f"--encoding {encoding} is unknown. Try utf-8, utf-16, cp1252 or gb18030.") from None
    return codecs.lookup(encoding).name


def _mostly_utf8(source: Source) -> bool:
    """A few broken bytes among sound UTF-8 spoil their own rows, and do not make it another encoding."""
    sound = broken = 0
    for text in codecs.iterdecode(source.chunks(), "utf-8", "surrogateescape"):
        if not text.isascii():
            valid = text.encode("utf-8", "ignore").decode()
            broken += len(text) - len(valid)
            sound += len(valid) - len(valid.encode("ascii", "ignore"))
    return sound >= broken


def _legacy_encoding(source: Source, notify: Notify) -> str:
    sample = bytearray()
    for line in _lines_beyond_ascii(source):
        sample += line + b"\n"
        if len(sample) >= SAMPLE_BYTES:
            break
    text = sample.decode("cp1252", "replace")
    special = [found.start() for found in re.finditer(r"[^\x00-\x7f]", text)]
    if sum(map(len, _GARBLED.findall(text))) <= len(special) / 10:
        around = text[max(0, special[0] - 20) : special[0] + 20]
        notify(
            f"{source.name} is not UTF-8, so it is read as Windows-1252: {excerpt(around)}. "
            "If that looks wrong, pass --encoding."
        )
        return "cp1252"

    from charset_normalizer import from_bytes

    guess = from_bytes(bytes(sample)).best()
    hint = f"It may be {guess.encoding}. " if guess else ""
    raise InputError(
        f"{source.name} is not in UTF-8, UTF-16 or Windows-1252. {hint}Name its encoding with --encoding "
        "(such as cp1250, cp1251, gb18030, shift_jis or mac_roman), or save it as UTF-8."
    )


def _lines_beyond_ascii(source: Source) -> Iterator[bytes]:
    for chunk in source.chunks():
        if not chunk.isascii():
            yield from (line for line in chunk.splitlines() if not line.isascii())
