"""A fit from start to end."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from ucpof.config import Config
from ucpof.inference.pipeline import Pipeline
from ucpof.model.embedder import Embedder
from ucpof.model.model import pin_embedder
from ucpof.system.bill import Bill
from ucpof.system.progress import Progress, announce, quiet
from ucpof.tasks import Task
from ucpof.training.checked import Checked, check_dataset
from ucpof.training.dataset import Dataset
from ucpof.training.draft import Draft, embed, fit_head
from ucpof.training.fine_tuning import FineTuning, without_fine_tuning
from ucpof.training.fitted import Fitted
from ucpof.training.measuring import Measurements, calibrate, judge
from ucpof.training.reading import learn_to_read
from ucpof.training.self_training import self_train
from ucpof.training.student import teach_student

if TYPE_CHECKING:
    from ucpof.llm.backends import OpenBackend
    from ucpof.llm.fitting import LlmFitting


async def fit(
    dataset: Dataset, config: Config, progress: Progress = quiet, open_backend: "OpenBackend | None" = None
) -> tuple[Fitted, Pipeline]:
    """Leaves the models open, for the caller to use and to close."""
    config = _for_task(config, dataset.task)
    given = await asyncio.to_thread(check_dataset, dataset, config)
    given, config, embedder = await learn_to_read(given, config)
    async with _llm_fitting(dataset, given, config, progress, open_backend) as llm:
        config = pin_embedder(llm.config if llm else config, embedder)
        others = given.data.other_texts
        llm_seconds = await llm.seconds(others.unlabelled, others.asked) if llm else []
        if embedder:
            draft = await _embed_and_teach(given, embedder, config, progress, llm)
            fine_tuning = await FineTuning.plan(draft, embedder)
            announce(fine_tuning.seconds if fine_tuning else 0, llm_seconds)
            if fine_tuning and llm:
                await llm.model.leave_gpu()
            draft = await fine_tuning.run(progress) if fine_tuning else without_fine_tuning(draft, embedder)
            draft, pool = await fit_head(draft, progress), draft.pool
            draft = await self_train(draft, progress, judge(given, embedder, config))
            student = await teach_student(draft, pool, given.reader, embedder, progress)
            measured = await Measurements.of(given, draft, student, embedder, progress)
        else:
            announce(0, llm_seconds)
            measured = await Measurements.without_embedder(given, config, progress)
        with_llm = (
            await llm.fit(measured.order, measured.examples, measured.validation, measured.spare)
            if llm
            else None
        )
        fitted = await asyncio.to_thread(calibrate, measured.fitted(dataset, with_llm), with_llm)
        fitted = fitted.with_model(open_backend=open_backend)
        if llm and not fitted.model.llm:
            await llm.model.backend.aclose()
        return fitted, await fitted.open(embedder=embedder, language_model=llm.model if llm else None)


def _for_task(config: Config, task: Task) -> Config:
    """Only a head that reads texts has a least sure share. Several labels would take a call each to score."""
    if config.fast_lane.model_share == "auto" and not (
        task.shares_labels and config.prior.kind == "embedding"
    ):
        config = config.updated({"fast_lane.model_share": None})
    several = config.model.logprobs == "auto" and not task.has_one_answer
    return config.updated({"model.logprobs": False}) if several else config


async def _embed_and_teach(
    given: Checked, embedder: Embedder, config: Config, progress: Progress, llm: "LlmFitting | None"
) -> Draft:
    if not llm:
        return await embed(given.task, given.labels, given.data, given.reader, embedder, config, progress)
    from ucpof.training.teaching import before_teaching, teach

    given = before_teaching(given, config)
    return await teach(given, await _embed_and_teach(given, embedder, config, progress, None), llm, embedder)


@asynccontextmanager
async def _llm_fitting(
    dataset: Dataset, given: Checked, config: Config, progress: Progress, open_backend: "OpenBackend | None"
) -> AsyncIterator["LlmFitting | None"]:
    """Opens the language model if the settings ask for one, and closes it if the fit fails."""
    if not config.fast_lane.needs_llm:
        yield None
        return
    from ucpof.llm.fitting import LlmFitting
    from ucpof.llm.forecast import announce_calls
    from ucpof.llm.language_model import LanguageModel
    from ucpof.llm.multiple_choice import ChoicesFitting
    from ucpof.training.teaching import most_calls

    if config.model.is_billed and config.model.url:
        texts = [*(row.text for row in dataset.rows), *given.data.other_texts.unlabelled]
        rows = (given.data.examples, given.validation) if given.labels else (texts, dataset.validation.rows)
        announce_calls(config, given.labels, texts, len(rows[0]), len(rows[1]), most_calls(given, config))
    bill = Bill(config.fitting.max_calls, keeps_replies=True)
    model = replace(await LanguageModel.open(config, open_backend, bill), reader=given.reader)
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
    bill.limit, bill.keeps_replies = None, False  # The classifier goes on with this connection.
