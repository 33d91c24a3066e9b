"""The orchestrator: score, gate, retrieve, reflect, decide."""

import asyncio
import logging
import os
from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Mapping, Sequence
from contextlib import aclosing
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ucpof.audit.distractors import distract
from ucpof.audit.trials import BScoreSampler
from ucpof.config import Config
from ucpof.data.arguments import Item, check_item, check_items, check_validation, require_audit
from ucpof.data.choices import Choices, check_questions
from ucpof.data.labels import Label, LabelSpec
from ucpof.data.measurements import PriorResult, Reflection
from ucpof.data.prediction import Prediction
from ucpof.data.texts import check_collection, check_labelled, check_text
from ucpof.errors import ConfigError, InputError
from ucpof.fitting.tracing import record
from ucpof.inference.cloze import read_choices
from ucpof.inference.pipeline import LazyRuntime, Runtime
from ucpof.state.fitted import Fitted
from ucpof.storage.folder import read_folder, write_folder
from ucpof.storage.traces import Traces
from ucpof.system.concurrency import Admission, deadline, in_order
from ucpof.system.progress import Progress, quiet

logger = logging.getLogger(__name__)


class Classifier:
    """Get one from `fit` or `load`. Its models open at `async with` or on first use."""

    def __init__(self, fitted: Fitted, runtime: Runtime | None = None) -> None:
        self._fitted = fitted
        self._runtime = LazyRuntime(fitted, runtime)
        self._admission = Admission(fitted.config.serving)

    @classmethod
    async def fit(
        cls,
        texts: Iterable[str] = (),
        labels: Iterable[Label] = (),
        *,
        config: Config | None = None,
        label_set: Iterable[Label | LabelSpec] = (),
        choices: Iterable[Iterable[Label]] | None = None,
        validation: Sequence[Iterable[Any]] | None = None,
        progress: Progress | None = None,
    ) -> Self:
        """Fit on examples, or zero-shot on `label_set` alone, which may also add labels that have none.

        With `choices`, a list for each text, it is a multiple-choice classifier and `labels` are the answers.
        `validation` is (texts, labels) or (texts, labels, choices), to measure on in place of the examples.
        `progress` is called with a stage's name, how much of it is done, and how much there is.
        """
        from ucpof.fitting import fit  # Serving has no need of scikit-learn, which is slow to import.

        if not isinstance(config, Config | None):
            raise ConfigError('config must be a Config, such as Config.load("cpu").')
        rows = check_labelled(texts, labels) if choices is None else check_questions(texts, labels, choices)
        held_out = check_validation(validation, multiple_choice=choices is not None)
        declared = list(check_collection(label_set, "label_set"))
        if declared and choices is not None:
            raise InputError("Give either label_set or choices: a multiple-choice row has its own labels.")
        config = config or await asyncio.to_thread(Config.load)
        if choices is None:
            fitted, models = await fit.fit(rows, declared, held_out, config, progress or quiet)
        else:
            fitted, models = await fit.fit_multiple_choice(rows, held_out, config, progress or quiet)
        return cls(fitted, await Runtime.of(fitted, models))

    @classmethod
    def load(cls, path: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None) -> Self:
        """`overrides` may change where the models run, as `{"model.device": "cpu"}` does."""
        return cls(read_folder(path).with_overrides(overrides or {}))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the folder, or replace the classifier that is in it, atomically."""
        write_folder(self._fitted, path)

    @property
    def labels(self) -> tuple[Label, ...]:
        """Empty for a multiple-choice classifier."""
        return () if self._fitted.multiple_choice else self._fitted.judge.labels

    @property
    def config(self) -> Config:
        return self._fitted.config

    @property
    def summary(self) -> str:
        """What fitting found, in plain words."""
        return self._fitted.summary

    async def classify(
        self, text: str, *, choices: Iterable[Label] | None = None, timeout: float | None = None
    ) -> Prediction:
        """Concurrent calls share the model's passes. `timeout` is in seconds, and includes waiting."""
        with self._admission.call():
            async with deadline(timeout):
                item = check_item(text, choices, "", self._fitted.multiple_choice)
                return await self._predict(await self._runtime.get(), *item)

    async def classify_many(
        self,
        texts: Iterable[str],
        *,
        choices: Iterable[Iterable[Label]] | None = None,
        timeout: float | None = None,
    ) -> list[Prediction]:
        """One prediction a text, in order. All texts are checked before any is scored."""
        items = [
            item
            async for item in check_items(
                check_collection(texts, "texts"), choices, self._fitted.multiple_choice
            )
        ]
        batch = self._fitted.for_batch(text for text, _ in items).batch
        async with deadline(timeout), aclosing(self._stream(items, None, batch)) as predictions:
            return [prediction async for prediction in predictions]

    async def stream(
        self,
        texts: Iterable[str] | AsyncIterable[str],
        *,
        choices: Iterable[Iterable[Label]] | None = None,
        timeout: float | None = None,
    ) -> AsyncGenerator[Prediction, None]:
        """One prediction a text, in order, reading only a little ahead. `timeout` is for each text."""
        items = check_items(texts, choices, self._fitted.multiple_choice)
        async with aclosing(self._stream(items, timeout)) as predictions:
            async for prediction in predictions:
                yield prediction

    async def calidist_confidence(self, text: str, *, timeout: float | None = None) -> float:
        """The confidence of `classify`'s answer after distractors. It needs a saved CaliDist audit."""
        calidist = require_audit(self._fitted.valid_audits.calidist, "calidist")
        with self._admission.call():
            async with deadline(timeout):
                text, runtime = check_text(text, "text"), await self._runtime.get()
                found = await distract(runtime, text, *await self._measure(runtime, text))
        return float(calidist.calibrate(np.array(found.confidence), np.array(found.reliability())))

    async def verify(self, text: str, *, timeout: float | None = None) -> bool:
        """Whether `classify`'s answer passes both thresholds of a saved B-score audit."""
        verifier = require_audit(self._fitted.valid_audits.verifier, "b-score")
        with self._admission.call():
            async with deadline(timeout):
                text, runtime = check_text(text, "text"), await self._runtime.get()
                if (prediction := await self._predict(runtime, text)).confidence < verifier.confidence:
                    return False
                b_score, *_ = (await BScoreSampler(runtime).b_scores(text, prediction)).values()
        return b_score <= verifier.b_score

    async def trace(
        self, texts: Iterable[str], labels: Iterable[Label], *, progress: Progress | None = None
    ) -> Traces:
        """Run both passes on labelled texts, to replay or tune with. Those that are examples are left out."""
        self._fitted.require_labels("traced")
        rows, runtime = check_labelled(texts, labels), await self._runtime.get()
        recording = await record(rows, self._fitted, runtime.models, runtime.index, progress or quiet)
        return Traces(recording, self._fitted.policy)

    async def prompt(self, text: str, *, reflection: bool = False) -> str:
        """The first pass's prompt for `text`, or the reflection's, exactly as the model gets it."""
        if reflection and not self._fitted.prompts.neighbors:
            raise InputError("This classifier retrieves no neighbors, so it has no reflection prompt.")
        runtime = await self._runtime.get()
        subject = await runtime.subject(check_text(text, "text"))
        [first] = await runtime.passes.first([subject])
        prompt, reflections = await runtime.passes.write(
            await runtime.retrieve(subject, first), content_free=False
        )
        return await runtime.passes.backend.tokenizer.render(reflections[0] if reflection else prompt)

    async def aclose(self) -> None:
        """Let go of the models. A later call opens them again."""
        await self._runtime.aclose()

    async def __aenter__(self) -> Self:
        await self._runtime.get()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _without_fast_lane(self) -> Self:
        """The same open models, with every text going to them."""
        twin = copy(self)
        twin._fitted = replace(self._fitted, policy=replace(self._fitted.policy, fast_lane=None))
        return twin

    async def _stream(
        self, items: Iterable[Item] | AsyncIterable[Item], timeout: float | None, batch: tuple[str, ...] = ()
    ) -> AsyncGenerator[Prediction, None]:
        async def predict(_: int, item: Item) -> Prediction:
            async with deadline(timeout):
                return await self._predict(calibrated or await self._runtime.get(), *item)

        with self._admission.call():
            calibrated = await (await self._runtime.get()).calibrated_on(batch) if batch else None
            async with aclosing(in_order(predict, items, 2 * self.config.serving.concurrency)) as predictions:
                async for prediction in predictions:
                    yield prediction

    async def _predict(self, runtime: Runtime, text: str, choices: Choices = ()) -> Prediction:
        prediction = runtime.judge.predict(*await self._measure(runtime, text, choices), self._fitted.policy)
        logger.debug(
            "Classified a text: LSFU %s, reflected %s, %d tokens.",
            *(prediction.uncertainty, prediction.reflected, prediction.tokens),
        )
        return prediction

    async def _measure(
        self, runtime: Runtime, text: str, choices: Choices = ()
    ) -> tuple[PriorResult, Reflection | None]:
        judge, passes, policy = runtime.judge, runtime.passes, self._fitted.policy
        async with self._admission.turn():
            if choices:
                return (await read_choices(passes, self.config, [(text, choices)]))[0], None

            subject = await runtime.subject(text)
            if policy.skips(subject.prior):
                return PriorResult(subject.prior, subject.familiarity, subject.truncated), None

            [first] = await passes.first([subject])
            _, uncertainty = judge.first_answer(first, policy.first)
            if uncertainty <= policy.threshold or not passes.prompts.neighbors:
                return first, None

            doubt = await runtime.retrieve(subject, first)
            content_free = judge.calibrated and policy.needs_content_free
            [reflection] = await passes.reflect([doubt], content_free, policy.needs_added_reading)
            return first, reflection
