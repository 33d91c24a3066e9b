"""The orchestrator: score, gate, retrieve, reflect, decide."""

import asyncio
import logging
import os
from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Mapping
from contextlib import aclosing
from typing import Any, Self

from ucpof.config import Config
from ucpof.errors import ConfigError, InputError
from ucpof.fitted import Fitted
from ucpof.fitting.progress import Progress, quiet
from ucpof.fitting.recorder import record
from ucpof.flow import Admission, deadline, in_order
from ucpof.folder import read_folder, write_folder
from ucpof.labels import Label, LabelSpec
from ucpof.measurements import FirstPass, Reflection
from ucpof.prediction import Prediction
from ucpof.runtime import LazyRuntime, Runtime
from ucpof.texts import check_collection, check_labelled, check_text, check_texts
from ucpof.traces import Traces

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
        validation: tuple[Iterable[str], Iterable[Label]] | None = None,
        progress: Progress | None = None,
    ) -> Self:
        """Fit on examples, or zero-shot on `label_set` alone, which may also add labels that have none.

        `validation` is texts and their labels, to measure on in place of the examples. `progress` is called
        with a stage's name, how much of it is done, and how much there is.
        """
        from ucpof.fitting.fit import fit  # Serving has no need of scikit-learn, which is slow to import.

        if not isinstance(config, Config | None):
            raise ConfigError('config must be a Config, such as Config.load("cpu").')
        if validation is not None and not (isinstance(validation, tuple | list) and len(validation) == 2):
            raise InputError("validation must be a pair: (texts, labels).")
        examples = check_labelled(texts, labels)
        held_out = check_labelled(*validation, "validation ") if validation else []
        declared = list(check_collection(label_set, "label_set"))
        config = config or await asyncio.to_thread(Config.load)
        fitted, models = await fit(examples, declared, held_out, config, progress or quiet)
        return cls(fitted, await Runtime.of(fitted, models))

    @classmethod
    def load(cls, path: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None) -> Self:
        """`overrides` may change where the models run, as `{"model.device": "cpu"}` does."""
        return cls(read_folder(path).placed(overrides or {}))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the folder, or replace the classifier that is in it, atomically."""
        write_folder(self._fitted, path)

    @property
    def labels(self) -> tuple[Label, ...]:
        return self._fitted.judge.labels

    @property
    def config(self) -> Config:
        return self._fitted.config

    @property
    def summary(self) -> str:
        """What fitting found, in plain words."""
        return self._fitted.summary

    async def classify(self, text: str, *, timeout: float | None = None) -> Prediction:
        """Concurrent calls share the model's passes. `timeout` is in seconds, and includes waiting."""
        with self._admission.call():
            async with deadline(timeout):
                return await self._predict(check_text(text, "text"))

    async def classify_many(self, texts: Iterable[str], *, timeout: float | None = None) -> list[Prediction]:
        """One prediction a text, in order. All texts are checked before any is scored."""
        async with deadline(timeout), aclosing(self.stream(check_texts(texts))) as predictions:
            return [prediction async for prediction in predictions]

    async def stream(
        self, texts: Iterable[str] | AsyncIterable[str], *, timeout: float | None = None
    ) -> AsyncGenerator[Prediction, None]:
        """One prediction a text, in order, reading only a little ahead. `timeout` is for each text."""

        async def predict(row: int, text: str) -> Prediction:
            async with deadline(timeout):
                return await self._predict(check_text(text, f"texts[{row}]"))

        source = texts if isinstance(texts, AsyncIterable) else check_collection(texts, "texts")
        with self._admission.call():
            async with aclosing(
                in_order(predict, source, 2 * self.config.serving.concurrency)
            ) as predictions:
                async for prediction in predictions:
                    yield prediction

    async def trace(
        self, texts: Iterable[str], labels: Iterable[Label], *, progress: Progress | None = None
    ) -> Traces:
        """Run both passes on labelled texts, to replay or tune with. Those that are examples are left out."""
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

    async def _predict(self, text: str) -> Prediction:
        prediction = self._fitted.judge.predict(*await self._measure(text), self._fitted.policy)
        logger.debug(
            "Classified a text: LSFU %.2f, reflected %s, %d tokens.",
            *(prediction.uncertainty, prediction.reflected, prediction.tokens),
        )
        return prediction

    async def _measure(self, text: str) -> tuple[FirstPass, Reflection | None]:
        fitted, runtime = self._fitted, await self._runtime.get()
        async with self._admission.turn():
            subject = await runtime.subject(text)
            [first] = await runtime.passes.first([subject])

            _, uncertainty = fitted.judge.first_answer(first, fitted.policy.first)
            if uncertainty <= fitted.policy.threshold or not fitted.prompts.neighbors:
                return first, None

            doubt = await runtime.retrieve(subject, first)
            [reflection] = await runtime.passes.reflect([doubt], fitted.policy.needs_content_free)
            return first, reflection
