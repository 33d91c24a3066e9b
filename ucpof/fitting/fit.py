"""Fitting from start to end: the task's recipe measures, and the policy follows from its traces."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import replace

from ucpof.backends import OpenBackend, open_backend
from ucpof.config import Config
from ucpof.errors import InputError
from ucpof.features.embedding import Embedding
from ucpof.fitting.abstention import ABSTAIN_ALWAYS, fit_abstention
from ucpof.fitting.dataset import Dataset
from ucpof.fitting.multiple_choice import MultipleChoiceRecipe
from ucpof.fitting.policy import fit_policy, tune_alpha
from ucpof.fitting.recipe import Recipe
from ucpof.fitting.single_label import SingleLabelRecipe
from ucpof.fitting.summary import summarise
from ucpof.inference.models import LanguageModel, pin_embedder
from ucpof.inference.pipeline import Pipeline
from ucpof.state.fitted import Fitted
from ucpof.system.progress import Progress, quiet
from ucpof.tasks import MULTIPLE_CHOICE, SINGLE_LABEL, Task

logger = logging.getLogger(__name__)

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
    recipe = _RECIPES[dataset.task](dataset, config)
    embedding = await Embedding.open(config.embedder) if recipe.needs_embedder else None
    model = await LanguageModel.open(config, open_backend)
    try:
        fitted = await recipe.measure(
            embedding, model, model.pinned(pin_embedder(config, embedding)), progress
        )
        fitted, lacking = await asyncio.to_thread(_decide, fitted)
        summary = await asyncio.to_thread(summarise, fitted, [*lacking, *recipe.notes])
        fitted = replace(fitted, summary=summary, declared=fitted.scorer.labels[: len(dataset.declared)])
        counts = len(fitted.labels), len(fitted.examples), len(fitted.trace_set.traces)
        logger.info("Fitted %d labels on %d examples, with %d traces.", *counts)
        return await Pipeline.of(fitted, embedding, model)
    except BaseException:
        await model.backend.aclose()
        raise


def _decide(fitted: Fitted) -> tuple[Fitted, list[str]]:
    """All the steps that need only the traces. A rule that they cannot bear must not cost the fit."""
    trace_set, config, policy = fitted.trace_set, fitted.config, fitted.policy
    if trace_set.traces:
        trace_set = tune_alpha(trace_set, config)
        policy = fit_policy(trace_set.table, config)
    try:
        abstention, notes = fit_abstention(trace_set, policy, config), []
    except InputError as error:
        abstention, notes = (
            ABSTAIN_ALWAYS,
            [f"{error} Until `ucpof tune` sets a rule, every answer abstains."],
        )
    policy = replace(policy, abstention=abstention)
    return replace(fitted, policy=policy, scorer=trace_set.scorer, trace_set=trace_set), notes
