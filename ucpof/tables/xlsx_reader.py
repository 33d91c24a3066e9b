"""Reads one sheet of an Excel workbook. A formula gives the value that was saved with it."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime, time
from itertools import islice
from typing import Any

from ucpof.errors import InputError
from ucpof.tables import limits
from ucpof.tables.grid import Grid, Record
from ucpof.tables.header import named_header
from ucpof.tables.names import name_key
from ucpof.tables.options import Notify, TableOptions
from ucpof.tables.source import Source
from ucpof.tables.table import HEAD_ROWS, Table, excerpt, listing
from ucpof.tables.xlsx_text import unescape

LAST_ROW = 1_048_576


def read_xlsx(source: Source, options: TableOptions, notify: Notify, stack: ExitStack) -> Table:
    import openpyxl

    file = stack.enter_context(source.open())
    with _explained(source.name):
        with zipfile.ZipFile(file) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        limits.check_unpacked(unpacked, source.size(), source.name)
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
    stack.callback(book.close)
    sheets = book.worksheets
    if options.sheet is not None:
        sheet = _named_sheet(sheets, options.sheet, source.name)
    else:
        sheet = _only_table(sheets, options, source.name, notify)
    name = source.name if len(sheets) == 1 else f"{source.name}, sheet {excerpt(sheet.title)}"
    grid = Grid(name, _records(sheet, name, options.skip_rows), options, notify, delimited=False)
    return Table(name, grid, grid.columns, from_spreadsheet=True)


def _named_sheet(sheets: list[Any], wanted: str, name: str) -> Any:
    for sheet in sheets:
        if name_key(sheet.title) == name_key(wanted):
            return sheet
    if wanted.isdecimal() and 1 <= int(wanted) <= len(sheets):
        return sheets[int(wanted) - 1]
    raise InputError(f"{name} has no sheet {wanted!r}. Its sheets are {listing(s.title for s in sheets)}.")


def _only_table(sheets: list[Any], options: TableOptions, name: str, notify: Notify) -> Any:
    """The one sheet with data, or the one with familiar column names where the others hold only notes."""
    if not sheets:
        raise InputError(f"{name} has no sheet with cells.")
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
    if len(visible) == 1:
        return visible[0]
    filled, tables = [], []
    for sheet in visible:
        head = [record.cells for record in islice(_records(sheet, name, options.skip_rows), HEAD_ROWS)]
        if head:
            filled.append(sheet)
        if named_header(head, options) is not None:
            tables.append(sheet)
    if len(filled) <= 1:
        return (filled or visible)[0]
    titles = listing(sheet.title for sheet in filled)
    if len(tables) != 1:
        raise InputError(f"{name} has several sheets: {titles}. Choose one with --sheet.")
    notify(f"{name}: of the sheets {titles}, only {excerpt(tables[0].title)} is read. See --sheet.")
    return tables[0]


def _records(sheet: Any, name: str, skipped: int) -> Iterator[Record]:
    sheet.reset_dimensions()  # Some programs declare a size that leaves rows out.
    with closing(sheet.iter_rows()) as rows:
        for number in range(1, LAST_ROW + 2):
            with _explained(name):
                row = next(rows, None)
                if row is None:
                    return
                cells = [_value(cell) for cell in row]
            while cells and cells[-1] in (None, ""):
                cells.pop()
            location = f"{name}, row {number}"
            if sum(len(cell) for cell in cells if isinstance(cell, str)) > limits.MAX_ROW_CHARACTERS:
                raise limits.row_too_long(location)
            if cells and number > skipped:
                yield Record(cells, location)
    raise InputError(f"{name} has more than the {LAST_ROW:,} rows that a sheet can hold. Export it as CSV.")


def _value(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        return unescape(value)
    # Excel has one type for both, and only the format tells a day from its midnight.
    if isinstance(value, datetime) and value.time() == time() and "h" not in cell.number_format.lower():
        return value.date()
    # The number 7 in the format 000 is what its owner knows as 007.
    if type(value) is int and len(digits := cell.number_format or "") > 1 and not digits.strip("0"):
        return f"{value:0{len(digits)}d}"
    return value


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        # openpyxl warns of styles and extensions that it drops, and only values are read here.
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except Exception as error:  # A damaged workbook can raise nearly anything inside openpyxl.
        raise InputError(
            f"{name} cannot be read as an Excel workbook ({error}). If it is another kind of archive, unpack "
            "it; otherwise save it again as .xlsx or CSV."
        ) from None
