"""Reads one text a line, also with fastText's `__label__name` anywhere in it."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from ucpof.tables.formats.text_file import TextFile
from ucpof.tables.names import STANDARD_TEXT_NAMES, name_key
from ucpof.tables.options import Notify, TableOptions
from ucpof.tables.table import Row, Table, excerpt

_LABEL = re.compile(r"(?:(?<!\S)|(?<=[,;|]))__label__\S+")


def read_lines(file: TextFile, options: TableOptions, notify: Notify) -> Table:
    sample = [line for line in file.sample if line.strip()]
    label = _label_pattern(sample, options, file.name, notify) if is_fasttext(sample) else None
    rows = _rows(file, label)
    titled = bool(sample) and name_key(sample[0]) in STANDARD_TEXT_NAMES
    if sample and options.header is None and titled:
        notify(f"{file.name}: the first line, {excerpt(sample[0])}, is taken as a header. See --no-header.")
    if options.header or (options.header is None and titled):
        next(rows, None)
    return Table(file.name, rows, ("label", "text") if label else ("text",))


def is_fasttext(lines: Sequence[str]) -> bool:
    return sum(bool(_LABEL.search(line)) for line in lines) > len(lines) / 2


def labels_fill_cells(lines: Sequence[str], separator: str) -> bool:
    """Whether each line has a label alone between separators, as in a table with a column of labels."""
    return all(any(_LABEL.fullmatch(cell.strip(' "')) for cell in line.split(separator)) for line in lines)


def _label_pattern(
    sample: Sequence[str], options: TableOptions, name: str, notify: Notify
) -> re.Pattern[str]:
    """A label with any separator that sets it off from the text."""
    found = [label[0] for line in sample if (label := _LABEL.search(line))]
    end = "" if options.separator else next((s for s in ",;|" if all(s in label for label in found)), "")
    if end:
        notify(f"{name}: each label ends at its {end!r}. If not, pass --format lines --separator space.")
    return re.compile(rf"(?:[,;|]|(?<!\S))(__label__[^\s{end}]+)[,;|]?")


def _rows(file: TextFile, label: re.Pattern[str] | None) -> Iterator[Row]:
    for number, line in file.lines():
        if not line.strip():
            continue
        values: dict[str, Any] = {"text": line.rstrip("\r\n")}
        if label:
            parts = label.split(values["text"])
            labels = list(dict.fromkeys(parts[1::2]))
            text = " ".join(part.strip() for part in parts[::2] if part.strip())
            values = {"label": labels if len(labels) > 1 else next(iter(labels), None), "text": text}
        yield Row(values, file.location(number), file.problem(line))
