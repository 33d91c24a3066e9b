"""Picks the rows of a classified table that a person should look at."""

import heapq
import json
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ucpof.data.labels import MAX_LABELS, Label, as_label, label_key, target_key
from ucpof.errors import InputError
from ucpof.labelling.sheet import Sheet, check_no_sheet, sheet_cells
from ucpof.tables import Row, Table, TableOptions, answer_prefix, find_text_columns, row_text
from ucpof.tables.detect.columns import describe
from ucpof.tables.labels.label_cells import split_cells
from ucpof.tables.labels.random_slice import RANDOM, Draw
from ucpof.tables.names import (
    CHOICES_NAMES,
    PREDICTED_LABEL,
    PREDICTED_LABELS,
    added_by_job,
    as_flag,
    name_key,
    retyped_answers,
)
from ucpof.tables.options import Notify, ignore
from ucpof.tables.schema import as_text
from ucpof.tables.table import is_blank

if TYPE_CHECKING:
    from ucpof.training.fitted import Fitted


def review_sheet(
    table: Table,
    options: TableOptions,
    limit: int,
    random_share: float,
    seed: int,
    notify: Notify,
    fitted: "Fitted | None" = None,
) -> Sheet:
    """At most `limit` rows: the most doubtful texts, and then a random slice of all rows.

    The slice is drawn without regard to confidence, so its error rate estimates the whole table's.
    """
    table.rename(retyped_answers(table.columns))
    prefix = answer_prefix(table.columns)
    if prefix is None or f"{prefix}confidence" not in table.columns:
        raise InputError(
            f"{table.name} lacks {PREDICTED_LABEL} or confidence. Give a file of a classifier's answers."
        )
    check_no_sheet(table.name, table.columns)
    taken = {each.row_id for each in fitted.data.other_texts.sampled} if fitted else ()
    draw = Draw[tuple[Row, str]](limit, random_share, seed, taken)
    doubtful = list[tuple[tuple[bool, float], int, Row, str]]()
    texts, listed, answered, position = _text_columns(table, options), set[str](), set[str](), -1
    for position, row in enumerate(table):
        if (confidence := _confidence(row, prefix)) is None:
            continue
        text = _text(row, texts, position)
        draw.offer((row, text), text)
        doubt = _abstained(row, prefix), 1 - confidence
        if text not in listed:
            listed.add(text)
            heapq.heappush(doubtful, (doubt, -position, row, text))
            if len(doubtful) > limit:
                listed.remove(heapq.heappop(doubtful)[-1])
        if len(answered) <= MAX_LABELS:
            answered.add(as_text(row.values.get(prefix + PREDICTED_LABEL)))
    first = next((table.head[0].get(column) for column in texts if table.head), None)
    notify(describe(table, position + 1, texts, first))

    drawn = draw.rows()
    in_slice = {text for (_, text), _ in drawn}
    ranked = [row for *_, row, text in sorted(doubtful, reverse=True) if text not in in_slice]
    chosen = [(row, "doubtful", "") for row in ranked[: limit - len(drawn)]]
    chosen += [(row, RANDOM, code) for (row, _), code in drawn]
    if not chosen:
        raise InputError(f"{table.name} has no answered rows to review.")
    rankings = [_ranking(row, prefix) for row, *_ in chosen]
    rows = [
        row.values
        | {f"{prefix}confidence": _confidence(row, prefix)}
        | _guesses(row, prefix, ranking, reason, code)
        for (row, reason, code), ranking in zip(chosen, rankings, strict=True)
    ]
    answers = [prefix + name for name in (PREDICTED_LABELS, PREDICTED_LABEL, "confidence", "abstained")]
    flags = [row.get(f"{prefix}calibrated") for row in rows]
    answers += [f"{prefix}calibrated"] * any(not is_blank(flag) and not as_flag(flag) for flag in flags)
    return Sheet(
        _own_columns(table, (row for row, *_ in chosen), prefix),
        [column for column in answers if column in table.columns],
        rows,
        fitted.model.scorer.labels if fitted else _labels(table, rankings, answered - {""}, notify),
    )


