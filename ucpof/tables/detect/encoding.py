"""Which character encoding a text file has."""

import codecs
import re
from contextlib import closing

from charset_normalizer import from_bytes

from ucpof.errors import InputError
from ucpof.tables.options import Notify
from ucpof.tables.source import CHUNK_BYTES, Source
from ucpof.tables.table import excerpt

ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]

# Up to the last multiple of four bytes that is not inside a UTF-8 character or a surrogate pair.
_WHOLE_CHARACTERS = re.compile(rb"(?:....)*(?=[^\x80-\xbf\xdc-\xdf][^\xdc-\xdf])", re.DOTALL)


def find_encoding(source: Source, given: str | None, notify: Notify) -> str:
    if given is not None:
        try:
            "".encode(given)
        except LookupError:
            raise InputError(
                f"--encoding {given} is unknown. Try utf-8, utf-16, cp1252 or gb18030."
            ) from None
        return codecs.lookup(given).name
    sample = _sample(source)
    # The library ranks by looks, and would read the valid UTF-8 of `13.89€` as `13.89â‚¬`. NUL may be UTF-16.
    if b"\0" not in sample and sample.decode(errors="ignore").encode() == sample:
        return "utf-8-sig" if sample.startswith(codecs.BOM_UTF8) else "utf-8"
    found = from_bytes(sample, cp_isolation=ENCODINGS, preemptive_behaviour=False).best()
    if found is None:
        raise InputError(
            f"{source.name} is not in UTF-8, UTF-16 or Windows-1252. Name its encoding with --encoding (such "
            "as cp1250, cp1251, gb18030 or shift_jis). In damaged UTF-8, --encoding utf-8 finds the line."
        )
    if found.encoding != "utf_8" and not found.bom:
        name = {"cp1252": "Windows-1252"}.get(found.encoding, "UTF-16")
        shown = re.search(r".{0,20}[^\0-\x7f].*", str(found)) or [str(found)]
        notify(f"{source.name} is read as {name}: {excerpt(shown[0])}. If that is wrong, pass --encoding.")
    return codecs.lookup(found.encoding).name


def _sample(source: Source) -> bytes:
    """The first chunk that is more than ASCII, which UTF-8 and Windows-1252 have in common."""
    with closing(source.chunks()) as chunks:
        chunk = next((chunk for chunk in chunks if not chunk.isascii()), b"") or source.start(CHUNK_BYTES)
    return whole[0] if len(chunk) == CHUNK_BYTES and (whole := _WHOLE_CHARACTERS.match(chunk)) else chunk
