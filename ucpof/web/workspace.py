"""A classifier's folder while the page has it open, with the page's own files in it."""

import hashlib
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ucpof import Classifier, Config
from ucpof.data.labels import check_label, fits_no_label
from ucpof.errors import FolderError, InputError
from ucpof.system.files import PAGE_FILES, PAGE_FOLDER, PAGE_JOURNAL
from ucpof.tables import TableOptions
from ucpof.web.journal import Entry, Journal, Kind, Labels
from ucpof.web.ledger import Ledger, Snapshot
from ucpof.web.text_file import TextFile

MAX_FILE_BYTES = 256 * 2**20
# What says how to read a file, as opposed to what a classifier adds to that.
READING_OPTIONS = ("text_columns", "format", "sheet", "encoding", "separator", "header", "skip_rows")
_DIGEST = re.compile("[0-9a-f]{16}")


@dataclass(frozen=True)
class Settings:
    """A new classifier gets the `preset` with the `overrides`. A saved one takes them as `load` does."""

    preset: str = "fast"
    overrides: Mapping[str, Any] = field(default_factory=dict)


class Workspace:
    """It reads only copies of the files that it was given, so a folder cannot point it at another file.

    `offered` is the copy whose columns are not confirmed yet, and `draft` its texts once they are read.
    `manifest` is what the folder held when `classifier` was last read or saved.
    """

    def __init__(self, folder: Path, settings: Settings, stack: ExitStack) -> None:
        self.folder, self.settings, self._own = folder, settings, folder / PAGE_FOLDER
        self.classifier: Classifier | None = None
        self.snapshot, self.manifest = Snapshot(), self.saved_manifest()
        self.load() if self.manifest else self.new_config(())
        self.file: TextFile | None = None
        self.offered: Path | None = None
        self.draft: TextFile | None = None
        self.downloads = dict[str, Path]()
        with _explained(self._own):
            self._own.mkdir(0o700, parents=True, exist_ok=True)
            if link := next((each for each in (self._own, *self._own.rglob("*")) if each.is_symlink()), None):
                raise FolderError(f"{link} is a link, which the page does not follow. Remove it.")
            try:
                stack.enter_context(FileLock(self._own / "lock", timeout=0, thread_local=False))
            except Timeout:
                raise FolderError(
                    f"Another `ucpof ui` has {folder} open. Use the link that it printed, or stop it first."
                ) from None
        self.journal = Journal(self._own / PAGE_JOURNAL)
        stack.callback(self.journal.close)

    def saved_manifest(self) -> bytes | None:
        return Classifier.claim(self.folder, overwrite=True).manifest

    def load(self) -> None:
        """It blocks."""
        classifier = Classifier.load(self.folder, self.settings.overrides)
        if classifier.info.exported or not classifier.labels:
            kind = "an export" if classifier.labels else "a multiple-choice classifier"
            raise InputError(f"{self.folder} holds {kind}, which cannot be given examples.")
        self.classifier, self.snapshot = classifier, Snapshot.of(classifier)
        self.manifest = classifier.manifest_of(self.folder)

    def new_config(self, text_columns: Sequence[str]) -> Config:
        joined = {"text.columns": text_columns} if len(text_columns) > 1 else {}
        return Config.load(self.settings.preset, {**joined, **self.settings.overrides})

    @property
    def has_labels(self) -> bool:
        return bool(self.classifier or self.journal.settings.get("labels"))

    @property
    def multi_label(self) -> bool:
        info = self.snapshot.info
        return info.task == "multi_label" if info else bool(self.journal.settings.get("multi_label"))

    def ledger(self) -> Ledger:
        if not self.file:
            raise InputError("No file is open yet. Choose one first.")
        entries = self.journal.entries  # First, since an entry is dropped only after the snapshot has it.
        declared = tuple(each["label"] for each in self.journal.settings.get("labels", ()))
        return Ledger(self.file, self.snapshot, entries, self.journal.marked("skipped"), declared)

    def label(self, kind: Kind, given: Mapping[str, Sequence[str] | None], new: bool = False) -> None:
        """All of the texts get their labels, or none does. None takes a label back."""
        ledger, entries = self.ledger(), []
        for key, labels in given.items():
            if (text := ledger.text(key)) is None:
                raise InputError("That text is not in the file that is open now, so its label was not saved.")
            if not (ledger.is_held_out(key) if kind == "random" else ledger.may_learn(key)):
                raise InputError(
                    "That text is no random row, so its label was not saved."
                    if kind == "random"
                    else "That text is held out to measure on, so it cannot become an example."
                )
            entries.append(
                Entry(kind, key, text, None if labels is None else self._checked(labels, ledger), new)
            )
        self.journal.write(entries)

    def _checked(self, labels: Sequence[str], ledger: Ledger) -> Labels:
        spelt = (ledger.spelt(str(check_label(each, "The label"))) for each in labels)
        found = tuple(dict.fromkeys(each for each in spelt if not fits_no_label(each)))
        if len(found) > 1 and not self.multi_label:
            raise InputError("This classifier gives a text one label, so several cannot be saved.")
        return found

    def offer(self, name: str, chunks: Iterable[bytes]) -> None:
        """Copies a file into the folder. It blocks."""
        name = re.sub(r'[\x00-\x1f\ud800-\udfff/\\:*?"<>|]', "_", name).strip(". ")[-60:] or "texts"
        digest, size = hashlib.sha256(name.encode()), 0
        with _explained(self._own), tempfile.TemporaryDirectory(dir=self._own) as scratch:
            with (draft := Path(scratch, name)).open("wb") as file:
                for chunk in chunks:
                    check_size(name, size := size + len(chunk))
                    digest.update(chunk)
                    file.write(chunk)
                file.flush()
                os.fsync(file.fileno())
            (path := self._copy(digest.hexdigest()[:16], name)).parent.mkdir(parents=True, exist_ok=True)
            self.offered, self.draft = draft.replace(path), None

    def last_file(self) -> tuple[Path, TableOptions] | None:
        """The one that was open last time, if its copy is still there."""
        noted = self.journal.settings.get("file")
        if not (noted and _DIGEST.fullmatch(noted["digest"])):
            return None
        path, options = self._copy(noted["digest"], Path(noted["name"]).name), noted["options"]
        options = options | {"text_columns": tuple(options["text_columns"])}
        return (path, TableOptions(**options)) if path.is_file() else None

    def reading(self, options: TableOptions) -> TableOptions:
        """With the form in which the classifier takes its texts."""
        if self.classifier:
            return self.classifier.table_options(options)
        return replace(options, form=self.new_config(options.text_columns).text.form())

    def confirm(self) -> None:
        """The draft becomes the file to label, and earlier copies go."""
        if not (file := self.draft):
            raise InputError("No file has been read yet. Choose one, and its column of texts.")
        own, options = (
            file.path.parent.parent,
            {name: getattr(file.options, name) for name in READING_OPTIONS},
        )
        self.journal.note("file", {"digest": file.digest, "name": file.path.name, "options": options})
        self.file, self.offered, self.draft = file, None, None
        for other in (each for each in own.parent.iterdir() if each != own):
            shutil.rmtree(other, ignore_errors=True)

    def output(self, name: str) -> Path:
        """Where to write a result. It goes when another file is opened."""
        with _explained(folder := self.ledger().file.path.parent.with_name("output")):
            folder.mkdir(exist_ok=True)
        return folder / name

    def link(self, path: Path) -> str:
        """An address that nobody can guess, since a browser's download cannot carry the page's key."""
        self.downloads[secret := secrets.token_urlsafe(24)] = path
        return f"/results/{secret}"

    def _copy(self, digest: str, name: str) -> Path:
        return self._own / PAGE_FILES / digest / "input" / name


def check_size(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"{name} is larger than the page's limit of {MAX_FILE_BYTES // 2**20} MiB. Label a random part "
            "of it, and classify the whole with `ucpof classify`."
        )


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FolderError(f"{path} cannot be written: {error.strerror or error}.") from None
