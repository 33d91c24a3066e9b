"""The end of a fit: measures the trained head, puts the classifier together, and calibrates it."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from ucpof.config import Config
from ucpof.data.examples import Example
from ucpof.errors import InputError
from ucpof.model.embedder import Embedder
from ucpof.model.head import Head, uniform_head
from ucpof.model.model import FittedEncoder, Model
from ucpof.model.neighbors import ExampleIndex
from ucpof.model.passages import example_size
from ucpof.model.queries import Case, Query, QueryMaker
from ucpof.model.scorer import Rules
from ucpof.scoring.arrays import Bools
from ucpof.scoring.calibration import ABSTAIN_ALWAYS
from ucpof.system.progress import Progress, quiet
from ucpof.training.abstention import fit_abstention
from ucpof.training.checked import Checked
from ucpof.training.dataset import Dataset
from ucpof.training.draft import Draft
from ucpof.training.fitted import Fitted, Speeds
from ucpof.training.self_training import Judge
from ucpof.training.student import Taught
from ucpof.training.student_share import with_student_share
from ucpof.training.summary import describe_trial, mislabelled, summarise
from ucpof.training.trace_set import Source, TraceSet
from ucpof.training.validation import held_out_cases

if TYPE_CHECKING:
    from ucpof.llm.fitting import LlmFit


@dataclass(frozen=True)
class Measurements:
    """A model before any rule is set, with the held-out `examples` and the `validation` rows as it sees them.

    `order` is a seeded shuffle of the examples' positions.
    """

    given: Checked
    unmeasured: Fitted
    validation: Sequence[Case]
    examples: Mapping[int, Case] = field(default_factory=dict)
    order: Sequence[int] = ()
    spare: Sequence[Query] = ()

    @classmethod
    async def of(
        cls, given: Checked, draft: Draft, taught: Taught | None, embedder: Embedder, progress: Progress
    ) -> Self:
        data, head = draft.embedded_data, draft.final_head
        model = _model(given, draft.config, head, await FittedEncoder.of(embedder, draft.fine_tuned, head))
        index = await asyncio.to_thread(ExampleIndex, data.examples, data.vectors)
        examples = await asyncio.to_thread(draft.cases, index)
        if taught:
            model = replace(model, student=taught.student)
            for at, case in examples.items():
                examples[at] = replace(case, query=replace(case.query, student=taught.held_out[at]))
        validation = await held_out_cases(given.validation, QueryMaker.of(model, embedder), index, progress)
        suspects = mislabelled(examples.values(), model) if model.head_reads_texts else []
        fitted = replace(
            Fitted.of(model),
            data=data,
            notes=(*draft.notes, *map(describe_trial, draft.trials), *given.notes, *suspects),
            speeds=Speeds(embedder.seconds / embedder.texts, student=taught.seconds if taught else 0),
            head_temperature=draft.folds.temperature * draft.folds.final_factor,
            head_offset=draft.folds.offset,
        )
        unlabelled = [
            Example(text, -1) for text in data.other_texts.spare if draft.config.fast_lane.needs_llm
        ]
        spare = await held_out_cases(unlabelled, QueryMaker.of(model, embedder), index, progress)
        return cls(given, fitted, validation, examples, draft.example_order, [case.query for case in spare])

    @classmethod
    async def without_embedder(cls, given: Checked, config: Config, progress: Progress) -> Self:
        model = _model(given, config, uniform_head(len(given.labels)), None)
        validation = await held_out_cases(
            given.validation, QueryMaker.of(model, None), ExampleIndex(), progress
        )
        return cls(given, replace(Fitted.of(model), data=given.data, notes=tuple(given.notes)), validation)

    def fitted(self, dataset: Dataset, llm: "LlmFit | None") -> Fitted:
        """With the traces of the validation rows, or else of the examples."""
        fitted, validated = (
            self.unmeasured,
            bool(self.validation if self.given.labels else dataset.validation.rows),
        )
        traces = (
            llm.traces if llm else [case.head_trace() for case in self.validation or self.examples.values()]
        )
        if llm:
            speeds = Speeds(fitted.speeds.text if fitted.speeds else 0.0, llm.seconds)
            fitted = replace(
                fitted.with_model(llm=llm.llm),
                data=replace(fitted.data, shots=llm.shots),
                speeds=speeds,
                notes=(*llm.notes, *fitted.notes),
            )
        source: Source = "validation" if validated else "examples"
        trace_set = TraceSet(
            source, "", "", fitted.model.scorer, tuple(traces), self.given.left_out, self.given.flaw
        )
        return replace(
            fitted,
            trace_set=trace_set,
            declared=trace_set.scorer.labels[: len(dataset.declared)],
            history=dataset.validation.remembered(replace(dataset.history, removed=())),
        ).as_measured()


def judge(given: Checked, embedder: Embedder, config: Config) -> Judge | None:
    async def right(head: Head) -> Bools:
        queries = QueryMaker.of(_model(given, config, head, None), embedder)
        cases = await held_out_cases(given.validation, queries, ExampleIndex(), quiet)
        answers = given.task.kind.decide(np.array([case.query.prior for case in cases])).answers
        return np.asarray(answers == [case.label for case in cases])

    return right if given.validation else None


def _model(given: Checked, config: Config, head: Head, encoder: FittedEncoder | None) -> Model:
    size = example_size(given.data.examples, given.reader)
    return Model(
        reader=given.reader,
        encoder=encoder,
        head=head,
        config=config,
        labels=given.labels,
        task_name=given.task.name,
        example_size=size,
    )


def calibrate(fitted: Fitted, with_llm: "LlmFit | None" = None) -> Fitted:
    """The last step of a fit. A rule that the traces cannot support must not cost the fit."""
    fitted = with_student_share(fitted)
    trace_set, config, rules = fitted.trace_set, fitted.config, fitted.rules
    if with_llm:
        llm, rules = with_llm.calibrated(config, trace_set.source == "examples")
        trace_set = replace(trace_set, scorer=llm.scorer)
        fitted = replace(fitted.with_model(llm=llm), trace_set=trace_set)
        own = [each for each in fitted.data.other_texts.taught if each.model == config.model.name]
        if config.fast_lane.model_share == "auto" and not trace_set.traces and own and not own[0].learnt:
            rules = Rules()  # All that is known of the model speaks against it.
    elif trace_set.traces:
        rules = trace_set.table.rules_for_head()
    try:
        abstention, lacking = fit_abstention(trace_set, rules, config, fitted.seen), []
    except InputError as error:
        abstention, lacking = ABSTAIN_ALWAYS, [f"{error} Until tuning sets a rule, every answer abstains."]
    fitted = fitted.with_rules(rules.abstaining(abstention))
    return replace(fitted, summary=summarise(fitted, lacking))
