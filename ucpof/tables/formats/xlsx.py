"""Reads and writes Excel workbooks."""

import errno
import math
import os
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import date, datetime, time, timedelta
from itertools import islice
from typing import IO, TYPE_CHECKING, Any

from ucpof.errors import InputError
from ucpof.system.files import in_temporary_folder
from ucpof.tables import limits
from ucpof.tables.detect.header import named_header
from ucpof.tables.formats import long_cells
from ucpof.tables.formats.records import Record, table_of_records
from ucpof.tables.names import name_key
from ucpof.tables.options import Notify, TableOptions
from ucpof.tables.schema import Schema, Values, as_text
from ucpof.tables.source import Source
from ucpof.tables.table import HEAD_ROWS, Table, excerpt, listing

if TYPE_CHECKING:
    from ucpof.tables.formats.form import Form

MAX_ROWS = 1_048_576
SHEET_ROWS = MAX_ROWS - 1  # Below the header.

# The format spells characters that XML cannot hold as `_x000D_`.
_UNWRITABLE = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_ESCAPED = re.compile("_x(00[01][0-9A-F]|005F|D[89A-F][0-9A-F]{2}|FFF[EF])_")


def read_xlsx(source: Source, options: TableOptions, notify: Notify, stack: ExitStack) -> Table:
    """One sheet. A formula gives the value that was saved with it."""
    import openpyxl

    file = stack.enter_context(source.open())
    with _explained(source.name):
        with zipfile.ZipFile(file) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        limits.check_unpacked(unpacked, source.size(), source.name)
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
    stack.callback(book.close)
    sheets = [sheet for sheet in book.worksheets if not _holds_rests(sheet)]
    with _explained(source.name):
        hidden = (row for sheet in filter(_holds_rests, book.worksheets) for row in sheet.values)
        rests = dict(long_cells.rest_of([str(c) for c in row if c]) for row in hidden if any(row))
    if options.sheet is not None:
        sheet = _named_sheet(sheets, options.sheet, source.name)
    else:
        sheet = _only_table(sheets, options, source.name, notify)
    name = source.name if len(sheets) == 1 else f"{source.name}, sheet {excerpt(sheet.title)}"
    records = _records(sheet, name, options.skip_rows, rests)
    table = table_of_records(name, records, options, notify, delimited=False)
    table.from_spreadsheet = True
    return table


def _holds_rests(sheet: Any) -> bool:
    return bool(sheet.title == long_cells.SHEET)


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
        head = [record.cells for record in islice(_records(sheet, name, options.skip_rows, {}), HEAD_ROWS)]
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


def _records(sheet: Any, name: str, skipped: int, rests: Mapping[str, str]) -> Iterator[Record]:
    sheet.reset_dimensions()  # Some programs declare a size that leaves rows out.
    with closing(sheet.iter_rows()) as rows:
        for number in range(1, MAX_ROWS + 2):
            with _explained(name):
                row = next(rows, None)
                if row is None:
                    return
                cells = [_value(cell, rests) for cell in row]
            while cells and cells[-1] in (None, ""):
                cells.pop()
            location = f"{name}, row {number}"
            if sum(len(cell) for cell in cells if isinstance(cell, str)) > limits.MAX_ROW_CHARACTERS:
                raise limits.row_too_long(location)
            if cells and number > skipped:
                yield Record(cells, location)
    raise InputError(f"{name} has more than the {MAX_ROWS:,} rows that a sheet can hold. Export it as CSV.")


def _value(cell: Any, rests: Mapping[str, str]) -> Any:
    value = cell.value
    if isinstance(value, str):
        return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), long_cells.mended(value, rests))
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


def write_xlsx(
    file: IO[bytes], schema: Schema, rows: Iterable[Values], notify: Notify, form: "Form | None" = None
) -> None:
    """Text is always text, and no limit of the format loses a row."""
    import openpyxl
    from openpyxl.writer.excel import ExcelWriter

    book: Any = openpyxl.Workbook(write_only=True)
    sheets: list[Any] = []
    cut: list[int] = []

    def append(values: Iterable[Any], number: int) -> None:
        cells = []
        for column, value in zip(schema.kinds, map(_written, values), strict=True):
            if isinstance(value, str) and not long_cells.fits(value):
                if not cut:
                    book.create_sheet(long_cells.SHEET).sheet_state = "hidden"
                value, rest = long_cells.cut(value)
                book[long_cells.SHEET].append(rest)
                cut.append(number)
            cell = _cell(sheets[-1], value)
            cells.append(form.styled(sheets[-1], cell, column, header=number == 1) if form else cell)
        sheets[-1].append(cells)

    def add_sheet() -> None:
        sheets.append(book.create_sheet(f"Sheet{len(sheets) + 1}", len(sheets)))
        sheets[-1].freeze_panes = "A2"
        if form:
            form.lay_out(sheets[-1], SHEET_ROWS)
        append(schema.kinds, 1)

    try:
        # That is where openpyxl keeps a sheet until the workbook is saved.
        with in_temporary_folder(), _as_os_error():
            add_sheet()
            for position, values in enumerate(rows):
                if position and position % SHEET_ROWS == 0:
                    add_sheet()
                append(map(values.get, schema.kinds), position + 2)
            if form and form.labels:
                listed = form.labels_sheet(book)
                for label in form.labels:
                    listed.append([_cell(listed, _written(label))])
            for sheet in book.worksheets:
                sheet.close()
        # Workbook.save leaves its archive open when the disk is full.
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            ExcelWriter(book, archive).write_data()
    except BaseException:
        for sheet in book.worksheets:  # Or their temporary files complain when they are collected.
            with suppress(Exception):
                sheet.close()
        raise
    if len(sheets) > 1:
        notify(f"A sheet holds {SHEET_ROWS:,} rows, so the workbook has {len(sheets)} sheets.")
    if cut:
        notify(
            f"A cell holds {long_cells.MAX_CELL_CHARACTERS:,} characters, so longer ones end in [cut]: "
            f"{len(cut):,} in all, the first in row {cut[0]:,}. The rest is on a hidden sheet, so ucpof "
            "reads them whole as long as the file stays a workbook."
        )


@contextmanager
def _as_os_error() -> Iterator[None]:
    """openpyxl writes through lxml, which has an error of its own for a full disk."""
    from lxml.etree import SerialisationError

    try:
        yield
    except SerialisationError as error:
        code = getattr(errno, str(error).removeprefix("IO_"), errno.EIO)
        raise OSError(code, os.strerror(code)) from None


def _written(value: Any) -> Any:
    if value is None or _fits(value):
        return value
    return _UNWRITABLE.sub(lambda found: f"_x{ord(found[0]):04X}_", as_text(value))


def _cell(sheet: Any, value: Any) -> Any:
    if not isinstance(value, str) or not value.startswith(("=", "#")):
        return value
    from openpyxl.cell import WriteOnlyCell

    cell = WriteOnlyCell(sheet, value)
    cell.data_type = "s"  # Not a formula, and not an error value.
    cell.quotePrefix = True  # Nor once somebody edits the cell.
    return cell


def _fits(value: object) -> bool:
    """Whether Excel has a type that holds this value. It keeps 15 digits, and knows no time zones."""
    if isinstance(value, int):
        return abs(value) < 10**15
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, datetime | time) and value.tzinfo:
        return False
    return value.year > 1900 if isinstance(value, date) else isinstance(value, time | timedelta)
