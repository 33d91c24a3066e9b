"""Finds the rows in a JSON file that is one object, such as `{"version": 2, "data": [{...}, {...}]}`."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from ucpof.errors import InputError
from ucpof.tables.detect.header import is_prose
from ucpof.tables.names import (
    CHOICES_NAMES,
    METADATA_KEYS,
    ROWS_KEYS,
    STANDARD_TEXT_NAMES,
    TEXT_NAMES,
    name_key,
)
from ucpof.tables.nested import last_key, leaves, value_at
from ucpof.tables.options import TableOptions
from ucpof.tables.table import excerpt, listing


def rows_in(
    document: dict[str, Any], options: TableOptions, name: str, *, is_row: bool
) -> tuple[str, list[Any]] | None:
    """The path and the rows, or None where the object is itself the only row, as `is_row` makes likely."""
    if rows := _by_column(document, options):
        return "", rows
    lists = dict(_lists(document))
    for path, items in lists.items():
        if any(_leads_into_rows(column, path, items) for column in options.text_columns):
            return path, items

    own = _own_texts(document, options)
    wraps = not own or (not options.text_columns and METADATA_KEYS.issuperset(map(name_key, own)))
    found = _row_lists(document, lists, own, options)
    if is_row and (own or len(found) > 1):
        found = [path for path in found if wraps and name_key(last_key(path)) in ROWS_KEYS]
    if wraps and len(found) == 1:
        return found[0], lists[found[0]]
    if found:
        example = _text_path(lists[found[0]][0], found[0])
        raise InputError(
            f"{name}: the rows could be under {listing(found)}. Give the path of their text, as in "
            f"--text-column {excerpt(example)}. If the whole object is one row, pass --format jsonl."
        )
    if own and wraps and not is_row and (nested := _nested(document, TEXT_NAMES)):
        raise InputError(
            f"{name} is one object, with texts in {listing(own + nested, 5)}. Save the rows as an array. "
            "If the whole object is one row, name its text with --text-column."
        )
    return None


def _own_texts(document: dict[str, Any], options: TableOptions) -> list[str]:
    """Where the object would have its text, as a row."""
    if asked := [column for column in options.text_names if isinstance(value_at(document, column), str)]:
        return asked
    wanted = set(map(name_key, options.text_columns)) or TEXT_NAMES
    own = [key for key, value in document.items() if name_key(key) in wanted and isinstance(value, str)]
    return own or [path for path in _nested(document, STANDARD_TEXT_NAMES) if ".0." not in path]


def _row_lists(
    document: dict[str, Any], lists: dict[str, list[Any]], own: list[str], options: TableOptions
) -> list[str]:
    """The paths of the lists whose items have as good a claim to be rows as the object has."""
    choices = {*CHOICES_NAMES, *map(name_key, options.choices_columns)}
    asked = options.text_columns or [column for column in own if name_key(column) in STANDARD_TEXT_NAMES]
    found = [
        path
        for path, items in lists.items()
        if name_key(path) not in choices
        and _has_text(items[0], options.text_columns if name_key(path) in ROWS_KEYS else asked)
    ]
    objects = [path for path in lists if path in document and isinstance(lists[path][0], dict)]
    if own or len(objects) != 1:
        return found
    return objects if objects[0] in found or not (found or any(map(is_prose, document.values()))) else found


def _nested(document: dict[str, Any], names: Collection[str]) -> list[str]:
    """The paths below the object's own keys that end in one of these names."""
    paths = (path for key, value in document.items() for path, _ in leaves(value, key) if path != key)
    return [path for path in paths if name_key(last_key(path)) in names]


def _lists(value: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    """The lists that could be rows, with their paths. Only those of objects may be nested."""
    for key, item in value.items():
        if isinstance(item, dict):
            yield from _lists(item, f"{prefix}{key}.")
        elif isinstance(item, list) and item and (isinstance(item[0], dict) or not prefix):
            yield prefix + key, item


def _leads_into_rows(column: str, path: str, items: list[Any]) -> bool:
    """`data.text` does, and `data.0.text` is a path in a single row."""
    if column == path:
        return isinstance(items[0], str) and len(items) > 1
    rest = column.removeprefix(f"{path}.")
    return rest != column and (isinstance(items[0], list) or not rest.partition(".")[0].isdecimal())


def _has_text(item: Any, asked: Sequence[str]) -> bool:
    if asked:
        keys = set(map(name_key, item)) if isinstance(item, dict) else set()
        return any(name_key(column) in keys or value_at(item, column) is not None for column in asked)
    if isinstance(item, list):
        return any(is_prose(cell) or name_key(cell) in TEXT_NAMES for cell in item)
    return any(name_key(last_key(path)) in TEXT_NAMES or is_prose(value) for path, value in leaves(item, ""))


def _text_path(item: Any, root: str) -> str:
    paths = dict(leaves(item, root))
    return max(paths, key=lambda p: (name_key(last_key(p)) in TEXT_NAMES, is_prose(paths[p])), default=root)


def _by_column(document: dict[str, Any], options: TableOptions) -> list[dict[str, Any]]:
    """The rows of a data frame: a list or an object a column, or pandas' `columns` and `data`."""
    names, data = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(data, list):
        if all(isinstance(cells, list) and len(cells) == len(names) for cells in data):
            return [dict(zip(map(str, names), cells, strict=True)) for cells in data]
        return []
    wanted = {name_key(name) for name in options.text_columns} or {
        *TEXT_NAMES,
        *map(name_key, options.text_names),
    }
    columns = {key: dict(enumerate(v)) if isinstance(v, list) else v for key, v in document.items()}
    texts = [cells for key, cells in columns.items() if name_key(key) in wanted]
    if not texts or not all(isinstance(cells, dict) for cells in columns.values()):
        return []
    rows = texts[0].keys()
    if any(not str(row).isdecimal() or isinstance(texts[0][row], dict) for row in rows):
        return []
    if any(cells.keys() != rows for cells in columns.values()):
        return []
    return [{key: cells[row] for key, cells in columns.items()} for row in rows]
