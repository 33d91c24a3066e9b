"""Turns records of cells, from CSV, a sheet or JSON arrays, into rows with named columns."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from ucpof.errors import InputError
from ucpof.tables.detect.header import find_header, is_second_header
from ucpof.tables.formats.text_writers import unguard
from ucpof.tables.limits import check_columns
from ucpof.tables.names import unnamed, written_by_ucpof
from ucpof.tables.options import Notify, TableOptions
from ucpof.tables.table import HEAD_ROWS, Row, Table, excerpt, is_blank

_SURVEY_MARK = re.compile(r'\{"ImportId":|Open-Ended Response$')


class Record(NamedTuple):
    cells: list[Any]
    location: str
    problem: str = ""


def table_of_records(
    name: str, records: Iterable[Record], options: TableOptions, notify: Notify, *, delimited: bool
) -> Table:
    """In `delimited` text a surplus cell means that the others may have slipped. In a sheet it cannot."""
    filled = (record for record in records if record.problem or not all(map(is_blank, record.cells)))
    header, head = _split_header(list(islice(filled, HEAD_ROWS)), options, name, notify)
    guarded = delimited and written_by_ucpof(header)
    names = _unique_names(list(map(unguard, header)) if guarded else header, name, notify)
    used = {at for cells in (header, *(record.cells for record in head)) for at in _filled_positions(cells)}
    unused = [column for at, column in enumerate(names) if at not in used]

    def rows() -> Iterator[Row]:
        for record in chain(head, filled):
            if len(names) > 1 and record.cells == header:
                notify(f"{record.location} repeats the header, and is left out.")
                continue
            cells = list(map(unguard, record.cells)) if guarded else record.cells
            yield _row(record._replace(cells=cells), names, unused, delimited)

    table = Table(name, rows(), [column for at, column in enumerate(names) if at in used])
    groups: dict[str, list[str]] = {}
    for cell, column in zip(header, names, strict=True):
        # pandas calls the second `tag` column `tag.1`.
        stem = re.sub(r"\.\d+$", "", str(cell))
        groups.setdefault(stem if stem in groups else column, []).append(column)
    table.repeats = {group[0]: group for group in groups.values() if len(group) > 1}
    return table


def _split_header(
    head: list[Record], options: TableOptions, name: str, notify: Notify
) -> tuple[list[Any], list[Record]]:
    """The header's cells, which are empty where there is none, and the records below it."""
    for record in head:
        check_columns(len(record.cells), record.location)
    if options.header is not False:
        head = _without_survey_rows(head, notify)
    position = find_header([record.cells for record in head], options, name)
    if position is None:
        if head and options.header is None:
            notify(f"{name} seems to have no header, so its first row is data. If not, pass --header.")
        widths = [len(record.cells) for record in head]
        return [""] * max(widths, key=widths.count, default=0), head
    if position:
        title = next((cell for cell in head[0].cells if not is_blank(cell)), "")
        notify(
            f"{head[position].location} is the header; what stands above it ({excerpt(title)}) is left out. "
            "If that is wrong, pass --skip-rows with --header or --no-header."
        )
    header, below = head[position].cells, head[position + 1 :]
    if (
        below
        and options.header is None
        and is_second_header(header, below[0].cells, [r.cells for r in below[1:]])
    ):
        raise InputError(
            f"{below[0].location} looks like a second row of column names. Delete it, or pass --skip-rows N "
            "to leave out the N lines above it and make it the header. If it is data, pass --header."
        )
    return header, below


def _without_survey_rows(head: list[Record], notify: Notify) -> list[Record]:
    """Under the header, Qualtrics puts its questions and their ids, and SurveyMonkey the kinds of answer."""
    for end, record in enumerate(head[1:3], 2):
        if any(isinstance(cell, str) and _SURVEY_MARK.match(cell) for cell in record.cells):
            notify(f"{record.location} is the last line of a survey's header. The rows below it are read.")
            return head[:1] + head[end:]
    return head


def _row(record: Record, names: Sequence[str], unused: Sequence[str], delimited: bool) -> Row:
    (cells, location, problem), width = record, len(names)
    values = dict(zip(names, cells + ["" if delimited else None] * (width - len(cells)), strict=False))
    for column in unused:
        if is_blank(values[column]):
            del values[column]
    if len(cells) > width and (surplus := _filled_positions(cells[width:])):
        check_columns(len(cells), location)
        if not delimited:
            values |= {unnamed(width + at): cells[width + at] for at in surplus}
        elif not problem:
            problem = (
                f"the row has {len(cells)} cells, not {width}; the first one too many is "
                f"{excerpt(cells[width + surplus[0]])}. Quote any cell that holds the separator."
            )
    return Row(values, location, problem)


def _filled_positions(cells: Sequence[Any]) -> list[int]:
    return [at for at, cell in enumerate(cells) if not is_blank(cell)]


def _unique_names(header: Sequence[Any], name: str, notify: Notify) -> list[str]:
    wanted = [unnamed(at) if is_blank(cell) else str(cell) for at, cell in enumerate(header)]
    taken = set(wanted)
    copies: dict[str, int] = {}
    names = []
    for column in wanted:
        unique = column
        while column in copies and unique in taken:
            copies[column] += 1
            unique = f"{column}_{copies[column]}"
        if unique != column:
            notify(f"{name} has the column {excerpt(column)} again; the later one is {excerpt(unique)}.")
        copies.setdefault(column, 1)
        taken.add(unique)
        names.append(unique)
    return names
