"""A classifier as a step of a user's own Ray Data pipeline."""

import os
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from ucpof.classifier import Classifier
from ucpof.errors import InputError
from ucpof.jobs.answering import answer_texts, open_classifier
from ucpof.jobs.answers import Answer, arrow_types, check_free, failed
from ucpof.jobs.items import item_of
from ucpof.state.fitted import Fitted
from ucpof.storage.folder import read_folder
from ucpof.tables import Row
from ucpof.tables.extras import import_extra
from ucpof.tables.parquet_writer import arrow_array
from ucpof.tables.table import listing

_PLACE = "The row"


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

    class RayClassifier(_BatchClassifier):
        fitted = read_folder(path).with_overrides(overrides or {})
        columns = _several(text_column)
        choices = _several(choices_column) if fitted.multiple_choice else ()
        answer_prefix = prefix

    return RayClassifier


def _several(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


class _BatchClassifier:
    fitted: Fitted
    columns: tuple[str, ...]
    choices: tuple[str, ...]
    answer_prefix: str
    _classifier: Classifier | None = None

    def __call__(self, batch: Any) -> Any:
        blocks = import_extra("ray.data.block", "ray").BlockAccessor
        table = blocks.for_block(blocks.batch_to_block(batch)).to_arrow()
        wanted = list(dict.fromkeys(self.columns + self.choices))
        if missing := [column for column in wanted if column not in table.column_names]:
            option = "text_column" if missing[0] in self.columns else "choices_column"
            raise InputError(
                f"The dataset has no column {listing(missing)}. Set {option} to one of "
                f"{listing(table.column_names)}."
            )
        check_free(table.column_names, self.answer_prefix, "The dataset", "prefix")
        answers = self._answers(table.select(wanted).to_pylist())
        for column, kind in arrow_types(self.fitted).items():
            values = arrow_array([answer.get(column) for answer in answers], kind, column)
            table = table.append_column(self.answer_prefix + column, values)
        return table

    def _answers(self, rows: list[dict[str, Any]]) -> list[Answer]:
        self._classifier = self._classifier or open_classifier(self.fitted)
        entries = [self._text_or_error(values) for values in rows]
        texts = {entry: entry for entry in entries if isinstance(entry, str)}
        found = dict(chain.from_iterable(answer_texts(self._classifier, texts.items())))
        return [found[entry] if isinstance(entry, str) else entry for entry in entries]

    def _text_or_error(self, values: dict[str, Any]) -> str | Answer:
        try:
            return item_of(Row(values, _PLACE), self.columns, self.choices)
        except InputError as error:
            return failed(str(error).removeprefix(_PLACE).lstrip(":, "))
