"""Reads Parquet, a few rows at a time."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from typing import Any

from ucpof.errors import InputError
from ucpof.system.extras import import_extra
from ucpof.tables import limits
from ucpof.tables.nested import value_at
from ucpof.tables.source import Source
from ucpof.tables.table import Row, Table, excerpt

BATCH_ROWS = 256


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
