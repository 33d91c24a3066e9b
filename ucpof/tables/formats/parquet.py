"""Reads and writes Parquet, a few rows at a time. A column of mixed values is written as text."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from typing import IO, Any

from ucpof.errors import InputError
from ucpof.system.extras import import_extra
from ucpof.tables import limits
from ucpof.tables.nested import value_at
from ucpof.tables.options import Notify
from ucpof.tables.schema import Schema, Values, as_text, as_utf8
from ucpof.tables.source import Source
from ucpof.tables.table import Row, Table, excerpt

BATCH_ROWS = 256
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


def read_parquet(source: Source, stack: ExitStack) -> Table:
    parquet = import_extra("pyarrow.parquet", "parquet")
    with _explained(source.name):
        file = parquet.ParquetFile(stack.enter_context(source.open()), buffer_size=2**18, pre_buffer=False)
        schema = file.schema_arrow
    limits.check_columns(len(schema), source.name)
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    limits.check_unpacked(sum(group.total_byte_size for group in groups), source.size(), source.name)
    for column, times in Counter(schema.names).most_common(1):
        if times > 1:
            raise InputError(f"{source.name} has the column {excerpt(column)} {times} times. Rename them.")
    table = Table(source.name, _rows(file, source.name), schema.names)
    table.arrow_types = {field.name: field.type for field in schema}
    table.class_names = _class_names(schema.metadata or {})
    return table


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    """Hugging Face datasets store a `ClassLabel` column as numbers, and its names in the metadata."""
    features = value_at(metadata.get(b"huggingface", b"").decode(errors="replace"), "info.features")
    found = {}
    for column, feature in features.items() if isinstance(features, dict) else ():
        if isinstance(names := value_at(feature, "names") or value_at(feature, "feature.names"), list):
            found[column] = list(map(str, names))
    return found


def _rows(file: Any, name: str) -> Iterator[Row]:
    columns, numbers = file.schema_arrow.names, count(1)
    with _explained(name):
        for group in range(file.num_row_groups):
            for batch in file.iter_batches(BATCH_ROWS, row_groups=[group], use_threads=False):
                large = batch.nbytes > limits.MAX_ROW_CHARACTERS
                for cells in zip(*map(_values, batch.columns), strict=True):
                    location = f"{name}, row {next(numbers)}"
                    if large and sum(len(c) for c in cells if isinstance(c, str)) > limits.MAX_ROW_CHARACTERS:
                        raise limits.row_too_long(location)
                    yield Row(dict(zip(columns, cells, strict=True)), location)


def _values(column: Any) -> list[Any]:
    """Python's times end at microseconds, so finer ones travel as text."""
    arrow = import_extra("pyarrow", "parquet")
    if arrow.types.is_timestamp(column.type) and column.type.unit == "ns":
        try:
            column = column.cast(arrow.timestamp("us", column.type.tz))
        except arrow.ArrowInvalid:
            column = column.cast(arrow.string())
    return list(column.to_pylist())


@contextmanager
def _explained(name: str) -> Iterator[None]:
    arrow = import_extra("pyarrow", "parquet")
    try:
        yield
    except InputError:
        raise
    except (arrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{name} cannot be read as Parquet ({error}). Copy or export it again.") from None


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
