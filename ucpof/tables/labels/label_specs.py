"""Reads a list of labels, with names, descriptions and groups where it has them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ucpof.data.labels import MAX_LABELS, LabelSpec, check_label, label_key
from ucpof.errors import InputError
from ucpof.tables.names import LABEL_NAMES, is_unnamed, name_key, unnamed
from ucpof.tables.options import Notify, TableOptions, ignore
from ucpof.tables.reading import read_table
from ucpof.tables.source import Source, StrPath, open_source
from ucpof.tables.table import Row, Table, excerpt, is_blank, listing

_FIELDS = ("label", "name", "description", "group")
_ALIASES = dict.fromkeys(LABEL_NAMES, "label") | {field: field for field in _FIELDS}
_ALIASES |= {"label name": "name", "definition": "description"}


def read_label_specs(path: StrPath, notify: Notify = ignore) -> list[LabelSpec]:
    """One label a line, a JSON array, a JSON object of label to name, or a table of `_FIELDS`."""
    specs: dict[str, LabelSpec] = {}
    with open_source(path) as source, read_table(source, _header_options(source), ignore) as table:
        for row in _entries(table):
            spec = _spec(row)
            if (key := label_key(spec.label)) in specs:
                raise InputError(f"{row.location}: the label {spec.label!r} is listed twice. List it once.")
            if len(specs) == MAX_LABELS:
                raise InputError(f"{row.location}: there are more labels than the limit of {MAX_LABELS:,}.")
            specs[key] = spec
    if not specs:
        raise InputError(f"{source.name} has no labels.")
    notify(f"Read {len(specs):,} labels of {source.name}: {listing((s.label for s in specs.values()), 10)}.")
    return list(specs.values())


def _header_options(source: Source) -> TableOptions:
    """Labels are too short and too unlike for a header to show by its shape, so only its names count."""
    headless = TableOptions(header=False, label_column="1")
    with read_table(source, headless, ignore) as table:
        rows = [[name_key(cell) for cell in row.values.values() if not is_blank(cell)] for row in table.head]
    for position, cells in enumerate(rows[:20]):
        known = [cell for cell in cells if cell in _ALIASES or cell == "id"]
        if len(known) >= 2 or (position == 0 and cells in (["label"], ["labels"], ["category"], ["name"])):
            return TableOptions(header=True, text_columns=tuple(known))
    return headless


def _entries(table: Table) -> Iterator[Row]:
    """The rows, with their values under the names in `_FIELDS`."""
    fields = _fields(table)
    if _is_mapping(table):
        for label, value in table.head[0].values.items():
            yield from _mapped(label, value, f"{table.name}, key {excerpt(label)}")
        return
    for row in table:
        if not row.problem and "label" not in fields.values():
            raise InputError(
                f"{table.name} needs a column called 'label', and may have 'name', 'description' and "
                f"'group'. Its columns are {listing(table.columns)}."
            )
        values = {field: row.values[column] for column, field in fields.items() if column in row.values}
        yield replace(row, values=values)


def _is_mapping(table: Table) -> bool:
    """One JSON object whose keys are the labels."""
    if len(table.head) != 1 or table.head[0].problem or not table.columns:
        return False
    keys = [name_key(column) for column in table.columns]
    return keys[0] not in (*_FIELDS[:3], "text", name_key(unnamed(0))) and "label" not in keys


def _mapped(label: str, value: Any, location: str) -> Iterator[Row]:
    if isinstance(value, list) and name_key(label) in ("labels", "classes", "categories", "names"):
        yield from (Row({"label": item}, location) for item in value)
    elif isinstance(value, dict):
        fields = {_ALIASES.get(name_key(key), str(key)): words for key, words in value.items()}
        yield Row(fields | {"label": label}, location)
    else:
        yield Row({"label": label, "name": value}, location)


def _fields(table: Table) -> dict[str, str]:
    """Each column's meaning. Without a header they are the `_FIELDS`, in order."""
    columns = table.columns
    if len(columns) == 1:
        return {columns[0]: "label"}
    if len(columns) <= len(_FIELDS) and all(map(is_unnamed, columns)):
        return dict(zip(columns, _FIELDS, strict=False))
    found: dict[str, str] = {}
    for column in sorted(columns, key=lambda column: name_key(column) not in _FIELDS):
        # A JSON array can mix plain labels, which arrive as `text`, with objects.
        if field := _ALIASES.get(name_key(column)):
            found.setdefault(field, column)
    if "label" not in found:
        ids = [column for column in columns if name_key(column) == "id"]
        if ids or "name" in found:
            found["label"] = ids[0] if ids else found.pop("name")
    return {"text": "label"} | {column: field for field, column in found.items()} if "label" in found else {}


def _spec(row: Row) -> LabelSpec:
    if row.problem:
        raise InputError(f"{row.location}: {row.problem}")
    label = check_label(row.values.get("label"), row.location)
    words = []
    for field in _FIELDS[1:]:
        value = row.values.get(field)
        if not isinstance(value, str | int if field == "group" else str) and not is_blank(value):
            raise InputError(f"{row.location}: a label's {field} must be text, not {excerpt(value)}.")
        words.append("" if is_blank(value) else str(value).replace("\0", "").strip())
    name, description, group = words
    return LabelSpec(label.strip() if isinstance(label, str) else label, name, description, group)
