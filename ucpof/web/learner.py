"""Keeps the classifier in step with the journal and with its folder, in the background.

It learns in memory after every label, and saves only now and then: each save is a version, and a folder keeps
only a few. Learning an entry twice changes nothing, so after any trouble it starts over from the folder.
"""

import asyncio
import time
import warnings
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import islice
from typing import TYPE_CHECKING

from ucpof import NO_LABEL, Classifier, Columns, FolderError, LabelSpec, Prediction
from ucpof.data.labels import Target, label_set
from ucpof.data.texts import LabelledRow
from ucpof.tables import Labelled
from ucpof.tables.labels.random_slice import whole_slice
from ucpof.tables.names import is_unnamed
from ucpof.web.journal import Entry, Labels
from ucpof.web.ledger import Ledger, Snapshot
from ucpof.web.tasks import explained
from ucpof.web.workspace import Workspace

if TYPE_CHECKING:  # The first text need not wait for scikit-learn.
    from ucpof import Outlook

# The texts that it chooses among. They are embedded a step at a time, so that the first guesses come early.
FIRST_CANDIDATES, MORE_CANDIDATES, MAX_CANDIDATES = 200, 400, 3000
SUGGESTED = 60
SELF_TRAINING_TEXTS = 600
POLL_SECONDS, WATCH_SECONDS, RETRY_SECONDS, IDLE_SECONDS = 0.1, 1, 15, 60


