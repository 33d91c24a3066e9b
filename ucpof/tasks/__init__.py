"""The kinds of classification. A classifier has one `Task`, and the other packages ask it what differs."""

from ucpof.tasks.base import InputColumns, Task
from ucpof.tasks.multiple_choice import MultipleChoice
from ucpof.tasks.single_label import SingleLabel

SINGLE_LABEL, MULTIPLE_CHOICE = SingleLabel(), MultipleChoice()

# By the names under which they are saved.
TASKS: dict[str, Task] = {task.name: task for task in (SINGLE_LABEL, MULTIPLE_CHOICE)}

__all__ = ["MULTIPLE_CHOICE", "SINGLE_LABEL", "TASKS", "InputColumns", "Task"]
