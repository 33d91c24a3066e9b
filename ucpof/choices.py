"""What counts as one question's choices, and as its answer."""

from collections.abc import Iterable
from string import ascii_lowercase
from typing import Any

from ucpof.errors import InputError
from ucpof.labels import Label, check_label, label_key
from ucpof.texts import Given, check_collection, check_labelled, tidy

MAX_CHOICES = 1000

Choices = tuple[Label, ...]


def check_choices(values: Iterable[Any], place: str) -> Choices:
    """The choices as given, a repeated one only once."""
    distinct: dict[str, Label] = {}
    for count, value in enumerate(check_collection(values, place), 1):
        choice = check_label(value, f"{place}, choice {count}")
        if count > MAX_CHOICES:
            raise InputError(f"{place}: there are more choices than the limit of {MAX_CHOICES:,}.")
        if not (name := tidy(str(choice))):
            raise InputError(f"{place}: choice {count} is empty.")
        distinct.setdefault(name, choice)
    choices = tuple(dict.fromkeys(distinct.values()))
    if len(choices) < 2:
        raise InputError(f"{place}: a question needs at least two different choices, and has {len(choices)}.")
    return choices


def check_question(text: str, answer: Label, choices: Iterable[Any], place: str) -> Given:
    """The answer is a choice's text or else its letter. A position could count from 0 or from 1."""
    listed = list(check_collection(choices, place))
    checked, key = check_choices(listed, place), label_key(answer)
    found = [choice for choice in checked if choice == answer]
    found = found or [choice for choice in checked if label_key(choice) == key]
    if not found and key in tuple(ascii_lowercase[: len(listed)]):
        found = [choice for choice in checked if tidy(str(choice)) == tidy(str(listed[ord(key) - ord("a")]))]
    if len(found) != 1:
        raise InputError(
            f"{place}: the answer {answer!r} is not one of the choices. Give the choice's own text, or its "
            "letter counted from A."
        )
    return Given(text, found[0], place, checked)


def check_questions(
    texts: Iterable[Any], answers: Iterable[Any], choices: Iterable[Any], prefix: str = ""
) -> list[Given]:
    rows, lists = check_labelled(texts, answers, prefix), list(check_collection(choices, f"{prefix}choices"))
    if len(rows) != len(lists):
        raise InputError(f"There are {len(rows)} {prefix}texts and {len(lists)} lists of choices.")
    return [
        check_question(row.text, row.label, each, f"{prefix}choices[{at}]")
        for at, (row, each) in enumerate(zip(rows, lists, strict=True))
    ]
