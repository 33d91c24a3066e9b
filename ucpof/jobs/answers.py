"""The columns that a job adds to a row."""

from collections.abc import Generator, Iterable
from typing import Any, TypeVar

from ucpof.data.prediction import Prediction
from ucpof.errors import InputError
from ucpof.system.extras import import_extra
from ucpof.tables.by_task import answer_columns
from ucpof.tables.formats.parquet import arrow_type
from ucpof.tables.names import GROUP_COLUMNS, PREDICTED_LABEL, PREDICTED_LABELS, name_key
from ucpof.tables.schema import Schema
from ucpof.tables.table import listing
from ucpof.training.fitted import Fitted

# The values of the `job_columns` as plain JSON. One that is left out is empty.
AnswerFields = dict[str, Any]

Key = TypeVar("Key")

# Answers in the groups and the order in which they become ready.
Batches = Generator[list[tuple[Key, AnswerFields]], None, None]


def job_columns(fitted: Fitted) -> tuple[str, ...]:
    return answer_columns(fitted.task) + GROUP_COLUMNS * bool(fitted.model.groups)


def answered(prediction: Prediction) -> AnswerFields:
    fields = prediction.to_dict()
    names = {"label": PREDICTED_LABEL, "labels": PREDICTED_LABELS}
    return {names.get(name, name): value for name, value in fields.items()}


def failed(cause: str) -> AnswerFields:
    return {"error": cause}


def located(answer: AnswerFields, location: str) -> AnswerFields:
    """A repeated text has one answer, and each of its error rows names its own location."""
    return failed(f"{location}: {answer['error']}") if "error" in answer else answer


def check_free(columns: Iterable[str], answers: Iterable[str], prefix: str, name: str, option: str) -> None:
    """Letter case is ignored, as it is by spreadsheets and databases."""
    added = {name_key(prefix + column) for column in answers}
    if taken := [column for column in columns if name_key(column) in added]:
        raise InputError(
            f"{name} already has {listing(taken)}, and the answers would overwrite that. "
            f"Give their columns other names, with a {option} such as 'new_{prefix}'."
        )


def arrow_types(fitted: Fitted) -> dict[str, Any]:
    """Fixed beforehand, so that they are the same in a part that has only errors or no neighbors.

    What has no fixed shape is JSON text: a question's probabilities, and neighbors with several labels.
    """
    arrow = import_extra("pyarrow", "parquet")
    labels, schema = fitted.model.scorer.labels, Schema.of(())
    for label in labels or [""]:
        schema.see({"label": label})
    kind, text, number = arrow_type(schema.kinds["label"]), arrow.string(), arrow.float64()
    # Labels of several types share a column only as text, and the neighbors are then JSON text too.
    mixed = kind == text and schema.kinds["label"] != {"str"}
    neighbor = arrow.struct({"text": text, "label": kind, "similarity": number})
    # Beside numbers, `NO_LABEL` makes a column one of text.
    answer = kind if fitted.task.has_one_answer and not fitted.model.head.answers_no_label else text
    types = {
        **dict.fromkeys(("reflected", "abstained", "truncated", "calibrated"), arrow.bool_()),
        **dict.fromkeys(("confidence", "uncertainty", "group_confidence"), number),
        **{"neighbors": text if mixed else arrow.list_(neighbor), "tokens": arrow.int64(), "error": text},
        **dict.fromkeys(("predicted_label", "first_label"), answer),
        **dict.fromkeys(("abstention_reason", "group"), text),
        PREDICTED_LABELS: kind if mixed else arrow.list_(kind),
        "probabilities": arrow.struct(dict.fromkeys(map(str, fitted.model.classes), number))
        if labels
        else text,
    }
    if not fitted.task.has_one_answer:
        types["neighbors"] = text
    return {column: types[column] for column in job_columns(fitted)}
