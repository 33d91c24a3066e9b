"""Writes an Excel workbook. Text is always text, and no limit of the format loses a row."""

import math
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import IO, Any

from ucpof.tables.options import Notify
from ucpof.tables.schema import Schema, Values, as_text
from ucpof.tables.xlsx_text import escape

SHEET_ROWS = 1_048_575  # Below the header.
CELL_CHARACTERS = 32_767
CUT_MARK = " [cut]"


def write_xlsx(file: IO[bytes], schema: Schema, rows: Iterable[Values], notify: Notify) -> None:
    book = _Book(list(schema.kinds))
    try:
        for values in rows:
            book.append(values)
        book.save(file)
    except BaseException:
        book.abandon()
        raise
    if book.sheets > 1:
        notify(f"A sheet holds {SHEET_ROWS:,} rows, so the workbook has {book.sheets} sheets.")
    if book.cut:
        notify(
            f"A cell holds {CELL_CHARACTERS:,} characters, so longer ones end in '{CUT_MARK.strip()}': "
            f"{book.cut:,} in all, the first in row {book.first_cut:,}. The other formats keep them whole."
        )


class _Book:
    def __init__(self, columns: list[str]) -> None:
        import openpyxl
        from openpyxl.cell import WriteOnlyCell

        self._book = openpyxl.Workbook(write_only=True)
        self._new_cell = WriteOnlyCell
        self._columns = columns
        self._rows = self.sheets = self.cut = self.first_cut = 0
        self._add_sheet()

    def append(self, values: Values) -> None:
        if self._rows == SHEET_ROWS * self.sheets:
            self._add_sheet()
        self._rows += 1
        self._sheet.append([self._cell(values.get(column)) for column in self._columns])

    def save(self, file: IO[bytes]) -> None:
        from zipfile import ZIP_DEFLATED, ZipFile

        from openpyxl.writer.excel import ExcelWriter

        # Workbook.save leaves its archive open when the disk is full.
        with ZipFile(file, "w", ZIP_DEFLATED) as archive:
            ExcelWriter(self._book, archive).write_data()

    def abandon(self) -> None:
        """Closes the sheets' temporary files, which would otherwise complain when they are collected."""
        for sheet in self._book.worksheets:
            with suppress(Exception):
                sheet.close()

    def _add_sheet(self) -> None:
        self.sheets += 1
        self._sheet = self._book.create_sheet(f"Sheet{self.sheets}")
        self._sheet.freeze_panes = "A2"
        self._sheet.append([self._cell(column) for column in self._columns])

    def _cell(self, value: Any) -> Any:
        if value is None or _fits(value):
            return value
        text = escape(as_text(value))
        # Excel counts UTF-16 units, so an emoji is two.
        if len(text) > CELL_CHARACTERS // 2 and len(units := text.encode("utf-16-le")) > 2 * CELL_CHARACTERS:
            text = units[: 2 * (CELL_CHARACTERS - len(CUT_MARK))].decode("utf-16-le", "ignore") + CUT_MARK
            self.cut += 1
            self.first_cut = self.first_cut or self._rows + 1
        if not text.startswith(("=", "#")):
            return text
        cell = self._new_cell(self._sheet, text)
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
