"""What makes a workbook easy to fill in: a dropdown of the labels, widths, wrapping and number formats."""

from collections.abc import Sequence
from typing import Any

from openpyxl.cell import Cell, WriteOnlyCell
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation

from ucpof.tables.names import CORRECT_LABEL, PREDICTED_LABELS, REVIEW_SAMPLE
from ucpof.tables.schema import Values, as_text

# A list inside the rule holds 255 characters and no comma, so the labels have a sheet of their own.
_LABELS = "Labels"
MAX_WIDTH = 70
_BUTTON = 4  # The characters that a filter's or a dropdown's button covers.
_BOLD = Font("Calibri", 11, bold=True)
_WRAPPED, _LEFT = Alignment(wrap_text=True, vertical="top"), Alignment("left", "top")
_TO_FILL = PatternFill("solid", fgColor="FFF2CC")


class Form:
    """The looks of a sheet whose `correct_label` offers `labels`, if there are any."""

    def __init__(self, columns: Sequence[str], rows: Sequence[Values], labels: Sequence[str]) -> None:
        self.labels, self._columns, self._rows = labels, columns, rows

    def lay_out(self, sheet: Any, max_rows: int) -> None:
        """Before anything is written to the sheet."""
        rows = min(len(self._rows), max_rows)
        for at, column in enumerate(self._columns, 1):
            letter, cells = get_column_letter(at), [row.get(column) for row in self._rows]
            shown = self.labels if column == CORRECT_LABEL else [c for c in cells if not isinstance(c, float)]
            longest = max(len(as_text(each)) for each in (column, *shown))
            sheet.column_dimensions[letter].width = min(longest + _BUTTON, MAX_WIDTH)
            sheet.column_dimensions[letter].hidden = column == REVIEW_SAMPLE
            if column == CORRECT_LABEL and self.labels:
                sheet.data_validations.append(self._dropdown(f"{letter}2:{letter}{rows + 1}"))
        sheet.auto_filter.ref = f"A1:{get_column_letter(len(self._columns))}{rows + 1}"

    def styled(self, sheet: Any, value: Any, column: str, *, header: bool) -> Cell:
        cell = value if isinstance(value, Cell) else WriteOnlyCell(sheet, value)
        cell.alignment = _WRAPPED if isinstance(cell.value, str | None) else _LEFT
        if header:
            cell.font = _BOLD
        elif column == CORRECT_LABEL:
            cell.fill, cell.number_format = (
                _TO_FILL,
                "@",
            )  # Or a spreadsheet makes 7 of 007, and a date of 1-2.
        elif column.endswith("confidence") and isinstance(value, float):
            cell.number_format = "0.00"
        elif isinstance(value, bool):
            cell.number_format = '"TRUE";"TRUE";"FALSE"'  # LibreOffice would show 1 and 0.
        return cell

    def labels_sheet(self, book: Any) -> Any:
        """Hidden, so that the workbook still has one table to read."""
        sheet = book.create_sheet(_LABELS)
        sheet.sheet_state = "hidden"
        return sheet

    def _dropdown(self, cells: str) -> DataValidation:
        return DataValidation(
            sqref=cells,
            type="list",
            formula1=f"{_LABELS}!$A$1:$A${len(self.labels)}",
            allow_blank=True,
            showErrorMessage=not any(each.endswith(PREDICTED_LABELS) for each in self._columns),
            errorStyle="warning",
            errorTitle="A new label?",
            error="This is not in the list. Keep it only if it is meant to be a new label.",
        )
