"""Reads one text a line, also with fastText's `__label__name` before each."""

from collections.abc import Iterator

from ucpof.tables.names import STANDARD_TEXT_NAMES, name_key
from ucpof.tables.options import Notify, TableOptions
from ucpof.tables.table import Row, Table, excerpt
from ucpof.tables.text_file import TextFile

_MARK = "__label__"


def read_lines(file: TextFile, options: TableOptions, notify: Notify) -> Table:
    sample = [line for line in file.sample if line.strip()]
    labelled = is_fasttext(sample)
    rows = _rows(file, labelled)
    titled = bool(sample) and name_key(sample[0]) in STANDARD_TEXT_NAMES
    if sample and options.header is None and titled:
        notify(f"{file.name}: the first line, {excerpt(sample[0])}, is taken as a header. See --no-header.")
    if options.header or (options.header is None and titled):
        next(rows, None)
    return Table(file.name, rows, ("label", "text") if labelled else ("text",))


def is_fasttext(lines: list[str]) -> bool:
    return bool(lines) and all(line.startswith(_MARK) for line in lines)


def _rows(file: TextFile, labelled: bool) -> Iterator[Row]:
    for number, line in file.lines():
        if not line.strip():
            continue
        values, problem = {"text": line.rstrip("\r\n")}, file.problem(line)
        if labelled:
            label, text = [*values["text"].split(maxsplit=1), ""][:2]
            values = {"label": label, "text": text}
            if not label.startswith(_MARK) or text.startswith(_MARK):
                problem = f"the line must begin with exactly one {_MARK}name."
        yield Row(values, file.location(number), problem)
