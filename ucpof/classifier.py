"""The public async classifier. It checks and admits a call, and hands the work to the pipeline."""

import asyncio
import logging
import os
import warnings
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterable, Mapping, Sequence
from contextlib import aclosing
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from ucpof.config import Config
from ucpof.data.labels import Label, LabelSpec, Target
from ucpof.data.prediction import Prediction
from ucpof.data.texts import Item, LabelledRow, check_collection, check_text, check_texts
from ucpof.errors import ConfigError, InputError
from ucpof.inference.explanation import Explanation, explain
from ucpof.inference.model_checks import open_embedder
from ucpof.inference.pipeline import Pipeline
from ucpof.labelling.suggestions import Suggestion, suggest
from ucpof.llm.audits.distractors import distract
from ucpof.llm.audits.trials import BScoreSampler
from ucpof.llm.backends import OpenBackend, open_backend
from ucpof.storage.folder import read_folder, write_folder
from ucpof.system.concurrency import Admission, Lazy, Limiter, deadline, each, in_order
from ucpof.system.forks import fork_unsafe
from ucpof.system.progress import Progress, quiet
from ucpof.system.threads import release_memory, run_in_worker
from ucpof.training.dataset import Dataset
from ucpof.training.fitted import Fitted
from ucpof.training.traces import Traces
from ucpof.training.validation import record

if TYPE_CHECKING:
    from ucpof.evaluation.metrics import Metrics

logger = logging.getLogger(__name__)

Found = TypeVar("Found")

Labels = Iterable[Label] | Iterable[Iterable[Label]] | Iterable[Target]
_END = object()


