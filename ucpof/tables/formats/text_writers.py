"""Writes JSON Lines, JSON arrays, CSV and TSV, all in UTF-8."""

import codecs
import csv
import re
from collections.abc import Iterable
from itertools import chain
from typing import IO

from ucpof.tables.options import Notify
from ucpof.tables.schema import Schema, Values, as_json, as_text, as_utf8

# JSON allows these inside a string, but many programs end a line at them, and terminals obey some.
_UNSAFE = {code: f"\\u{code:04x}" for code in (*range(0x7F, 0xA0), 0x2028, 0x2029)}

# Text that already has apostrophes before such a sign gets one more, so that `unguard` is exact.
_FORMULA = re.compile(r"'*(?:\s*[=+\-@＝＋－＠]|[\t\r])")
_SIGNED_NUMBER = re.compile(r"[-+][0-9.,]*(?:[eE][-+]?[0-9]+)?%?")


def json_line(values: Values) -> str:
    line = as_json(values)
    return line if line.isprintable() else line.translate(_UNSAFE)


def write_jsonl(file: IO[bytes], schema: Schema, rows: Iterable[Values], notify: Notify) -> None:
    for values in rows:
        file.write(as_utf8(json_line(values) + "\n"))


def write_json(file: IO[bytes], schema: Schema, rows: Iterable[Values], notify: Notify) -> None:
    file.write(b"[")
    for position, values in enumerate(rows):
        file.write(as_utf8((",\n" if position else "\n") + json_line(values)))
    file.write(b"\n]\n")


def write_csv(
    file: IO[bytes], schema: Schema, rows: Iterable[Values], notify: Notify, separator: str = ","
) -> None:
    if schema.bom:
        file.write(codecs.BOM_UTF8)
    writer = csv.writer(codecs.getwriter("utf-8")(file, "backslashreplace"), delimiter=separator)
    columns = list(schema.kinds)
    guarded = 0
    for cells in chain([columns], ([as_text(values.get(c)) for c in columns] for values in rows)):
        safe = list(map(guard, cells))
        guarded += safe != cells
        writer.writerow(safe)
    if guarded:
        notify(
            f"In {guarded:,} of the rows an apostrophe was put before a cell that a spreadsheet would run as "
            "a formula. The other formats need no such mark."
        )


def guard(text: str) -> str:
    """Keeps a spreadsheet from running a cell: `=1+1` becomes `'=1+1`. Signed numbers stay as they are."""
    return "'" + text if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and guard(text[1:]) == text else text
