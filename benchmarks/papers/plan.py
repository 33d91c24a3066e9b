"""One set's share of the benchmark, and the steps that the parts have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.sets import read
from ucpof import Config
from ucpof.data.examples import Example
from ucpof.data.labels import LabelSpec, resolve_labels
from ucpof.llm.backends import OpenBackend
from ucpof.llm.language_model import LanguageModel
from ucpof.llm.layout import first_layout, write_prompts
from ucpof.llm.passes import Passes
from ucpof.llm.prompts import Prompts
from ucpof.model.embedder import Embedder
from ucpof.model.head import Head
from ucpof.model.neighbors import ExampleIndex
from ucpof.model.queries import Case
from ucpof.system.progress import Progress
from ucpof.tasks import SINGLE_LABEL
from ucpof.training.data import TrainingData
from ucpof.training.draft import embed, fit_head


@dataclass(frozen=True)
class Plan:
    data: Path
    rows: int
    seeds: int
    model: dict[str, str]
    progress: Progress
    open_backend: OpenBackend

    def config(self, preset: str, overrides: dict[str, Any] | None = None) -> Config:
        return Config.load(preset, self.model | (overrides or {}))


@dataclass(frozen=True)
class Bench:
    """A set's examples, embedded, beside its test rows."""

    model: LanguageModel
    embedder: Embedder
    labels: tuple[LabelSpec, ...]
    examples: list[Example]
    order: list[int]
    head: Head
    index: ExampleIndex
    cases: dict[int, Case]
    tests: list[Example]

    @classmethod
    async def open(cls, plan: Plan, config: Config) -> "Bench":
        few, tests = read(plan.data / "few.jsonl"), read(plan.data / "sample.jsonl")[: plan.rows]
        labels = resolve_labels([], (row.label for row in few), config.labels.names, {})
        positions = {spec.label: at for at, spec in enumerate(labels)}
        examples, tests = ([Example(row.text, positions[row.label]) for row in rows] for rows in (few, tests))
        model, embedder = (
            await LanguageModel.open(config, plan.open_backend),
            await Embedder.open(config.embedder),
        )
        draft = await embed(
            SINGLE_LABEL, labels, TrainingData(tuple(examples)), embedder, config, plan.progress
        )
        draft = await fit_head(draft, plan.progress)
        index = ExampleIndex(examples, draft.embedded_data.vectors)
        return cls(
            model, embedder, labels, examples, draft.order, draft.final_head, index, draft.cases(index), tests
        )

    async def prompts(self, config: Config, shots: Sequence[int]) -> Prompts:
        backend, examples = self.model.backend, self.examples
        layout, _ = await first_layout(backend, config, self.labels, len(examples))
        return await write_prompts(
            backend, config, layout, self.labels, [examples[at] for at in shots], len(examples)
        )

    async def passes(self, config: Config, shots: Sequence[int]) -> Passes:
        return Passes(self.model, await self.prompts(config, shots), self.labels, end_token=False)
