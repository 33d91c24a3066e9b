"""A classifier as a step of a user's own Ray Data pipeline."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from ucpof.data.texts import Item
from ucpof.errors import InputError
from ucpof.inference.pipeline import Pipeline
from ucpof.jobs.answering import answer_items
from ucpof.jobs.answers import AnswerFields, arrow_types, check_free, failed, job_columns
from ucpof.jobs.input_scan import item_key
from ucpof.system import blocking
from ucpof.system.addresses import name_servers, named_servers
from ucpof.system.extras import import_extra
from ucpof.tables import Row
from ucpof.tables.by_task import InputColumns, read_item
from ucpof.tables.formats.parquet import arrow_array
from ucpof.tables.table import listing
from ucpof.training.fitted import Fitted
from ucpof.training.saving import read_folder

_LOCATION = "The row"


def ray_classifier(
    path: str | os.PathLike[str],
    *,
    text_column: str | Sequence[str] = "text",
    choices_column: str | Sequence[str] = "choices",
    prefix: str = "",
    overrides: Mapping[str, Any] | None = None,
) -> type:
    """A class for `Dataset.map_batches`, which adds the answer's columns to each row.

    The folder is read here and travels with the class. Each worker loads the models once.
    """
    columns = InputColumns(_as_tuple(text_column), _as_tuple(choices_column))
    return batch_classifier(read_folder(path).with_overrides(overrides or {}), columns, prefix)


def batch_classifier(fitted: Fitted, columns: InputColumns, prefix: str) -> type:
    read = InputColumns(columns.texts) if fitted.task.shares_labels else columns
    servers = named_servers()

    class RayClassifier(_BatchClassifier):
        def __init__(self) -> None:
            name_servers(*servers)
            super().__init__(fitted, read, prefix)

    return RayClassifier


def _as_tuple(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


@dataclass(eq=False, repr=False)
class _BatchClassifier:
    fitted: Fitted
    columns: InputColumns
    answer_prefix: str

    _pipeline: Pipeline | None = None

    def __call__(self, batch: Any) -> Any:
        blocks = import_extra("ray.data.block", "ray").BlockAccessor
        table = blocks.for_block(blocks.batch_to_block(batch)).to_arrow()
        wanted = list(dict.fromkeys(self.columns.texts + self.columns.choices))
        if missing := [column for column in wanted if column not in table.column_names]:
            option = "text_column" if missing[0] in self.columns.texts else "choices_column"
            raise InputError(
                f"The dataset has no column {listing(missing)}. Set {option} to one of "
                f"{listing(table.column_names)}."
            )
        check_free(table.column_names, job_columns(self.fitted), self.answer_prefix, "The dataset", "prefix")
        answers = self._answers(table.select(wanted).to_pylist())
        for column, kind in arrow_types(self.fitted).items():
            values = arrow_array([answer.get(column) for answer in answers], kind, column)
            table = table.append_column(self.answer_prefix + column, values)
        return table

    def _answers(self, rows: list[dict[str, Any]]) -> list[AnswerFields]:
        self._pipeline = self._pipeline or blocking.wait(self.fitted.ready())
        entries = [self._item_or_error(values) for values in rows]
        items = {item_key(entry): entry for entry in entries if isinstance(entry, Item)}
        found = dict(chain.from_iterable(answer_items(self._pipeline, items.items())))
        return [found[item_key(entry)] if isinstance(entry, Item) else entry for entry in entries]

    def _item_or_error(self, values: dict[str, Any]) -> Item | AnswerFields:
        try:
            return read_item(self.fitted.task, Row(values, _LOCATION), self.columns)
        except InputError as error:
            return failed(str(error).removeprefix(_LOCATION).lstrip(":, "))