class Learner:
    """Its coroutines run on one event loop. Other threads only read its attributes.

    `guesses` has the most useful texts in order, and `outlook` is as of the snapshot `measured`.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._lock = workspace, asyncio.Lock()
        self.guesses = dict[str, Prediction]()
        self.outlook: Outlook | None = None
        self.measured: Snapshot | None = None
        self.activity = self.problem = ""
        self.candidates = 0
        self._learnt = set[int]()  # The numbers of the entries that the classifier in memory has.
        self._saved = workspace.classifier and workspace.classifier.fitted
        self._learnt_at = self._watched_at = 0.0
        self._learnt_for: object = None
        self._ranked_for: object = None
        # The page says so itself.
        warnings.filterwarnings("ignore", ".* changed since the classifier was measured", UserWarning)

    async def run(self) -> None:
        while True:
            try:
                await self._step()
                self.activity = self.problem = ""
            except Exception as error:
                self.activity, self.problem = "", explained(error)
                await asyncio.sleep(RETRY_SECONDS)
            await asyncio.sleep(POLL_SECONDS)

    @asynccontextmanager
    async def editing(self, *, everything: bool = False) -> AsyncIterator[Classifier]:
        """The classifier with the journal's labels, saved before and after. A failure undoes the block.

        It learns `everything` even where that ends a guarantee.
        """
        workspace = self._workspace
        async with self._lock:
            try:
                await self._follow_folder()
                await self._learn(everything)
                await self._save()
                yield self._classifier
            except BaseException:
                if workspace.classifier and workspace.classifier.fitted is not self._saved:
                    workspace.manifest = None
                raise
            saving = asyncio.ensure_future(self._save())
            with suppress(asyncio.CancelledError):  # It is too late for that.
                await asyncio.shield(saving)
            await saving
            await self._follow_folder()

    async def close(self) -> None:
        if self._workspace.classifier:
            try:
                if self._workspace.file and self._workspace.journal.entries:
                    async with self.editing():
                        pass
            finally:
                await self._classifier.aclose()

    def start_over(self) -> None:
        """After a refit, whose embedder has embedded no candidate yet."""
        self.candidates = 0

    @property
    def _classifier(self) -> Classifier:
        assert self._workspace.classifier
        return self._workspace.classifier

    async def _step(self) -> None:
        workspace = self._workspace
        if not (workspace.file and workspace.has_labels):
            return
        if not self._lock.locked():  # During a refit it goes on suggesting, with the classifier as it was.
            async with self._lock:
                if not workspace.manifest or time.monotonic() > self._watched_at + WATCH_SECONDS:
                    await self._follow_folder()
                if self._learnt_for != (workspace.journal.changes, workspace.file, workspace.snapshot):
                    await self._learn(everything=False)
                elif self._learnt and time.monotonic() > self._learnt_at + IDLE_SECONDS:
                    await self._save_unless_changed()
        if workspace.classifier:
            await self._rank()
            await self._measure()

    async def _follow_folder(self) -> None:
        """Fits the first classifier, or takes over one that another program has saved."""
        workspace, old = self._workspace, self._workspace.classifier
        manifest, self._watched_at = await asyncio.to_thread(workspace.saved_manifest), time.monotonic()
        if manifest and manifest != workspace.manifest:
            await asyncio.to_thread(workspace.load)
            self._saved, self._learnt, self.candidates = self._classifier.fitted, set(), 0
            if old:
                await old.aclose()
        elif not old:
            await self._fit()

    async def _fit(self) -> None:
        workspace, self.activity = self._workspace, "Getting ready"
        file, columns = (ledger := workspace.ledger()).file, ledger.file.options.text_columns
        classifier = await Classifier.fit(
            label_set=[LabelSpec(**each) for each in workspace.journal.settings["labels"]],
            unlabelled=[] if workspace.multi_label else list(islice(file.free.values(), SELF_TRAINING_TEXTS)),
            multi_label=workspace.multi_label,
            config=workspace.new_config(columns),
            columns=Columns(() if len(columns) == 1 and is_unnamed(columns[0]) else columns),
        )
        if await asyncio.to_thread(workspace.saved_manifest):
            await classifier.aclose()
            return await self._follow_folder()
        workspace.classifier = classifier
        return await self._save()

    async def _learn(self, everything: bool) -> None:
        """While a guarantee holds, new examples wait in the journal, since learning them would end it."""
        workspace, classifier = self._workspace, self._classifier
        changes, ledger = workspace.journal.changes, workspace.ledger()
        before, teaches = classifier.fitted, everything or not classifier.error_guarantee
        fresh = [
            e for e in ledger.entries if e.number not in self._learnt and (teaches or e.kind == "random")
        ]
        try:
            await self._teach([each for each in fresh if each.kind == "example"], ledger)
            await self._hold_out([each for each in fresh if each.kind == "random"], ledger)
        finally:
            if classifier.fitted is not before:
                workspace.snapshot = await asyncio.to_thread(Snapshot.of, classifier)
        self._learnt |= {each.number for each in fresh}
        self._learnt_for, self._learnt_at = (changes, ledger.file, workspace.snapshot), time.monotonic()

    async def _teach(self, entries: Sequence[Entry], ledger: Ledger) -> None:
        if given := [(each.text, each.labels) for each in entries if each.labels is not None]:
            self.activity = "Learning"
            rows = [LabelledRow(text, self.target(labels, ledger), "The page") for text, labels in given]
            await self._classifier.add(Labelled(rows, (), "label"), new_labels=_new_labels(entries))
        if taken_back := [each.text for each in entries if each.labels is None]:
            await self._classifier.unlearn(taken_back)

    async def _hold_out(self, entries: Sequence[Entry], ledger: Ledger) -> None:
        """Only the rows up to the first one without a label are a random sample."""

        def row(key: str, text: str) -> LabelledRow:
            return LabelledRow(text, self.target(ledger.random[key].labels, ledger), f"The random row {key}")

        if again := [e for e in entries if e.labels is not None and e.key in ledger.snapshot.held]:
            rows = [row(each.key, each.text) for each in again]
            await self._classifier.correct_validation(Labelled(rows, (), "label"))
        if any(each.row_id not in ledger.snapshot.fair for each in ledger.complete_rows):
            # Rows that share a text are still rows of their own.
            by_id = {e.row_id: row(e.key, e.text)._replace(location=e.row_id) for e in ledger.complete_rows}
            await self._classifier.hold_out(Labelled(list(by_id.values()), (), "label", whole_slice(by_id)))

    def target(self, labels: Labels, ledger: Ledger) -> Target:
        spelt = list(map(ledger.spelt, labels))
        return label_set(spelt) if self._workspace.multi_label else next(iter(spelt), NO_LABEL)

    async def _save_unless_changed(self) -> None:
        """If another program was first, the next step learns the journal on top of its classifier."""
        try:
            await self._save()
        except FolderError:
            if await asyncio.to_thread(self._workspace.saved_manifest) == self._workspace.manifest:
                raise
            await self._follow_folder()

    async def _save(self) -> None:
        workspace, classifier = self._workspace, self._classifier
        if (fitted := classifier.fitted) is not self._saved:
            await asyncio.to_thread(classifier.save, workspace.folder, with_overrides=False)
            workspace.manifest, self._saved = classifier.manifest_of(workspace.folder), fitted
            workspace.snapshot = await asyncio.to_thread(Snapshot.of, classifier)

        def is_settled(entry: Entry) -> bool:
            held = entry.key in workspace.snapshot.held
            return entry.kind == "example" or held == (entry.labels is not None)

        settled = [e for e in workspace.journal.entries if e.number in self._learnt and is_settled(e)]
        await asyncio.to_thread(workspace.journal.drop, settled)
        self._learnt = set()

    async def _rank(self) -> None:
        workspace, classifier = self._workspace, self._classifier
        info, changes = workspace.snapshot.info, workspace.journal.changes
        state = info and info.fingerprint, workspace.file, changes // (SUGGESTED // 3)
        before, more = self.candidates, 0 if self._lock.locked() else MORE_CANDIDATES  # A refit comes first.
        count = min(before + more, MAX_CANDIDATES) if before else FIRST_CANDIDATES
        if (state, count) == (self._ranked_for, before):
            return
        self.activity, ledger = "Choosing texts", workspace.ledger()
        keys = list(islice(ledger.open_texts(), count))
        found = await classifier.suggest([ledger.file.texts[key] for key in keys], SUGGESTED) if keys else []
        guesses = await classifier.guess([each.text for each in found]) if found else []
        self.guesses = {keys[each.index]: guess for each, guess in zip(found, guesses, strict=True)}
        if self.candidates == before:
            self.candidates, self._ranked_for = count if len(keys) == count else MAX_CANDIDATES, state

    async def _measure(self) -> None:
        if (snapshot := self._workspace.snapshot) is not self.measured:
            self.activity = "Measuring"
            self.outlook, self.measured = await self._classifier.outlook(), snapshot


def _new_labels(entries: Sequence[Entry]) -> list[str]:
    return list(dict.fromkeys(label for each in entries if each.new for label in each.labels or ()))
