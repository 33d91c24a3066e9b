"""The kinds of classification. A classifier has one `Task`, and the other packages ask it what differs."""

from ucpof.errors import InputError
from ucpof.tasks.base import InputColumns, Task
from ucpof.tasks.multi_label import MultiLabel
from ucpof.tasks.multiple_choice import MultipleChoice
from ucpof.tasks.single_label import SingleLabel

SINGLE_LABEL, MULTI_LABEL, MULTIPLE_CHOICE = SingleLabel(), MultiLabel(), MultipleChoice()

# By the names under which they are saved.
TASKS: dict[str, Task] = {task.name: task for task in (SINGLE_LABEL, MULTI_LABEL, MULTIPLE_CHOICE)}


def choose_task(multi_label: bool, has_choices: bool) -> Task:
    if multi_label and has_choices:
        raise InputError("A multiple-choice question has one answer, so it cannot be multi-label.")
    return MULTIPLE_CHOICE if has_choices else MULTI_LABEL if multi_label else SINGLE_LABEL


__all__ = ["MULTIPLE_CHOICE", "MULTI_LABEL", "SINGLE_LABEL", "TASKS", "InputColumns", "Task", "choose_task"]
