"""Fitting from start to end: the task's recipe measures, and the policy follows from its traces."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import replace
from typing import Protocol

from ucpof.config import Config
from ucpof.errors import InputError
from ucpof.inference.pipeline import Pipeline
from ucpof.llm.backends import OpenBackend, open_backend
from ucpof.llm.language_model import LanguageModel, pin_embedder
from ucpof.llm.multiple_choice import MultipleChoiceRecipe
from ucpof.llm.policy import ABSTAIN_ALWAYS
from ucpof.llm.policy_fitting import fit_policy, tune_alpha
from ucpof.model.embedder import Embedder
from ucpof.system.progress import Progress, quiet
from ucpof.tasks import MULTI_LABEL, MULTIPLE_CHOICE, SINGLE_LABEL, Task
from ucpof.training.abstention import fit_abstention
from ucpof.training.dataset import Dataset
from ucpof.training.fitted import Fitted, Speeds
from ucpof.training.measured import Measured
from ucpof.training.own_labels import OwnLabelsRecipe
from ucpof.training.summary import summarise

logger = logging.getLogger(__name__)


class Recipe(Protocol):
    """Making one checks the dataset and the settings, so that no model is opened for bad input."""

    needs_embedder: bool

    async def measure(
        self, embedder: Embedder | None, model: LanguageModel | None, config: Config, progress: Progress
    ) -> Measured:
        """All the steps that need a model. `config` has the models' versions pinned."""


_RECIPES: dict[Task, Callable[[Dataset, Config], Recipe]] = {
    SINGLE_LABEL: OwnLabelsRecipe,
    MULTI_LABEL: OwnLabelsRecipe,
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
    embedder = await Embedder.open(config.embedder, text=config.text) if recipe.needs_embedder else None
    model = None if config.fast_lane.takes_all else await LanguageModel.open(config, open_backend)
    try:
        config = pin_embedder(model.pinned(config) if model else config, embedder)
        measured = await recipe.measure(embedder, model, config, progress)
        speeds = Speeds(
            embedder.seconds / embedder.texts if embedder else 0.0,
            measured.tracer.seconds_a_token if measured.tracer else 0.0,
        )
        fitted = await asyncio.to_thread(_decide, replace(measured.unfitted(config), speeds=speeds), dataset)
        counts = len(fitted.labels), len(fitted.examples), len(fitted.trace_set.traces)
        logger.info("Fitted %d labels on %d examples, with %d traces.", *counts)
        return await Pipeline.of(fitted, embedder, model, open_backend)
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
