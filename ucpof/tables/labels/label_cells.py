"""A cell that holds several labels: a list, a printed list, or labels joined by a character."""

import ast
import json
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from ucpof.data.label_sets import check_label_list
from ucpof.data.labels import Label, fits_no_label, label_key
from ucpof.errors import InputError
from ucpof.tables.names import as_flag
from ucpof.tables.options import Notify
from ucpof.tables.table import excerpt, is_blank

# Hardly any label has one of the first kind in its name. The others need a sign that they part labels.
_PLAIN, _AMBIGUOUS, _RARE = (";", "|", "\n"), (",", "#"), (" ", "/", "+", "&")
_NAMED = {"space": " ", "tab": "\t", "\\t": "\t", "newline": "\n", "\\n": "\n"}
_BRACKETS = re.compile(r"\[(.*)\]|\{(.*)\}|\(((?:\s*['\"]|.*,).*|)\)|set\(()\)", re.DOTALL)
_QUOTED = r"""(?:np\.str_\()?(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)')\)?"""
_ITEM = re.compile(rf"\s*(?:{_QUOTED}|([^,]+))\s*,?", re.DOTALL)
_NESTED = re.compile(r"""\[\s*[\[{(]|\{\s*(['"]).*?\1\s*:""")
_FLAG = "--label-separator"
MAX_CELL_CHARACTERS = 100_000


def split_cells(
    cells: Sequence[Any],
    locations: Sequence[str],
    separator: str | None,
    known: Collection[str],
    notify: Notify,
) -> list[list[Label]]:
    """`known` are the keys of the labels that the classifier has. A cell that is one of those stays whole."""
    lists = [_as_list(cell, location, known) for cell, location in zip(cells, locations, strict=True)]
    joined = {
        str(cell): at
        for cell, at, own in zip(cells[::-1], locations[::-1], lists[::-1], strict=True)
        if own is None
    }
    if separator is None:
        split = {cell: parts for cell in joined if (parts := _known_parts(cell, known))}
        seen = {*known, *(label_key(label) for own in lists for label in own or ())}
        separator = _find_separator(
            {cell: at for cell, at in joined.items() if cell not in split}, seen, notify
        )
    else:
        split, separator = {}, _NAMED.get(separator.lower(), separator)
        if not separator:
            raise InputError(f"{_FLAG} is empty. Give the character between two labels, such as ';'.")
    return [
        check_label_list(split.get(cell) or _parts(cell, separator), location) if own is None else own
        for cell, location, own in zip(cells, locations, lists, strict=True)
    ]


def _as_list(cell: Any, location: str, known: Collection[str]) -> list[Label] | None:
    """None for a text that may have to be split."""
    if isinstance(cell, list | tuple):
        return check_label_list([each for each in cell if not is_blank(each)], location)
    if isinstance(cell, dict) and None not in map(as_flag, cell.values()):  # As spaCy writes them.
        return check_label_list([label for label, flag in cell.items() if as_flag(flag)], location)
    if is_blank(cell):
        return []
    if isinstance(cell, str) and len(cell) > MAX_CELL_CHARACTERS:
        raise InputError(
            f"{location}: the labels have more than {MAX_CELL_CHARACTERS:,} characters. Is this the right "
            "column?"
        )
    if not isinstance(cell, str) or label_key(cell) in known or fits_no_label(cell):
        return check_label_list(str(cell) if isinstance(cell, Decimal) else cell, location)
    if cell.rstrip()[-1] not in ")]}" or not (found := _BRACKETS.fullmatch(cell.strip())):
        return None
    if isinstance(value := _parsed(cell.strip()), list | dict):
        return _as_list(value, location, known)
    inside = found[found.lastindex or 0]
    if re.fullmatch(r"[\d\s.]*|[\sTrueFals]*", inside):  # numpy prints no commas.
        return check_label_list(inside.split(), location)
    if re.search(r"\]\s*\W?\s*\[", inside) and not re.match(r"""\s*['"]""", inside):
        return None  # Labels such as [bug];[ui].
    items = (item[item.lastindex or 0] for item in _ITEM.finditer(inside))
    return check_label_list(
        [re.sub(r"\\(.)", r"\1", each).strip() for each in items if each.strip()], location
    )


def _parsed(cell: str) -> Any:
    """Python would read numpy's ['a' 'b'] as ['ab'], so it gets only what is nested."""
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(cell) if _NESTED.match(cell) else None
    return None


def _parts(cell: str, separator: str | None) -> list[str]:
    return [part.strip() for part in (cell.split(separator) if separator else [cell]) if part.strip()]


def _known_parts(cell: str, known: Collection[str]) -> list[str] | None:
    """People who fill in a sheet use whichever character comes to mind."""
    for parts in (
        *(_parts(cell, each) for each in (*_PLAIN, *_AMBIGUOUS, *_RARE)),
        re.split(r"\s*[;,|]\s*", cell),
    ):
        if known and all(label_key(part) in known for part in parts):
            return parts
    return None


def _find_separator(cells: dict[str, str], seen: Collection[str], notify: Notify) -> str | None:
    """`cells` are the different texts, with where each first stands. `seen` are labels from elsewhere."""
    alone = {*seen, *map(label_key, cells)}

    def having(separator: str) -> list[str]:
        return [cell for cell in reversed(cells) if len(_parts(cell, separator)) > 1]

    def whole(separator: str) -> list[str]:
        """The cells whose parts are all labels in their own right."""
        return [c for c in having(separator) if all(label_key(p) in alone for p in _parts(c, separator))]

    def is_shown(separator: str) -> bool:
        """A name such as `Cards, lost` shares its first part with others, but never its last."""
        rows = [list(map(label_key, _parts(cell, separator))) for cell in having(separator)]
        firsts = {row[0] for row in rows}
        return 2 * sum(any(key in alone or key in firsts for key in row[1:]) for row in rows) >= len(rows) > 0

    found = [each for each in _PLAIN if having(each)] + [each for each in _AMBIGUOUS if is_shown(each)]
    if len(found) == 1:
        notify(
            f"Labels are split at {found[0]!r}. If that is not meant, name another character with {_FLAG}."
        )
        return found[0]
    unsure = [(each, having(each)[0]) for each in found or _AMBIGUOUS if having(each)]
    unsure += [(each, rows[0]) for each in _RARE if not found and (rows := whole(each))]
    if not unsure:
        return None
    separator, cell = unsure[-1] if found else unsure[0]
    typed = next((name for name, each in _NAMED.items() if each == separator), repr(separator))
    raise InputError(
        f"{cells[cell]}: is {excerpt(cell)} one label or several? Pass {_FLAG} {typed} to split at every "
        f"{separator!r}, or name the character that does part the labels, such as ';'."
    )
