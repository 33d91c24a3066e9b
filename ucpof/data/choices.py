"""What counts as one question's choices, and as its answer."""

from collections.abc import Iterable, Sequence
from itertools import islice
from string import ascii_lowercase
from typing import Any

from ucpof.data.labels import Label, check_label, label_key
from ucpof.data.text_form import TextForm
from ucpof.data.texts import LabelledRow, check_collection, check_labelled, normalize
from ucpof.errors import InputError

MAX_CHOICES = 1000

Choices = tuple[Label, ...]


def check_choices(values: Iterable[Any], location: str) -> Choices:
    """The choices as given, a repeated one only once."""
    distinct: dict[str, Label] = {}
    for count, value in enumerate(check_collection(values, location), 1):
        choice = check_label(value, f"{location}, choice {count}")
        if count > MAX_CHOICES:
            raise InputError(f"{location}: there are more choices than the limit of {MAX_CHOICES:,}.")
        if not (name := normalize(str(choice))):
            raise InputError(f"{location}: choice {count} is empty.")
        distinct.setdefault(name, choice)
    choices = tuple(distinct.values())
    if len(set(choices)) < len(choices):
        raise InputError(
            f"{location}: two choices are equal as numbers, as 1 and 1.0 are. Give them as text."
        )
    if len(choices) < 2:
        raise InputError(
            f"{location}: a question needs at least two different choices, and has {len(choices)}."
        )
    return choices


def with_answers(rows: Sequence[LabelledRow]) -> list[LabelledRow]:
    """Each label becomes the choice that it means, and the choices are checked.

    All answers are read one way, because a letter may also be some choice's text. A position could count
    from 0 or from 1, so it is never taken.
    """
    checked = [check_choices(row.choices, row.location) for row in rows]
    readings = [[read(row) for row in rows] for read in (_by_text, _by_letter, _by_loose_text)]
    best = min(readings, key=lambda names: names.count(None))
    if None in best:
        row = rows[best.index(None)]
        raise InputError(
            f"{row.location}: the answer {row.label!r} is not one of the choices. Give every row its "
            "choice's own text, or every row a letter counted from A."
        )
    return [
        LabelledRow(
            row.text, next(each for each in choices if normalize(str(each)) == name), row.location, choices
        )
        for row, choices, name in zip(rows, checked, best, strict=True)
    ]


def _by_text(row: LabelledRow) -> str | None:
    name = normalize(str(row.label))
    return name if name in (normalize(str(choice)) for choice in row.choices) else None


def _by_letter(row: LabelledRow) -> str | None:
    choice = dict(zip(ascii_lowercase, row.choices, strict=False)).get(label_key(str(row.label)))
    return None if choice is None else normalize(str(choice))


def _by_loose_text(row: LabelledRow) -> str | None:
    names = {
        normalize(str(choice)) for choice in row.choices if label_key(choice) == label_key(str(row.label))
    }
    return _by_text(row) or (names.pop() if len(names) == 1 else None)


def check_questions(
    texts: Iterable[Any],
    answers: Iterable[Any],
    choices: Iterable[Any],
    prefix: str = "",
    form: TextForm | None = None,
) -> list[LabelledRow]:
    rows, lists = (
        check_labelled(texts, answers, prefix, form),
        list(check_collection(choices, f"{prefix}choices")),
    )
    if len(rows) != len(lists):
        raise InputError(f"There are {len(rows)} {prefix}texts and {len(lists)} lists of choices.")
    locations = [f"{prefix}choices[{at}]" for at in range(len(rows))]
    listed = (tuple(islice(each, MAX_CHOICES + 1)) for each in map(check_collection, lists, locations))
    pairs = zip(rows, locations, listed, strict=True)
    return with_answers([row._replace(location=location, choices=each) for row, location, each in pairs])