def _text_columns(table: Table, options: TableOptions) -> tuple[str, ...]:
    try:
        return find_text_columns(table, options, ignore)
    except InputError:
        if options.text_columns:
            raise
        return ()


def _text(row: Row, columns: Sequence[str], position: int) -> str:
    """What makes two rows the same text. Where the column is not plain, no two are."""
    try:
        return row_text(row, columns)
    except InputError:
        return repr((position, row.values))


def _confidence(row: Row, prefix: str) -> float | None:
    """None for an error row, which has no answer to check."""
    if row.problem:
        raise InputError(f"{row.location}: {row.problem}")
    value = row.values.get(f"{prefix}confidence")
    if is_blank(value):
        return None
    written = str(value).strip().replace(",", ".")  # A spreadsheet may have saved it as 0,93 or 93%.
    try:
        confidence = float(written.removesuffix("%")) / (100 if written.endswith("%") else 1)
    except ValueError:
        confidence = math.nan
    if not 0 <= confidence <= 1:
        raise InputError(
            f"{row.location}: the confidence {str(value)[:40]!r} is not a number between 0 and 1."
        )
    return confidence


def _abstained(row: Row, prefix: str) -> bool:
    if (flag := as_flag(value := row.values.get(f"{prefix}abstained"))) is None:
        raise InputError(
            f"{row.location}: abstained is {str(value).strip()[:40]!r}, and must be true or false."
        )
    return flag


def _ranking(row: Row, prefix: str) -> list[str]:
    """The labels in the row's probabilities, the likeliest first. Empty where those are gone or were cut."""
    value = row.values.get(f"{prefix}probabilities")
    with suppress(ValueError, TypeError, RecursionError):
        probabilities = json.loads(value) if isinstance(value, str) else value
        if isinstance(probabilities, dict):
            return sorted(probabilities, key=lambda label: -float(probabilities[label]))
    return []


def _guesses(row: Row, prefix: str, ranking: Sequence[str], reason: str, code: str) -> dict[str, Any]:
    """Several labels are written as a person would type them, and the runner-up is none of them."""
    best, column = row.values.get(prefix + PREDICTED_LABEL), prefix + PREDICTED_LABELS
    if column not in row.values:
        return sheet_cells(reason, _runner_up(ranking, best), code)
    [labels] = split_cells([row.values[column]], [row.location], ";", (), ignore)
    others = [label for label in ranking if label_key(label) not in target_key(tuple(labels))]
    return {column: as_label(tuple(labels))} | sheet_cells(reason, _runner_up(others, best), code)


def _runner_up(ranking: Sequence[str], best: object) -> Label | None:
    """A number where the best guess is one. The keys of probabilities are always text."""
    label: Label | None = next((each for each in ranking if each not in (str(best), as_text(best))), None)
    if isinstance(label, str) and isinstance(best, int | float):
        with suppress(ValueError):
            label = type(best)(label) if not isinstance(best, bool) else not best
    return label


def _labels(table: Table, rankings: Sequence[list[str]], answered: set[str], notify: Notify) -> list[str]:
    """As far as the table shows them. Questions with their own choices have none in common."""
    sets = {frozenset(ranking) for ranking in rankings if ranking}
    if (
        len(sets) > 1
        or len(answered) > MAX_LABELS
        or any(name_key(c) in CHOICES_NAMES for c in table.columns)
    ):
        return []
    if not sets:
        notify(
            f"{table.name} has no probabilities, so only the {len(answered):,} labels that were answered "
            "are known. For all of them, name the classifier (--classifier)."
        )
    return list(sets.pop() if sets else answered)


def _own_columns(table: Table, rows: Iterable[Row], prefix: str) -> list[str]:
    added = set(added_by_job(prefix, table.columns))
    every = dict.fromkeys([*table.columns, *(column for row in rows for column in row.values)])
    return [column for column in every if column not in added]
