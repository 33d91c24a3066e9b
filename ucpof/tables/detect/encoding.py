"""Which character encoding a text file has. chardet decides."""

import codecs
import re

import chardet

from ucpof.errors import InputError
from ucpof.tables.options import Notify
from ucpof.tables.source import Source
from ucpof.tables.table import excerpt

_READ = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_REFUSED = ["cp1250", "cp1251", "gb18030", "shift_jis", "big5", "euc-kr"]


def find_encoding(source: Source, notify: Notify) -> str:
    """Unicode or Windows-1252. chardet often confuses the other code pages, so the user must name those."""
    sample = source.sample()
    found = chardet.detect(
        sample, max_bytes=len(sample) + 1, include_encodings=_READ + _REFUSED, no_match_encoding=None
    )
    name = codecs.lookup(found["encoding"] or "utf-8").name
    if name.startswith("utf"):
        return name
    if (text := sample.decode(name, "replace")) != sample.decode("cp1252", "replace"):
        raise InputError(
            f"{source.name} does not seem to be in UTF-8, UTF-16 or Windows-1252. Name its encoding with "
            "--encoding, such as cp1251 or gb18030. In damaged UTF-8, --encoding utf-8 finds the line."
        )
    if shown := re.search(r".{0,20}[^\0-\x7f].*", text):
        notify(
            f"{source.name} is read as Windows-1252: {excerpt(shown[0])}. If that is wrong, pass --encoding."
        )
    return "cp1252" if shown else "utf-8"
