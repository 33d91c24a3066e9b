"""A text that is longer than a workbook's cell. The cell has its start, and a hidden sheet has the rest."""

import hashlib
import re
from collections.abc import Mapping

SHEET = "Long cells"
MAX_CELL_CHARACTERS = 32_767  # Excel counts UTF-16 units, so an emoji is two.

_PIECE = MAX_CELL_CHARACTERS // 2
_MARK = re.compile(r" #([0-9a-f]{16}) \[cut\]\s*$")


def fits(text: str) -> bool:
    return len(text) <= _PIECE or len(text.encode("utf-16-le")) <= 2 * MAX_CELL_CHARACTERS


def cut(text: str) -> tuple[str, list[str]]:
    """What stays in the cell, and the hidden sheet's row: a key, and the rest in pieces."""
    key = hashlib.sha256(text.encode()).hexdigest()[:16]
    mark = f" #{key} [cut]"
    start = text.encode("utf-16-le")[: 2 * (MAX_CELL_CHARACTERS - len(mark))].decode("utf-16-le", "ignore")
    # A spreadsheet may trim a cell, or take it for a number. Between bars a piece is safe.
    return start + mark, [
        f"|{key}|",
        *(f"|{text[at : at + _PIECE]}|" for at in range(len(start), len(text), _PIECE)),
    ]


def rest_of(row: list[str]) -> tuple[str, str]:
    """The key and the text in a row of the hidden sheet."""
    key, *pieces = (cell[1:-1] for cell in row)
    return key, "".join(pieces)


def mended(cell: str, rests: Mapping[str, str]) -> str:
    mark = _MARK.search(cell) if "[cut]" in cell[-20:] else None
    return cell[: mark.start()] + rests[mark[1]] if mark and mark[1] in rests else cell


def is_cut(value: object) -> bool:
    """Whether the rest was lost, as when the workbook is saved as CSV. An older mark has no key."""
    if not isinstance(value, str) or not (end := value[-60:].rstrip()).endswith(" [cut]"):
        return False
    return bool(_MARK.search(end)) or len(value) > _PIECE // 4
