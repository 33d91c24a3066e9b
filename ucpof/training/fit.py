"""A fit from start to end."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from ucpof.config import Config
from ucpof.inference.pipeline import Pipeline
from ucpof.model.model import pin_embedder
from ucpof.system.progress import Progress, announce, quiet
from ucpof.training.checked import Checked, check_dataset
from ucpof.training.dataset import Dataset
from ucpof.training.draft import embed, fit_head
from ucpof.training.fine_tuning import FineTuning
from ucpof.training.fitted import Fitted
from ucpof.training.measuring import Measurements, calibrate, judge
from ucpof.training.reading import learn_to_read
from ucpof.training.self_training import self_train

if TYPE_CHECKING:
    from ucpof.llm.backends import OpenBackend
    from ucpof.llm.fitting import LlmFitting


async def fit(
    dataset: Dataset, config: Config, progress: Progress = quiet, open_backend: "OpenBackend | None" = None
) -> tuple[Fitted, Pipeline]:
    """Leaves the models open, for the caller to use and to close."""
    given = await asyncio.to_thread(check_dataset, dataset, config)
    given, config, embedder = await learn_to_read(given, config)
    async with _llm_fitting(dataset, given, config, progress, open_backend) as llm:
        config = pin_embedder(llm.config if llm else config, embedder)
        llm_seconds = (
            await llm.seconds(given.data.other_texts.unlabelled, len(given.data.other_texts.answered))
            if llm
            else []
        )
        if embedder:
            draft = await embed(
                given.task, given.labels, given.data, given.reader, embedder, config, progress
            )
            fine_tuning = await FineTuning.plan(draft, embedder)
            announce(fine_tuning.seconds if fine_tuning else 0, llm_seconds)
            if fine_tuning and llm:
                await llm.model.leave_gpu()
            draft = await fine_tuning.run(progress) if fine_tuning else draft
            draft = await fit_head(draft, progress)
            draft = await self_train(
                draft, progress, llm.teach if llm else None, judge(given, embedder, config)
            )
            measured = await Measurements.of(given, draft, embedder, progress)
        else:
            announce(0, llm_seconds)
            measured = await Measurements.without_embedder(given, config, progress)
        with_llm = await llm.fit(measured.order, measured.examples, measured.validation) if llm else None
        fitted = await asyncio.to_thread(calibrate, measured.fitted(dataset, with_llm))
        fitted = fitted.with_model(open_backend=open_backend)
        return fitted, await fitted.open(embedder=embedder, language_model=llm.model if llm else None)


@asynccontextmanager
async def _llm_fitting(
    dataset: Dataset, given: Checked, config: Config, progress: Progress, open_backend: "OpenBackend | None"
) -> AsyncIterator["LlmFitting | None"]:
    """Opens the language model if the settings ask for one, and closes it if the fit fails."""
    if not config.fast_lane.needs_llm:
        yield None
        return
    from ucpof.llm.fitting import LlmFitting
    from ucpof.llm.language_model import LanguageModel
    from ucpof.llm.multiple_choice import ChoicesFitting

    model = replace(await LanguageModel.open(config, open_backend), reader=given.reader)
    try:
        inputs = (
            model,
            model.pinned(config),
            given.task,
            given.labels,
            given.data.examples,
            given.validation,
            progress,
        )
        yield (
            LlmFitting(*inputs)
            if given.labels
            else ChoicesFitting(*inputs, dataset.rows, dataset.validation.rows)
        )
    except BaseException:
        await model.backend.aclose()
        raise