class Classifier:
    """Get one from `fit` or `load`. Its models open at `async with` or on first use."""

    def __init__(
        self, fitted: Fitted, opened: Pipeline | None = None, open_backend: OpenBackend = open_backend
    ) -> None:
        self._open_backend = open_backend
        self._admission = Admission(fitted.config.serving.max_pending)
        self._changing = Limiter(1)  # Held by `add` and `aclose`.
        self._become(fitted, opened)

    @classmethod
    async def fit(
        cls,
        texts: Iterable[str] = (),
        labels: Labels = (),
        *,
        config: Config | None = None,
        label_set: Iterable[Label | LabelSpec] = (),
        choices: Iterable[Iterable[Label]] | None = None,
        validation: Sequence[Iterable[Any]] | None = None,
        unlabelled: Iterable[str] = (),
        multi_label: bool = False,
        progress: Progress | None = None,
    ) -> Self:
        """Fit on examples, or zero-shot on `label_set` alone, which may also add labels that have none.

        With `choices`, a list for each text, it is a multiple-choice classifier and `labels` are the answers.
        With `multi_label`, `labels` has a list for each text, or is an indicator matrix.
        `validation` is (texts, labels) or (texts, labels, choices), to measure on in place of the examples.
        `unlabelled` are texts like those to come, to self-train on.
        `progress` is called with a stage's name, how much of it is done, and how much there is.
        """
        if not isinstance(config, Config | None):
            raise ConfigError('config must be a Config, such as Config.load("cpu").')
        dataset = Dataset.from_lists(
            texts, labels, label_set, choices, validation, unlabelled, config, multi_label
        )
        with fork_unsafe():
            from ucpof.training.fit import fit_pipeline  # Serving has no need of scikit-learn, which is slow.

            config = config or await asyncio.to_thread(Config.load)
            pipeline = await fit_pipeline(dataset, config, progress or quiet)
        return cls(pipeline.fitted, pipeline)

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
        return self._fitted.scorer.labels

    @property
    def config(self) -> Config:
        return self._fitted.config

    @property
    def summary(self) -> str:
        """What fitting and tuning found, in plain words, and whether the examples have changed since."""
        return self._fitted.current_summary

    @property
    def error_guarantee(self) -> float | None:
        """The most errors among accepted answers, at 90% confidence. None where no such bound is in force."""
        return self._fitted.error_guarantee

    async def classify(
        self, text: str, *, choices: Iterable[Label] | None = None, timeout: float | None = None
    ) -> Prediction:
        """Concurrent calls share the model's passes. `timeout` is in seconds, and includes waiting."""
        with self._admission.call():
            async with deadline(timeout):
                item = self._fitted.task.check_item(text, choices)
                return (await (await self._pipeline.get()).run(item)).prediction

    async def classify_many(
        self,
        texts: Iterable[str],
        *,
        choices: Iterable[Iterable[Label]] | None = None,
        timeout: float | None = None,
    ) -> list[Prediction]:
        """One prediction a text, in order. All texts are checked before any is scored."""
        with self._admission.call():
            async with deadline(timeout):
                items = [item async for item in self._items(check_collection(texts, "texts"), choices)]
                fitted = await asyncio.to_thread(self._fitted.for_batch, (item.text for item in items))
                models = self._pipeline  # An `add` meanwhile must not change the labels within one list.
                if fitted.batch:
                    models = Lazy(models.get, await (await models.get()).calibrated_on(fitted.batch))
                async with aclosing(self._stream(items, None, models)) as predictions:
                    return [prediction async for prediction in predictions]

    async def stream(
        self,
        texts: Iterable[str] | AsyncIterable[str],
        *,
        choices: Iterable[Iterable[Label]] | None = None,
        timeout: float | None = None,
    ) -> AsyncGenerator[Prediction, None]:
        """One prediction a text, in order, reading only a little ahead. `timeout` is for each text."""
        with self._admission.call():
            async with aclosing(self._stream(self._items(texts, choices), timeout)) as predictions:
                async for prediction in predictions:
                    yield prediction

    async def explain(
        self, text: str, *, choices: Iterable[Label] | None = None, timeout: float | None = None
    ) -> Explanation:
        """`classify`'s answer, with what each step added to it, the nearest examples, and the reasons."""
        with self._admission.call():
            async with deadline(timeout):
                item = self._fitted.task.check_item(text, choices)
                pipeline = await self._pipeline.get()
                return await run_in_worker(partial(explain, await pipeline.run(item), pipeline.fitted))

    async def evaluate(
        self,
        texts: Iterable[str],
        labels: Labels,
        *,
        choices: Iterable[Iterable[Label]] | None = None,
        report: str | os.PathLike[str] | None = None,
        progress: Progress | None = None,
    ) -> "Metrics":
        """Classify labelled texts and measure the answers. `report` names an HTML file to write."""
        with fork_unsafe():
            from ucpof.evaluation.metrics import compute_metrics
            from ucpof.evaluation.report import check_report_path, write_report
            from ucpof.evaluation.results import served

        with self._admission.call():
            path = None if report is None else check_report_path(report)
            if not (rows := await self._rows(texts, labels, choices)):
                raise InputError("There are no texts to evaluate on.")
            fitted = self._fitted
            answers = await served(fitted, self._pipeline, rows, progress or quiet)
            if path:
                await asyncio.to_thread(write_report, path, "Evaluation", answers, fitted)
            return await asyncio.to_thread(compute_metrics, answers)

    async def suggest(
        self, texts: Iterable[str], limit: int = 50, *, seed: int = 0, progress: Progress | None = None
    ) -> list[Suggestion]:
        """The `limit` texts that are most worth labelling next. No language model is opened or called."""
        self._fitted.task.check_supports("given examples")
        with self._admission.call():
            checked = await asyncio.to_thread(
                check_texts, await _read(texts, "texts"), "texts", self._fitted.task.form
            )
            pipeline = await self._pipeline.get()
            return await suggest(
                pipeline.fitted, checked, limit, pipeline.embedder, progress or quiet, seed=seed
            )

    async def add(self, texts: Iterable[str], labels: Labels, *, progress: Progress | None = None) -> str:
        """Add or relabel examples, and say what changed. `save` keeps them.

        Other calls go on meanwhile. It takes effect at once and whole, or on an error not at all. An error
        guarantee is void afterwards, with a warning.
        """
        with fork_unsafe():
            from ucpof.labelling.editing import plan_adding
            from ucpof.labelling.live_editing import edited_pipeline

        self._fitted.task.check_supports("given examples")
        with self._admission.call():
            rows = await self._rows(texts, labels)
            async with self._changing.slot():
                before = self._fitted
                edit = await asyncio.to_thread(plan_adding, before, rows)
                if not edit.changes(before):
                    return "\n".join([*edit.notes, "Nothing changed."])
                pipeline = await edited_pipeline(
                    await self._pipeline.get(), edit, progress or quiet, self._open_backend
                )
                staleness = await asyncio.to_thread(lambda: pipeline.fitted.staleness)
                self._become(pipeline.fitted, pipeline)
        if before.error_guarantee and staleness:
            warnings.warn(staleness, stacklevel=2)
        return "\n".join(filter(None, [*edit.notes, staleness]))

    async def calidist_confidence(self, text: str, *, timeout: float | None = None) -> float:
        """The confidence of `classify`'s answer after distractors. It needs a saved CaliDist audit."""
        calidist = _require_audit(self._fitted.valid_audits.calidist, "calidist")
        with self._admission.call():
            async with deadline(timeout):
                text, pipeline = check_text(text, "text", self._fitted.task.form), await self._pipeline.get()
                found = await distract(pipeline, await pipeline.run(Item(text)))
        return float(calidist.calibrate(np.array(found.confidence), np.array(found.reliability())))

    async def verify(self, text: str, *, timeout: float | None = None) -> bool:
        """Whether `classify`'s answer passes both thresholds of a saved B-score audit."""
        verifier = _require_audit(self._fitted.valid_audits.verifier, "b-score")
        with self._admission.call():
            async with deadline(timeout):
                text, pipeline = check_text(text, "text", self._fitted.task.form), await self._pipeline.get()
                prediction = (await pipeline.run(Item(text))).prediction
                if prediction.confidence < verifier.confidence:
                    return False
                b_score, *_ = (
                    await BScoreSampler(pipeline, await pipeline.passes()).b_scores(text, prediction)
                ).values()
        return b_score <= verifier.b_score

    async def trace(
        self, texts: Iterable[str], labels: Labels, *, progress: Progress | None = None
    ) -> Traces:
        """Run both passes on labelled texts, to replay or tune with. Those that are examples are left out."""
        self._fitted.task.check_supports("traced")
        with self._admission.call():
            rows, pipeline = await self._rows(texts, labels), await self._pipeline.get()
            return Traces(await record(rows, pipeline, progress or quiet), pipeline.fitted.policy)

    async def prompt(self, text: str, *, reflection: bool = False) -> str:
        """The first pass's prompt for `text`, or the reflection's, exactly as the model gets it."""
        if reflection and self._fitted.uses_language_model and not self._fitted.prompts.neighbors:
            raise InputError("This classifier retrieves no neighbors, so it has no reflection prompt.")
        with self._admission.call():
            item, pipeline = (
                Item(check_text(text, "text", self._fitted.task.form)),
                await self._pipeline.get(),
            )
            passes, query = await pipeline.passes(), await pipeline.query(item)
            async with pipeline.limiter.slot():
                [first] = await passes.first([query])
            context = await pipeline.retrieve(query, first)
            prompt, reflections = await passes.write(context, content_free=False)
            return await passes.backend.tokenizer.render(reflections[0] if reflection else prompt)

    async def aclose(self) -> None:
        """Close the models, and give their memory back. A later call opens them again."""
        async with self._changing.slot():
            if pipeline := await self._pipeline.release():
                await pipeline.aclose()
                del pipeline
                await release_memory()

    async def __aenter__(self) -> Self:
        pipeline = await self._pipeline.get()
        if self._fitted.uses_language_model:  # Or a service would learn of a missing one from a hard text.
            await pipeline.passes()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _become(self, fitted: Fitted, opened: Pipeline | None) -> None:
        """Nothing is awaited here, so no call can see one without the other."""
        self._fitted = fitted
        self._pipeline = Lazy(partial(_open_lazily, fitted, self._open_backend), opened)

    async def _rows(
        self, texts: Iterable[Any], labels: Iterable[Any], choices: Iterable[Any] | None = None
    ) -> list[LabelledRow]:
        task, columns = self._fitted.task, list[Iterable[Any]]([await _read(texts, "texts")])
        columns.append(labels if hasattr(labels, "shape") else await _read(labels, "labels"))
        if choices is not None:
            columns.append(await _read(choices, "choices"))
        if task.shares_labels != (choices is None):
            task.check_item(task.canary.text, choices, "[0]")  # It refuses them as `classify_many` does.
        return await asyncio.to_thread(task.check_rows, columns, "", self.labels)

    async def _items(
        self, texts: Iterable[Any] | AsyncIterable[Any], choices: Iterable[Any] | None
    ) -> AsyncIterator[Item]:
        """Pairs them by position and checks them, as they are read."""
        lists, row = iter(() if choices is None else check_collection(choices, "choices")), 0
        async for text in each(
            texts if isinstance(texts, AsyncIterable) else check_collection(texts, "texts")
        ):
            yield self._fitted.task.check_item(text, next(lists, None), f"[{row}]")
            row += 1
        if next(lists, _END) is not _END:
            raise InputError(f"There are {row} texts, and more lists of choices than that.")

    async def _stream(
        self,
        items: Iterable[Item] | AsyncIterable[Item],
        timeout: float | None,
        models: Lazy[Pipeline] | None = None,
    ) -> AsyncGenerator[Prediction, None]:
        async def predict(_: int, item: Item) -> Prediction:
            async with deadline(timeout):
                return (await (await (models or self._pipeline).get()).run(item)).prediction

        async with aclosing(in_order(predict, items, 2 * self.config.serving.concurrency)) as predictions:
            async for prediction in predictions:
                yield prediction


async def _open_lazily(fitted: Fitted, open_backend: OpenBackend) -> Pipeline:
    """Leaves the language model to the first text that needs it, since `suggest` and `add` do without."""
    if fitted.config.abstention.max_error and fitted.staleness:
        logger.warning("%s", fitted.staleness)
    embedder = await open_embedder(fitted) if fitted.uses_embedder else None
    return await Pipeline.of(fitted, embedder, None, open_backend)


async def _read(values: Iterable[Any], name: str) -> list[Any]:
    """On the event loop, since a source such as a database cursor may belong to this thread."""
    return [value async for value in each(check_collection(values, name))]


def _require_audit(found: Found | None, method: str) -> Found:
    if found is None:
        raise InputError(
            f"This classifier has no {method} audit, or has changed since. "
            f"Run `ucpof audit --method {method}` on its folder, and load it again."
        )
    return found
