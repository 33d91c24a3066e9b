"""The public async API. It checks and admits a call, and hands the work to the packages below."""

import asyncio
import os
import warnings
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import aclosing, asynccontextmanager, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from ucpof.config import Config, flatten
from ucpof.config.presets import choose_preset
from ucpof.data.html import may_be_html
from ucpof.data.label_sets import named_columns
from ucpof.data.labels import Label, LabelSpec, Target
from ucpof.data.prediction import Prediction
from ucpof.data.texts import Item, LabelledRow, check_collection, check_text, check_texts, text_hash
from ucpof.errors import ConfigError, InputError
from ucpof.inference.explanation import Explanation, explain
from ucpof.inference.pipeline import Pipeline, starting
from ucpof.labelling.editing import Edit, check_editable, plan_unlearning, with_kept_labels
from ucpof.labelling.relabelling import plan_dropping, plan_merging, plan_renaming, plan_updating
from ucpof.labelling.review import review_sheet
from ucpof.labelling.sheet import Sheet, check_no_sheet, suggestion_sheet
from ucpof.labelling.suggestions import Suggestion, suggest
from ucpof.labelling.versions import Version, history, rollback
from ucpof.model.cache import forget
from ucpof.storage.folder import Destination
from ucpof.system.concurrency import Admission, Lazy, Limiter, deadline, each, in_order
from ucpof.system.progress import Progress, quiet
from ucpof.system.threads import fork_unsafe, release_memory
from ucpof.tables import Labelled
from ucpof.tables.by_task import given_rows, read_rows
from ucpof.tables.options import Notify, TableOptions, ignore
from ucpof.tables.reading import open_table
from ucpof.tables.unlabelled import UnlabelledTable
from ucpof.tasks import choose_task
from ucpof.training.changes import learnt_labels
from ucpof.training.data import ModelLabel, Sampled
from ucpof.training.dataset import Dataset
from ucpof.training.fitted import Columns, Fitted
from ucpof.training.info import Info
from ucpof.training.sample import Sample, as_examples
from ucpof.training.saving import read_folder, write_folder
from ucpof.training.traces import Traces
from ucpof.training.validation import record

if TYPE_CHECKING:
    from ucpof.evaluation.audits.b_score import BScoreAudit
    from ucpof.evaluation.audits.calidist import CaliDistAudit
    from ucpof.evaluation.metrics import Metrics
    from ucpof.evaluation.report.wording import TextTable
    from ucpof.labelling.checking import Checkup
    from ucpof.labelling.comparison import Comparison
    from ucpof.labelling.outlook import Outlook
    from ucpof.llm.backends import OpenBackend
    from ucpof.model.embedder import Embedder
    from ucpof.training.tuning import Tuning


Labels = Iterable[Label] | Iterable[Iterable[Label]] | Iterable[Target]
Texts = Iterable[str] | Labelled
Validation = Sequence[Iterable[Any]] | Labelled | None
StrPath = str | os.PathLike[str]
_END = object()
_FOUND_OUT = TableOptions()


