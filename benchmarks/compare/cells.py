"""A cell is one system on one task. Its results are kept in files, which is how a run resumes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.sets import read, spare_rows
from ucpof.data.counting import counted_right
from ucpof.data.labels import NO_LABEL
from ucpof.data.texts import LabelledRow

ENGLISH = ("banking77", "clinc150", "trec50", "trec6", "ag_news", "r8", "sst5", "casie")
FOREIGN = ("sib200_de", "tnews_zh")
# This one has all of the set's training rows as its examples.
WHOLE = "banking77-all"
# The fixed splits that papers report on, with all their test rows.
TEN_SHOT = ("banking77_10shot", "clinc150_10shot")
# Real traffic, of which most fits no label. With `-traffic`, half of it is labelled and joins the examples.
OPEN = tuple(f"hint3_{bot}{rows}" for rows in ("-traffic", "") for bot in ("curekart", "powerplay11"))
TASKS = (*ENGLISH, *FOREIGN, WHOLE, *TEN_SHOT, *OPEN)


@dataclass(frozen=True)
class Result:
    """One row of the tables, for one task. Where answers were replayed and not served, no `seconds`.

    `answers` are the best guesses, and `no_label` is what stands for fitting none in them and in `truth`.
    """

    truth: list[int]
    answers: list[int]
    confidence: list[float]
    fit_seconds: float
    seconds: float | None
    peak_gb: float | None
    tokens: float = 0
    trigger_rate: float | None = None
    skip_rate: float | None = None
    abstained: list[bool] = field(default_factory=list)
    no_label: int | None = None

    @property
    def guessed_right(self) -> list[bool]:
        return [true == answer for true, answer in zip(self.truth, self.answers, strict=True)]

    @property
    def right(self) -> list[bool]:
        abstained = self.abstained or [False] * len(self.truth)
        return counted_right(self.truth, self.answers, abstained, self.no_label).tolist()


@dataclass(frozen=True)
class Cell:
    data: Path
    runs: Path
    task: str
    system: str
    rows: int
    device: str
    settings: dict[str, Any]
    setfit_steps: int | None

    @property
    def examples(self) -> list[LabelledRow]:
        traffic = read(self._set / "traffic.jsonl") if self.task.endswith("-traffic") else []
        return read(self._set / ("train.jsonl" if self.task == WHOLE else "few.jsonl")) + traffic

    @property
    def tests(self) -> list[LabelledRow]:
        if self.task in TEN_SHOT:
            return read(self._set / "test.jsonl")
        return read(self._set / "sample.jsonl")[: self.rows]

    @property
    def spare(self) -> list[LabelledRow]:
        """Training rows that are not examples, for a baseline's temperature."""
        labels = {row.label for row in self.examples}
        rows = [] if self.task in (WHOLE, *TEN_SHOT, *OPEN) else spare_rows(self._set, 200)
        return [row for row in rows if row.label in labels]

    @property
    def folder(self) -> Path:
        return self.runs / "compare" / self.task

    @property
    def _set(self) -> Path:
        return self.data / self.task.partition("-")[0]

    def result(self, answers: list[str], confidence: list[float], **costs: Any) -> Result:
        truth = [row.label for row in self.tests]
        at = {label: position for position, label in enumerate(sorted({*truth, *answers}))}
        positions = ([at[label] for label in labels] for labels in (truth, answers))
        rounded = [round(float(each), 4) for each in confidence]
        return Result(*positions, rounded, no_label=at.get(NO_LABEL), **costs)
