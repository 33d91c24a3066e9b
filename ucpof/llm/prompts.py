"""The words of both prompts. A saved classifier keeps them, so rewording a default never changes one."""

from collections.abc import Sequence
from dataclasses import dataclass

from ucpof.data.labels import LabelSpec
from ucpof.llm.backends.protocol import Prompt

# A text, cut to the examples' budget, and its label's name.
Shown = tuple[str, str]


@dataclass(frozen=True)
class Layout:
    """The choices that fitting measures."""

    chat: bool
    label_list: bool
    first_answer: bool

    def describe(self) -> str:
        parts = ["chat template" if self.chat else "plain", f"{'' if self.label_list else 'no '}label list"]
        return ", ".join([*parts, f"first answer {'shown' if self.first_answer else 'not shown'}"])


@dataclass(frozen=True)
class Prompts:
    layout: Layout
    task: str
    task_first: bool
    shots: tuple[Shown, ...]
    text_tokens: int
    example_tokens: int
    neighbors: int
    question: str = "Text: {text}\nLabel:"
    first_answer_note: str = (
        'A first answer for the last text was "{name}", but it is uncertain. Similar texts follow.'
    )
    content_free: tuple[str, ...] = ("", " ", "N/A", "[MASK]", "Lorem ipsum")
    # Where there are any, the first pass is calibrated on these in place of the content-free texts.
    probes: tuple[str, ...] = ()
    # A classifier without labels scores these after the content-free texts, to notice another model.
    check_names: tuple[str, ...] = ()
    # The names that a text of several columns is shown with.
    columns: tuple[str, ...] = ()

    def first(self, text: str) -> Prompt:
        """Gold shots, task, text."""
        return self._prompt(self._ask(text))

    def reflection(self, text: str, neighbors: Sequence[Shown], first_answer: str) -> Prompt:
        """The same prefix, then `neighbors` (given nearest first) with the nearest next to the text."""
        parts = [self.first_answer_note.replace("{name}", first_answer)] if self.layout.first_answer else []
        parts += [f"{self._ask(neighbor)} {name}" for neighbor, name in reversed(neighbors)]
        return self._prompt("\n\n".join([*parts, self._ask(text)]))

    def _ask(self, text: str) -> str:
        return self.question.replace("{text}", text)

    def _prompt(self, question: str) -> Prompt:
        history = [(self._ask(text), name) for text, name in self.shots]
        task = self.task + "\n\n" if self.task else ""
        if self.task_first and history:
            history[0], task = (task + history[0][0], history[0][1]), ""
        return Prompt(tuple(history), task, question, self.layout.chat)


def write_task(task: str, labels: Sequence[LabelSpec], label_list: bool) -> str:
    if not label_list:
        return task
    if any(spec.description or "," in spec.name for spec in labels):
        lines = [f"- {spec.name}{': ' * bool(spec.description)}{spec.description}" for spec in labels]
        return "\n".join([f"{task} The labels are:".lstrip(), *lines])
    return f"{task} The labels are: {', '.join(spec.name for spec in labels)}.".lstrip()
