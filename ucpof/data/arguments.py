"""Checks what the classifier's methods are given."""

from collections.abc import AsyncIterable, AsyncIterator, Iterable, Sequence
from typing import Any, TypeVar

from ucpof.data.choices import Choices, check_choices, check_questions
from ucpof.data.texts import LabelledRow, check_collection, check_labelled, check_text
from ucpof.errors import InputError
from ucpof.system.concurrency import each

Found = TypeVar("Found")

# A text, and its choices if it is a multiple-choice question.
Item = tuple[str, Choices]

_END = object()


def check_item(text: object, choices: Any, index: str, multiple_choice: bool) -> Item:
    """`index` is like `[3]`, or empty for a lone text."""
    if multiple_choice and choices is None:
        raise InputError(f"This is a multiple-choice classifier, and choices{index} is missing.")
    if choices is not None and not multiple_choice:
        raise InputError("This classifier has its own labels. For multiple choice, fit one with choices.")
    text = check_text(text, f"texts{index}" if index else "text")
    return text, check_choices(choices, f"choices{index}") if multiple_choice else ()


async def check_items(
    texts: Iterable[Any] | AsyncIterable[Any], choices: Iterable[Any] | None, multiple_choice: bool
) -> AsyncIterator[Item]:
    """Pairs them by position, as they are read."""
    lists, row = iter(() if choices is None else check_collection(choices, "choices")), 0
    async for text in each(texts if isinstance(texts, AsyncIterable) else check_collection(texts, "texts")):
        yield check_item(text, next(lists, None), f"[{row}]", multiple_choice)
        row += 1
    if next(lists, _END) is not _END:
        raise InputError(f"There are {row} texts, and more lists of choices than that.")


def check_validation(
    validation: Sequence[Iterable[Any]] | None, *, multiple_choice: bool = False
) -> list[LabelledRow]:
    if validation is None:
        return []
    if not isinstance(validation, tuple | list) or len(validation) != 2 + multiple_choice:
        shape = "three lists: (texts, labels, choices)" if multiple_choice else "a pair: (texts, labels)"
        raise InputError(f"validation must be {shape}.")
    if multiple_choice:
        return check_questions(validation[0], validation[1], validation[2], "validation ")
    return check_labelled(validation[0], validation[1], "validation ")


def require_audit(found: Found | None, method: str) -> Found:
    if found is None:
        raise InputError(
            f"This classifier has no {method} audit, or has changed since. "
            f"Run `ucpof audit --method {method}` on its folder, and load it again."
        )
    return found
