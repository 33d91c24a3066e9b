"""Writes Parquet. A column keeps its type where it has one, and is text where its values are mixed."""

from collections.abc import Iterable, Iterator
from typing import IO, Any

from ucpof.errors import InputError
from ucpof.system.extras import import_extra
from ucpof.tables.options import Notify
from ucpof.tables.schema import Schema, Values, as_text, as_utf8

MAX_GROUP_ROWS = 4096
MAX_GROUP_CHARACTERS = 2**24

_TYPES = (
    ({"bool"}, "bool"),
    ({"int", "long"}, "int64"),
    ({"int", "float"}, "float64"),
    ({"datetime"}, "timestamp[us]"),
    ({"date"}, "date32"),
    ({"time"}, "time64[us]"),
    ({"bytes"}, "binary"),
)


def arrow_type(kinds: set[str]) -> Any:
    name = next((name for allowed, name in _TYPES if kinds and kinds <= allowed), "string")
    return import_extra("pyarrow", "parquet").type_for_alias(name)


def write_parquet(file: IO[bytes], schema: Schema, rows: Iterable[Values], notify: Notify) -> None:
    arrow = import_extra("pyarrow", "parquet")
    types = {c: schema.arrow_types.get(c) or arrow_type(kinds) for c, kinds in schema.kinds.items()}
    fields = arrow.schema([(_valid(column), kind) for column, kind in types.items()])
    with import_extra("pyarrow.parquet", "parquet").ParquetWriter(file, fields) as writer:
        for group in _groups(rows):
            arrays = [arrow_array([row.get(c) for row in group], kind, c) for c, kind in types.items()]
            writer.write_batch(arrow.record_batch(arrays, schema=fields))


def _groups(rows: Iterable[Values]) -> Iterator[list[Values]]:
    group: list[Values] = []
    size = 0
    for values in rows:
        group.append(values)
        # A nested value takes about a hundred bytes an entry.
        size += sum(
            len(value) * (100 if isinstance(value, dict | list) else 1)
            for value in values.values()
            if isinstance(value, str | bytes | dict | list)
        )
        if len(group) == MAX_GROUP_ROWS or size > MAX_GROUP_CHARACTERS:
            yield group
            group, size = [], 0
    if group:
        yield group


def arrow_array(values: list[Any], kind: Any, column: str) -> Any:
    arrow = import_extra("pyarrow", "parquet")
    try:
        if kind == arrow.string() or (arrow.types.is_timestamp(kind) and kind.unit == "ns"):
            texts = [None if value is None else _valid(as_text(value)) for value in values]
            return arrow.array(texts, arrow.string()).cast(kind)
        return arrow.array(values, kind)
    except (arrow.ArrowException, ValueError, TypeError) as error:
        raise InputError(f"The column {column!r} cannot be written as Parquet ({error}).") from None


def _valid(text: str) -> str:
    return text if text.isascii() else as_utf8(text).decode()
