"""Turns rows of cells, from a CSV file or a sheet, into rows with named columns."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from ucpof.tables.formulas import unguard
from ucpof.tables.header import find_header
from ucpof.tables.limits import check_columns
from ucpof.tables.names import unnamed, written_by_ucpof
from ucpof.tables.options import Notify, TableOptions
from ucpof.tables.table import HEAD_ROWS, Row, excerpt, is_blank


class Record(NamedTuple):
    cells: list[Any]
    location: str
    problem: str = ""


class Grid:
    """In `delimited` text a surplus cell means that the others may have slipped. In a sheet it cannot."""

    def __init__(
        self, name: str, records: Iterable[Record], options: TableOptions, notify: Notify, *, delimited: bool
    ) -> None:
        filled = (record for record in records if record.problem or not all(map(is_blank, record.cells)))
        head = list(islice(filled, HEAD_ROWS))
        for record in head:
            check_columns(len(record.cells), record.location)
        position = find_header([record.cells for record in head], options, name)
        self._notify = notify
        self._delimited = delimited
        self._header: list[Any] = []
        if position is None:
            widths = [len(record.cells) for record in head]
            header = [""] * max(widths, key=widths.count, default=0)
            if head and options.header is None:
                notify(f"{name} seems to have no header, so its first row is data. If not, pass --header.")
        else:
            if position:
                title = next((cell for cell in head[0].cells if not is_blank(cell)), "")
                notify(
                    f"{head[position].location} is the header; what stands above it ({excerpt(title)}) is left "
                    "out. If that is wrong, pass --skip-rows with --header or --no-header."
                )
            header = self._header = head[position].cells
            head = head[position + 1 :]
        self._guarded = delimited and written_by_ucpof(header)
        self._names = _unique_names(list(map(unguard, header)) if self._guarded else header, name, notify)
        self._records = chain(head, filled)
        used = {at for cells in (header, *(r.cells for r in head)) for at in _filled_positions(cells)}
        self._unused = [column for at, column in enumerate(self._names) if at not in used]
        self.columns = [column for at, column in enumerate(self._names) if at in used]

    def __iter__(self) -> Iterator[Row]:
        width = len(self._names)
        for cells, location, problem in self._records:
            if width > 1 and cells == self._header:
                self._notify(f"{location} repeats the header, and is left out.")
                continue
            if self._guarded:
                cells = list(map(unguard, cells))
            padding = ["" if self._delimited else None] * (width - len(cells))
            values = dict(zip(self._names, cells + padding, strict=False))
            for column in self._unused:
                if is_blank(values[column]):
                    del values[column]
            if len(cells) > width and (surplus := _filled_positions(cells[width:])):
                check_columns(len(cells), location)
                if self._delimited:
                    problem = problem or (
                        f"the row has {len(cells)} cells, not {width}; the first one too many is "
                        f"{excerpt(cells[width + surplus[0]])}. Quote any cell that holds the separator."
                    )
                else:
                    values |= {unnamed(width + at): cells[width + at] for at in surplus}
            yield Row(values, location, problem)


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
            notify(
                f"{name} has the column {excerpt(column)} again; the later one is called {excerpt(unique)}."
            )
        copies.setdefault(column, 1)
        taken.add(unique)
        names.append(unique)
    return names