class Classifier:
    """Get one from `fit` or `load`. Its models open at `async with` or on first use.

    Wherever a method takes texts and labels, it also takes a table from `read` in their place.
    """

    def __init__(self, fitted: Fitted, opened: Pipeline | None = None) -> None:
        self._admission = Admission(fitted.config.serving.max_pending)
        self._changing = Limiter(1)  # Held by whatever changes the classifier, and by `aclose`.
        self._running = set[object]()  # The calls that use the present models.
        self._manifests = dict[Path, bytes]()  # What its folders held when it last read or wrote them.
        self._overridden = dict[str, Any]()  # The settings as they were before `load` changed them.
        self._erased = set[bytes]()  # Of removed texts, which a save erases from earlier versions.
        self._become(fitted, opened)

    def __reduce__(self) -> tuple[type, tuple[object, ...], dict[str, Any]]:
        """A copy leaves the open models behind."""
        kept = {
            "_manifests": dict(self._manifests),
            "_overridden": self._overridden,
            "_erased": set(self._erased),
        }
        return type(self), (self.fitted,), kept

    @classmethod
    async def fit(
        cls,
        texts: Texts = (),
        labels: Labels = (),
        *,
        config: Config | None = None,
        label_set: Iterable[Label | LabelSpec] = (),
        choices: Iterable[Iterable[Label]] | None = None,
        validation: Validation = None,
        hold_out: float | None = None,
        unlabelled: Iterable[str] = (),
        multi_label: bool = False,
        progress: Progress | None = None,
        columns: Columns | None = None,
        open_backend: "OpenBackend | None" = None,
    ) -> Self:
        """Fit on examples, or zero-shot on `label_set` alone, which may also add labels that have none.

        With `choices`, a list for each text, it is a multiple-choice classifier and `labels` are the answers.
        With `multi_label`, `labels` has a list for each text, or is an indicator matrix.
        `validation` is (texts, labels) or (texts, labels, choices), to measure on in place of the examples.
        `hold_out` sets that share of the rows aside for it instead, at random.
        `unlabelled` are texts like those to come, for a language model to label or to self-train on.
        `progress` is called with a stage's name, how much of it is done, and how much there is.
        """
        if not isinstance(config, Config | None):
            raise ConfigError('config must be a Config, such as Config.load("cpu").')
        settings = config or Config()
        task = choose_task(multi_label, choices is not None).reading(settings.text.form())
        lists: Any = (texts, labels) if choices is None else (texts, labels, choices)
        others = validation, label_set, unlabelled, hold_out, settings.seed
        dataset = Dataset.of(task, texts if isinstance(texts, Labelled) else lists, *others)
        with fork_unsafe():
            from ucpof.training.fit import fit  # Serving has no need of scikit-learn, which is slow.

            if config is None:
                needs_llm = task.needs_llm(bool(dataset.other_texts.unlabelled))
                preset, _ = await asyncio.to_thread(choose_preset, settings.model, (), needs_llm=needs_llm)
                config = Config.load(preset)
            fitted, pipeline = await fit(dataset, config, progress or quiet, open_backend)
        return cls(replace(fitted, columns=columns or Columns()), pipeline)

    @classmethod
    def load(
        cls,
        path: StrPath,
        overrides: Mapping[str, Any] | None = None,
        *,
        open_backend: "OpenBackend | None" = None,
    ) -> Self:
        """`overrides` may change where the models run, as `{"model.device": "cpu"}` does.

        `DIR@3` is version 3 of a folder.
        """
        saved = read_folder(path, open_backend)
        loaded = cls(saved.with_overrides(overrides or {}))
        before, now = (flatten(each.config.model_dump()) for each in (saved, loaded))
        loaded._overridden = {key: value for key, value in before.items() if value != now[key]}
        loaded._manifests[Path(path).expanduser().resolve()] = saved.manifest or b""
        return loaded

    def save(
        self, path: StrPath | Destination, *, overwrite: bool = False, with_overrides: bool = True
    ) -> None:
        """Write the folder, or replace the classifier that is in it, atomically.

        Unless told to `overwrite`, it refuses where another program has saved there since this one last read
        or wrote it. The classifier that was there stays as an earlier version, without the removed texts.
        """
        folder = Path(path.path if isinstance(path, Destination) else path).expanduser().resolve()
        fitted = self.fitted if with_overrides else self.fitted.with_overrides(self._overridden, saved=True)
        replacing, erase = None if overwrite else self._manifests.get(folder), None
        if self._erased:
            from ucpof.labelling.erasing import Eraser

            erase = Eraser.sparing(self._erased, fitted)
        self._manifests[folder] = write_folder(fitted, path, replacing, erase=erase)
        if erase:
            erase.erase_from_page(folder)

    def manifest_of(self, path: StrPath) -> bytes | None:
        """What the folder held when it last read or wrote it. If `claim` finds another, someone saved."""
        return self._manifests.get(Path(path).expanduser().resolve())

    @staticmethod
    async def history(folder: StrPath) -> list[Version]:
        """`ucpof.history`, off the event loop."""
        return await asyncio.to_thread(history, folder)

    @staticmethod
    async def rollback(folder: StrPath, version: int | None = None) -> str:
        """`ucpof.rollback`, off the event loop. Load the folder afterwards."""
        return await asyncio.to_thread(rollback, folder, version)

    @staticmethod
    def claim(path: StrPath, *, overwrite: bool = False) -> Destination:
        """Checks before long work that `save` can write there. `save` takes the result in place of a path."""
        return Destination.claim(path, overwrite=overwrite)

    @property
    def labels(self) -> tuple[Label, ...]:
        """Empty for a multiple-choice classifier."""
        return self.fitted.model.scorer.labels

    @property
    def config(self) -> Config:
        return self.fitted.config

    @property
    def summary(self) -> str:
        """What fitting and tuning found, in plain words, and whether the examples have changed since."""
        return self.fitted.current_summary

    @property
    def error_guarantee(self) -> float | None:
        """The most errors among accepted answers, at 90% confidence. None where no such bound is in force."""
        return self.fitted.error_guarantee

    @property
    def info(self) -> Info:
        """What it is and holds. No model is opened."""
        return Info.of(self.fitted)

    @property
    def examples(self) -> list[tuple[str, Target]]:
        """The texts that it has learnt, with their labels. Those that fit no label come last."""
        return learnt_labels(self.fitted)

    @property
    def set_aside(self) -> list[tuple[str, Target]]:
        """The labelled texts that rollbacks took out. `add` takes them again."""
        return [(each.text, each.label) for each in self.fitted.data.other_texts.set_aside]

    @property
    def model_labels(self) -> tuple[ModelLabel, ...]:
        """The texts that a language model labelled or wrote. To correct one, `add` it with its label."""
        return self.fitted.data.other_texts.taught

    @property
    def validation_rows(self) -> tuple[Sampled, ...]:
        """The labelled texts that it is measured on, and never learns from."""
        return self.fitted.data.other_texts.sampled

    def own_words(self, text: str) -> str:
        """What it reads of a text, which is without quoted messages, signatures and boilerplate."""
        return self.fitted.model.reader.words(check_text(text, "text", self.fitted.task.form))

    def table_options(self, options: TableOptions = _FOUND_OUT, notify: Notify = ignore) -> TableOptions:
        """`options`, completed by what the fit was told about its own table.

        A table may lack a single column, but not one of several: no guess could make up such a text.
        """
        columns = self.fitted.columns
        if len(columns.texts) > 1 and not options.text_columns:
            notify(f"Joining the columns {', '.join(columns.texts)}, as in fitting.")
            options = replace(options, text_columns=columns.texts)
        if options.label_separator is None:
            options = replace(options, label_separator=columns.label_separator)
        return replace(
            options,
            fitted_text_column=columns.texts[0] if len(columns.texts) == 1 else None,
            fitted_label_column=columns.label,
            form=self.fitted.task.form,
        )

    def read(
        self,
        path: StrPath,
        options: TableOptions = _FOUND_OUT,
        notify: Notify = ignore,
        *,
        new_labels: Sequence[str] = (),
    ) -> Labelled:
        """A labelled table or a filled-in sheet. `notify` is told what was found in it.

        Like its own labels, `new_labels` are never split.
        """
        known = [*self.labels, *(each for each in new_labels if each not in self.labels)]
        return read_rows(
            self.fitted.task, os.fspath(path), self.table_options(options, notify), notify, known
        )

    async def classify(
        self, text: str, *, choices: Iterable[Label] | None = None, timeout: float | None = None
    ) -> Prediction:
        """Concurrent calls share the model's passes. `timeout` is in seconds, and includes waiting."""
        async with self._asking(text, choices, timeout) as (pipeline, item):
            return (await pipeline.serve(item)).prediction

    async def classify_many(
        self,
        texts: Iterable[str],
        *,
        choices: Iterable[Iterable[Label]] | None = None,
        timeout: float | None = None,
    ) -> list[Prediction]:
        """One prediction a text, in order. All texts are checked before any is scored."""
        with self._call():
            async with deadline(timeout):
                items = [item async for item in self._items(check_collection(texts, "texts"), choices)]
                fitted = await asyncio.to_thread(self.fitted.for_batch, (item.text for item in items))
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
        async with self._asking(text, choices, timeout) as (pipeline, item):
            return await explain(await pipeline.run(item), pipeline, self.fitted.staleness)

    async def evaluate(
        self,
        texts: Texts,
        labels: Labels = (),
        *,
        choices: Iterable[Iterable[Label]] | None = None,
        report: StrPath | None = None,
        progress: Progress | None = None,
        title: str = "Evaluation",
    ) -> "Metrics":
        """Classify labelled texts and measure the answers. `report` names an HTML file to write."""
        with fork_unsafe():
            from ucpof.evaluation.metrics import compute_metrics
            from ucpof.evaluation.report import check_report_path, write_report
            from ucpof.evaluation.results import served

        with self._call():
            path = None if report is None else check_report_path(report)
            if not (rows := await self._rows(texts, labels, choices)):
                raise InputError("There are no texts to evaluate on.")
            fitted = self.fitted
            answers = await served(fitted, self._pipeline, rows, progress or quiet)
            if path:
                await asyncio.to_thread(write_report, path, title, answers, fitted)
            return await asyncio.to_thread(compute_metrics, answers)

    def describe(self, result: "Metrics | CaliDistAudit | BScoreAudit") -> "list[TextTable | str]":
        """An evaluation or an audit as tables and lines of text."""
        from ucpof.evaluation.audits.wording import in_parts
        from ucpof.evaluation.metrics import Metrics
        from ucpof.evaluation.report.wording import in_words

        return in_words(result, self.fitted) if isinstance(result, Metrics) else in_parts(result)

    async def suggest(
        self,
        texts: Iterable[str],
        limit: int = 50,
        *,
        random_share: float = 0.0,
        seed: int = 0,
        progress: Progress | None = None,
    ) -> list[Suggestion]:
        """The `limit` texts that are most worth labelling next. No language model is opened or called.

        `random_share` of them are drawn at random instead, to label in full and `hold_out`.
        """
        async with self._embedding(texts) as (fitted, checked, embedder):
            return await suggest(
                fitted, checked, limit, embedder, progress or quiet, random_share=random_share, seed=seed
            )

    async def guess(self, texts: Iterable[str], *, progress: Progress | None = None) -> list[Prediction]:
        """What it answers without the language model. Like `suggest`, it embeds no text twice."""
        from ucpof.labelling.guessing import guess

        async with self._embedding(texts) as (fitted, checked, embedder):
            return await guess(fitted, checked, embedder, progress or quiet)

    async def similar(
        self, text: str, texts: Iterable[str], limit: int = 50, *, progress: Progress | None = None
    ) -> list[int]:
        """The positions of the `limit` texts that are most like `text`, the nearest first."""
        from ucpof.labelling.guessing import similar

        async with self._embedding(texts) as (fitted, checked, embedder):
            text = check_text(text, "text", fitted.task.form)
            return await similar(fitted, text, checked, limit, embedder, progress or quiet)

    async def outlook(self, *, progress: Progress | None = None) -> "Outlook":
        """Its accuracy on the validation rows, and about how many more each error guarantee needs."""
        from ucpof.labelling.outlook import outlook

        async with self._embedding(()) as (fitted, _, embedder):
            return await outlook(fitted, embedder, progress or quiet)

    async def check_examples(self, *, progress: Progress | None = None) -> "Checkup":
        """Cross-validates the examples, to find those that look mislabelled and the weakest labels."""
        with fork_unsafe(), self._call():
            from ucpof.labelling.checking import check_examples

            return await check_examples(self.fitted, progress or quiet)

    async def suggest_sheet(
        self,
        table: UnlabelledTable,
        limit: int,
        random_share: float,
        seed: int,
        progress: Progress | None = None,
    ) -> Sheet:
        """`suggest` for the rows of a table, as a sheet to fill in."""
        check_no_sheet(table.name, table.columns)
        found = await self.suggest(
            table.texts, limit, random_share=random_share, seed=seed, progress=progress
        )
        return suggestion_sheet(self.fitted, table, found)

    async def add(
        self,
        texts: Texts,
        labels: Labels = (),
        *,
        new_labels: Sequence[str] = (),
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> str:
        """Add or relabel examples, and say what changed. `save` keeps them.

        Other calls go on meanwhile. It takes effect at once and whole, or on an error not at all. An error
        guarantee is void afterwards, with a warning. `new_labels` confirms those that a sheet brings.
        """
        return await self._edit(await self._plan(texts, labels, False, new_labels), dry_run, progress)

    async def hold_out(
        self,
        texts: Texts,
        labels: Labels = (),
        *,
        new_labels: Sequence[str] = (),
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> str:
        """Keep a complete random sample as validation rows, which `refit` measures on and never learns from.

        Of a sheet, the random rows are held out and the others are added.
        """
        return await self._edit(await self._plan(texts, labels, True, new_labels), dry_run, progress)

    async def correct_validation(self, texts: Texts, labels: Labels = (), *, dry_run: bool = False) -> str:
        """Relabel validation rows. Choose them without regard to its answers, or they will flatter it."""
        from ucpof.labelling.sampled import plan_correcting

        check_editable(self.fitted)
        rows = await self._rows(texts, labels)
        return await self._edit(lambda fitted: plan_correcting(fitted, rows), dry_run, None)

    async def unlearn(
        self, texts: Iterable[str], *, dry_run: bool = False, progress: Progress | None = None
    ) -> str:
        """Undo an `add`: the texts are no examples any more. Unlike `remove`, it erases nothing."""
        check_editable(self.fitted)
        hashes = set(map(text_hash, await self._texts(texts)))
        return await self._edit(lambda fitted: plan_unlearning(fitted, hashes), dry_run, progress)

    async def remove(
        self, texts: Iterable[str], *, dry_run: bool = False, progress: Progress | None = None
    ) -> str:
        """Erase texts from every part of the classifier, and at once from the cache. It is like `add`."""
        with fork_unsafe():
            from ucpof.labelling.erasing import erasure_keys
            from ucpof.labelling.removing import plan_removing

        checked = await self._texts(texts)
        if not dry_run:
            await asyncio.to_thread(forget, checked)
        notes = await self._edit(lambda fitted: plan_removing(fitted, checked), dry_run, progress)
        self._erased.update(key for text in checked if not dry_run for key in erasure_keys(text))
        return notes

    async def rename_label(
        self, old: Label, new: Label, *, dry_run: bool = False, progress: Progress | None = None
    ) -> str:
        """No answer changes but for the name, and a guarantee stays. The old name is still understood."""
        return await self._edit(lambda fitted: plan_renaming(fitted, old, new), dry_run, progress)

    async def merge_labels(
        self, labels: Iterable[Label], into: Label, *, dry_run: bool = False, progress: Progress | None = None
    ) -> str:
        """`into` is one of them, another label, or a new one. Otherwise it is like `add`."""
        merged = await _read(labels, "labels")
        return await self._edit(lambda fitted: plan_merging(fitted, merged, into), dry_run, progress)

    async def remove_label(
        self, label: Label, *, dry_run: bool = False, progress: Progress | None = None
    ) -> str:
        """Its texts stay, as fitting no label. Otherwise it is like `add`."""
        return await self._edit(lambda fitted: plan_dropping(fitted, label), dry_run, progress)

    async def update_labels(
        self, labels: Iterable[LabelSpec], *, dry_run: bool = False, progress: Progress | None = None
    ) -> str:
        """Take their names, descriptions and groups. An empty one stays as it is, and "-" clears it."""
        specs = await _read(labels, "labels")
        return await self._edit(lambda fitted: plan_updating(fitted, specs), dry_run, progress)

    async def split_label(
        self, label: Label, count: int | None = None, *, progress: Progress | None = None
    ) -> Sheet:
        """A sheet of the label's texts in `count` groups. Nothing changes until it is filled in and added."""
        with fork_unsafe():
            from ucpof.labelling.splitting import split_sheet

        with self._call():
            return await split_sheet(self.fitted, label, count, progress or quiet)

    async def refit(
        self,
        *,
        config: Config | StrPath | None = None,
        overrides: Mapping[str, Any] | None = None,
        validation: Validation = None,
        unlabelled: Iterable[str] | None = None,
        progress: Progress | None = None,
    ) -> str:
        """Fit again on its own texts, and return the new summary. It answers as before until that is done.

        `config` is other settings, a preset or a file, and `overrides` go on top. `validation` and
        `unlabelled` take the place of the earlier rows and texts.
        """
        with fork_unsafe():
            from ucpof.labelling.refit import refit

            check_editable(self.fitted, "refitted")
            task = self.fitted.task
            rows = Sample.of(given_rows(task, validation, "validation ", self.labels), validation)
            pool = None if unlabelled is None else await self._texts(unlabelled, "unlabelled")
            async with self._changing.slot():
                await self._replace(
                    *await refit(self.fitted, overrides or {}, rows, progress or quiet, config, pool)
                )
        return self.summary

    async def compare(
        self,
        before: "Classifier",
        texts: Texts | None = None,
        labels: Labels = (),
        *,
        choices: Iterable[Iterable[Label]] | None = None,
        progress: Progress | None = None,
    ) -> "Comparison":
        """Whether it does better than `before` on the labelled texts, or else on its validation rows."""
        from ucpof.labelling.comparison import compare, compare_refit

        if texts is None:
            return await compare_refit(before.fitted, self.fitted, progress or quiet)
        rows = await self._rows(texts, labels, choices)
        return await compare(before.fitted, self.fitted, rows, progress or quiet)

    async def tune(
        self,
        *,
        error_coverage: float | None = None,
        trigger_rate: float | None = None,
        threshold: float | None = None,
        max_error: float | None = None,
        review_rate: float | None = None,
        fast_lane: float | Literal["all"] | None = None,
        model_share: float | None = None,
        student_share: float | Literal["auto"] | None = None,
        traces: Traces | None = None,
        report: StrPath | None = None,
    ) -> "Tuning":
        """As `ucpof.tune`, which says what the rules mean, but in memory. `report` names an HTML file."""
        with fork_unsafe():
            from ucpof.training.tuning import describe, tuned, tuning_settings

        settings = tuning_settings(
            error_coverage,
            trigger_rate,
            threshold,
            max_error,
            review_rate,
            fast_lane,
            model_share,
            student_share,
        )
        async with self._changing.slot():
            after = await asyncio.to_thread(tuned, self.fitted, settings, traces)
            if report is not None:
                from ucpof.evaluation.report import check_report_path, write_report
                from ucpof.evaluation.results import replayed

                path, title = check_report_path(report), f"Tuning on {len(after.trace_set.traces):,} rows"
                await asyncio.to_thread(lambda: write_report(path, title, replayed(after), after))
            await self._replace(after, None)
        return await asyncio.to_thread(describe, after)

    async def calidist_confidence(self, text: str, *, timeout: float | None = None) -> float:
        """The confidence of `classify`'s answer after distractors. It needs a saved CaliDist audit."""
        from ucpof.evaluation.audits.calidist import audited_confidence

        saved = _require_audit(self.fitted.valid_audits.calidist, "calidist")
        async with self._asking(text, None, timeout) as (pipeline, item):
            return await audited_confidence(pipeline, item, saved)

    async def verify(self, text: str, *, timeout: float | None = None) -> bool:
        """Whether `classify`'s answer passes both thresholds of a saved B-score audit."""
        from ucpof.evaluation.audits.b_score import verified

        saved = _require_audit(self.fitted.valid_audits.verifier, "b-score")
        async with self._asking(text, None, timeout) as (pipeline, item):
            return await verified(pipeline, item, saved)

    async def trace(self, texts: Texts, labels: Labels = (), *, progress: Progress | None = None) -> Traces:
        """Run both passes on labelled texts, to replay or tune with. They should be no examples."""
        self.fitted.task.check_supports("traced")
        with self._call():
            rows, fitted, models = await self._rows(texts, labels), self.fitted, self._pipeline
            as_examples(rows, fitted.labels)  # An unknown label shows before any model opens.
            sample = Sample.of(rows, texts).after(fitted.history)
            return Traces(await record(sample, fitted, await models.get(), progress or quiet), fitted.rules)

    async def prompt(self, text: str, *, reflection: bool = False) -> str:
        """The first pass's prompt for `text`, or the reflection's, exactly as the model gets it."""
        if reflection and (llm := self.fitted.model.llm) and not llm.prompts.neighbors:
            raise InputError("This classifier retrieves no neighbors, so it has no reflection prompt.")
        choices = self.fitted.task.easy_item.choices or None  # No prompt shows them.
        async with self._asking(text, choices, None) as (pipeline, item):
            passes, query = await pipeline.passes(), await pipeline.query(item)
            async with pipeline.limiter.slot():
                [first] = await passes.first([query])
            context = await pipeline.retrieve(query, first)
            prompt, reflections = await passes.write(context, content_free=False)
            return await passes.backend.tokenizer.render(reflections[0] if reflection else prompt)

    async def aclose(self) -> None:
        """Close the models, and give their memory back. A later call opens them again."""
        async with self._changing.slot():
            await _close(self._pipeline)

    async def __aenter__(self) -> Self:
        pipeline = await self._pipeline.get()
        if self.fitted.model.llm:  # Or a service would learn of a missing one from a hard text.
            with starting(self.fitted.model):
                await pipeline.passes()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _become(self, fitted: Fitted, opened: Pipeline | None) -> None:
        """Nothing is awaited here, so no call can see one without the other."""
        self.fitted = fitted
        self._pipeline = Lazy(partial(_open, fitted), opened)

    async def _replace(self, fitted: Fitted, opened: Pipeline | None) -> None:
        """Closes the old models once the calls that use them have ended."""
        old, running, self._running = self._pipeline, self._running, set()
        self._become(fitted, opened)
        while running:
            await asyncio.sleep(0.05)
        await _close(old)

    @asynccontextmanager
    async def _asking(
        self, text: str, choices: Iterable[Label] | None, timeout: float | None
    ) -> AsyncIterator[tuple[Pipeline, Item]]:
        with self._call():
            async with deadline(timeout):
                item = await self._item(text, choices)
                yield await self._pipeline.get(), item

    @asynccontextmanager
    async def _embedding(self, texts: Iterable[str]) -> AsyncIterator[tuple[Fitted, list[str], "Embedder"]]:
        self.fitted.task.check_supports("given examples")
        with self._call():
            checked = await self._texts(texts)
            fitted, pipeline = self.fitted, await self._pipeline.get()
            yield fitted, checked, pipeline.embedder or await fitted.model.open_embedder()

    @contextmanager
    def _call(self) -> Iterator[None]:
        with self._admission.call(), self._using_models():
            yield

    @contextmanager
    def _using_models(self) -> Iterator[None]:
        (running := self._running).add(call := object())
        try:
            yield
        finally:
            running.remove(call)

    async def _plan(
        self, texts: Texts, labels: Labels, hold_out: bool, new_labels: Sequence[str]
    ) -> Callable[[Fitted], Edit]:
        with fork_unsafe():
            from ucpof.labelling.sampled import plan_rows

        check_editable(self.fitted)
        rows, table = await self._rows(texts, labels), texts if isinstance(texts, Labelled) else None
        covered = table.covers if table else named_columns(labels)
        return lambda fitted: plan_rows(
            fitted, with_kept_labels(fitted, rows, covered) if covered else rows, table, hold_out, new_labels
        )

    async def _edit(self, plan: Callable[[Fitted], Edit], dry_run: bool, progress: Progress | None) -> str:
        with fork_unsafe():
            from ucpof.labelling.applying import apply_edit

        with self._admission.call():
            async with self._changing.slot():
                before = self.fitted
                edit = await asyncio.to_thread(plan, before)
                if dry_run or not edit.changes(before):
                    outcome = "Nothing was saved." if dry_run else "Nothing changed."
                    return "\n".join(filter(None, [*edit.notes, outcome, before.staleness]))
                after, pipeline = await apply_edit(before, edit, self._pipeline, progress or quiet)
                staleness = await asyncio.to_thread(lambda: after.staleness)
                if pipeline:
                    self._become(after, pipeline)
                elif edit.relabelled:
                    await self._replace(after, None)
                self.fitted = after
        if before.error_guarantee and staleness:
            warnings.warn(staleness, stacklevel=3)
        lost = before.model.student and not after.model.student
        off = "The student has not learnt this, so the embedder answers every text until a refit." * bool(
            lost
        )
        return "\n".join(filter(None, [*edit.notes, off, staleness]))

    async def _texts(self, texts: Iterable[str], name: str = "texts") -> list[str]:
        return await asyncio.to_thread(check_texts, await _read(texts, name), name, self.fitted.task.form)

    async def _rows(
        self, texts: Texts, labels: Iterable[Any], choices: Iterable[Any] | None = None
    ) -> list[LabelledRow]:
        if isinstance(texts, Labelled):
            return texts.rows
        task, columns = self.fitted.task, list[Iterable[Any]]([await _read(texts, "texts")])
        columns.append(labels if hasattr(labels, "shape") else await _read(labels, "labels"))
        if choices is not None:
            columns.append(await _read(choices, "choices"))
        if task.shares_labels != (choices is None):
            task.check_item(task.easy_item.text, choices, "[0]")  # It refuses them as `classify_many` does.
        return await asyncio.to_thread(task.check_rows, columns, "", self.labels)

    async def _item(self, text: object, choices: Iterable[Any] | None, index: str = "") -> Item:
        """What may be HTML is parsed off the event loop."""
        check = partial(self.fitted.task.check_item, text, choices, index)
        return await asyncio.to_thread(check) if isinstance(text, str) and may_be_html(text) else check()

    async def _items(
        self, texts: Iterable[Any] | AsyncIterable[Any], choices: Iterable[Any] | None
    ) -> AsyncIterator[Item]:
        """Pairs them by position and checks them, as they are read."""
        lists, row = iter(() if choices is None else check_collection(choices, "choices")), 0
        async for text in each(
            texts if isinstance(texts, AsyncIterable) else check_collection(texts, "texts")
        ):
            yield await self._item(text, next(lists, None), f"[{row}]")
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
            with self._using_models():
                async with deadline(timeout):
                    return (await (await (models or self._pipeline).get()).serve(item)).prediction

        async with aclosing(in_order(predict, items, 2 * self.config.serving.concurrency)) as predictions:
            async for prediction in predictions:
                yield prediction


async def _read(values: Iterable[Any], name: str) -> list[Any]:
    """On the event loop, since a source such as a database cursor may belong to this thread."""
    return [value async for value in each(check_collection(values, name))]


def review(
    path: StrPath,
    classifier: Classifier | None = None,
    *,
    limit: int = 100,
    random_share: float = 0.2,
    seed: int = 0,
    options: TableOptions = _FOUND_OUT,
    notify: Notify = ignore,
) -> Sheet:
    """A sheet of a classified table's most doubtful rows, and of a random share of all its rows."""
    options = classifier.table_options(options, notify) if classifier else options
    with open_table(path, options, notify) as table:
        return review_sheet(
            table, options, limit, random_share, seed, notify, classifier.fitted if classifier else None
        )


async def _open(fitted: Fitted) -> Pipeline:
    fitted.warn_if_void()
    return await fitted.open()


async def _close(models: Lazy[Pipeline]) -> None:
    if pipeline := await models.release():
        await pipeline.aclose()
        del pipeline
        await release_memory()


def _require_audit(saved: dict[str, float] | None, method: str) -> dict[str, float]:
    if saved is None:
        raise InputError(
            f"This classifier has no {method} audit, or has changed since. Audit its folder and load it."
        )
    return saved
