"""Fitting from start to end: the task's recipe measures, and the policy follows from its traces."""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any, Protocol

from ucpof.backends import OpenBackend, open_backend
from ucpof.config import Config
from ucpof.data.texts import LabelledRow, text_hash
from ucpof.errors import InputError
from ucpof.features.embedding import Embedding
from ucpof.fitting.abstention import fit_abstention
from ucpof.fitting.dataset import Dataset
from ucpof.fitting.measured import Measured
from ucpof.fitting.multiple_choice import MultipleChoiceRecipe
from ucpof.fitting.policy import MIN_TRACES, fit_policy, tune_alpha
from ucpof.fitting.single_label import SingleLabelRecipe
from ucpof.fitting.summary import summarise
from ucpof.inference.models import LanguageModel, pin_embedder
from ucpof.inference.pipeline import Pipeline
from ucpof.scoring.policy import ABSTAIN_ALWAYS
from ucpof.state.fitted import Fitted, Speeds
from ucpof.system.progress import Progress, quiet
from ucpof.tasks import MULTIPLE_CHOICE, SINGLE_LABEL, Task

logger = logging.getLogger(__name__)


class Recipe(Protocol):
    """Making one checks the dataset and the settings, so that no model is opened for bad input."""

    needs_embedder: bool

    async def measure(
        self, embedding: Embedding | None, model: LanguageModel | None, config: Config, progress: Progress
    ) -> Measured:
        """All the steps that need a model. `config` has the models' versions pinned."""


_RECIPES: dict[Task, Callable[[Dataset, Config], Recipe]] = {
    SINGLE_LABEL: SingleLabelRecipe,
    MULTIPLE_CHOICE: MultipleChoiceRecipe,
}


async def fit(
    dataset: Dataset, config: Config, progress: Progress = quiet, open_backend: OpenBackend = open_backend
) -> Fitted:
    async with aclosing(await fit_pipeline(dataset, config, progress, open_backend)) as pipeline:
        return pipeline.fitted


async def fit_pipeline(
    dataset: Dataset, config: Config, progress: Progress = quiet, open_backend: OpenBackend = open_backend
) -> Pipeline:
    """Leaves the models open, for the caller to use and to close."""
    recipe = await asyncio.to_thread(_RECIPES[dataset.task], dataset, config)
    embedding = await Embedding.open(config.embedder) if recipe.needs_embedder else None
    model = None if config.fast_lane.takes_all else await LanguageModel.open(config, open_backend)
    try:
        config = pin_embedder(model.pinned(config) if model else config, embedding)
        measured = await recipe.measure(embedding, model, config, progress)
        speeds = Speeds(
            embedding.seconds / embedding.texts if embedding else 0.0,
            measured.tracer.seconds_a_token if measured.tracer else 0.0,
        )
        fitted = await asyncio.to_thread(_decide, replace(measured.unfitted(config), speeds=speeds), dataset)
        counts = len(fitted.labels), len(fitted.examples), len(fitted.trace_set.traces)
        logger.info("Fitted %d labels on %d examples, with %d traces.", *counts)
        return await Pipeline.of(fitted, embedding, model, open_backend)
    except BaseException:
        if model:
            await model.backend.aclose()
        raise


def _decide(fitted: Fitted, dataset: Dataset) -> Fitted:
    """All the steps that need only the traces. A rule that they cannot support must not cost the fit."""
    trace_set, config, policy = fitted.trace_set, fitted.config, fitted.policy
    if trace_set.traces:
        trace_set = tune_alpha(trace_set, config)
        policy = fit_policy(trace_set.table, config)
    try:
        abstention, lacking = fit_abstention(trace_set, policy, config, dataset.history), []
    except InputError as error:
        abstention = ABSTAIN_ALWAYS
        lacking = [f"{error} Until `ucpof tune` sets a rule, every answer abstains."]
    fitted = replace(
        fitted,
        policy=replace(policy, abstention=abstention),
        scorer=trace_set.scorer,
        trace_set=trace_set,
        declared=trace_set.scorer.labels[: len(dataset.declared)],
        history=replace(dataset.history, used_for_fitting=tuple(sorted(set(trace_set.hashes))), removed=()),
    )
    return replace(fitted, summary=summarise(fitted, lacking))


async def refit(
    before: Fitted,
    overrides: Mapping[str, Any],
    validation: Sequence[LabelledRow] | None,
    progress: Progress,
    open_backend: OpenBackend,
) -> Fitted:
    before.task.check_supports("refitted")
    labels = before.scorer.labels
    examples = [LabelledRow(example.text, labels[example.label], "examples") for example in before.examples]
    config = before.config
    left_out = before.trace_set.left_out if validation is None else 0
    if validation is None:
        validation = _earlier_rows(before)
        # The folder is their only copy, so none may fall to the cap.
        most = max(len(validation), config.fitting.validation_traces)
        config = config.updated({"fitting.validation_traces": most})
    config = _changed(config, overrides)
    dataset = Dataset(examples, validation, before.labels, history=before.lasting_history, left_out=left_out)
    fitted = await fit(dataset, config, progress, open_backend)
    return replace(
        fitted, declared=before.declared, text_columns=before.text_columns, label_column=before.label_column
    )


def _earlier_rows(before: Fitted) -> list[LabelledRow]:
    """The validation rows, unless so many have become examples that the examples measure better."""
    trace_set, known = before.trace_set, {text_hash(example.text) for example in before.examples}
    traces = () if trace_set.source == "examples" else trace_set.traces
    rows = (LabelledRow(trace.text, trace_set.scorer.labels[trace.label], "traces") for trace in traces)
    kept = [row for row in rows if row.label in before.scorer.labels and text_hash(row.text) not in known]
    return [] if len(kept) < MIN_TRACES <= len(before.examples) else kept


def _changed(config: Config, overrides: Mapping[str, Any]) -> Config:
    """Another model has other revisions and its own prefix, and is not in the old one's folder."""
    changed = config.updated(overrides)
    for table in ("model", "embedder"):
        if getattr(changed, table).name != getattr(config, table).name:
            config = config.updated({f"{table}.revision": None, f"{table}.path": None})
    if changed.embedder.name != config.embedder.name:
        config = config.updated({"embedder.prefix": "auto"})
    return config.updated(overrides)
