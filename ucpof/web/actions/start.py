"""Reading a file, and proposing labels for it."""

import asyncio
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Self

from pydantic import Field, field_validator

from ucpof import InputError
from ucpof.system.progress import Progress
from ucpof.tables import TableOptions
from ucpof.tables.options import FORMATS
from ucpof.web.actions.base import Action
from ucpof.web.session import Session
from ucpof.web.tasks import Result
from ucpof.web.text_file import TextFile, first_rows
from ucpof.web.workspace import READING_OPTIONS, check_size

DISCOVERY_TEXTS = 2000


class Read(Action):
    """Reads the file that was offered. With `confirm`, it also opens it if it finds the texts."""

    kind, title = "read", "Reading the file"
    text_columns: tuple[str, ...] = ()
    format: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    header: bool | None = None
    skip_rows: int = Field(default=0, ge=0)
    confirm: bool = False

    @field_validator("format")
    @classmethod
    def _known(cls, given: str | None) -> str | None:
        if given not in (None, *FORMATS):
            raise ValueError(f"it must be one of {', '.join(FORMATS)}")
        return given

    @classmethod
    def of(cls, options: TableOptions, confirm: bool) -> Self:
        return cls(**{name: getattr(options, name) for name in READING_OPTIONS}, confirm=confirm)

    async def run(self, session: Session, progress: Progress) -> Result:
        workspace, notices = session.workspace, list[str]()
        if not (path := workspace.offered):
            raise InputError("There is no file to read. Choose one first.")
        workspace.draft, given = None, self.model_dump(exclude={"confirm"})
        result: Result = {"name": path.name, "options": given, "notices": notices}
        try:
            options = TableOptions(**given)
            result |= await asyncio.to_thread(first_rows, path, workspace.reading(options))
            if columns := result["text_columns"]:
                options = workspace.reading(replace(options, text_columns=columns))
                file = workspace.draft = await asyncio.to_thread(TextFile.read, path, options, notices.append)
                result |= {"rows": file.copies.total(), "texts": len(file.texts)}
        except InputError as error:
            return result | {"problem": str(error)}
        if self.confirm and workspace.draft:
            await asyncio.to_thread(workspace.confirm)
        return result


def open_file(session: Session, path: Path | None, options: TableOptions) -> None:
    """Starts on the file that the command names, or else on the one of last time."""
    workspace, last = session.workspace, session.workspace.last_file()
    if path:
        try:
            check_size(path.name, path.stat().st_size)
            file = path.open("rb")
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
        with file:
            workspace.offer(path.name, iter(partial(file.read, 2**20), b""))
    if last and workspace.offered in (None, last[0]) and options == TableOptions():
        workspace.offered = last[0]
        Read.of(last[1], confirm=True).start(session)
    elif path:
        Read.of(options, confirm=workspace.has_labels).start(session)


class Discover(Action):
    kind, title = "discover", "Proposing labels"
    count: int | None = None

    async def run(self, session: Session, progress: Progress) -> Result:
        from ucpof import discover  # The first text need not wait for scikit-learn.

        file = session.workspace.ledger().file
        # Hashes are in random order. Repeats count, as a topic's size should show.
        keys = sorted(file.free)[:DISCOVERY_TEXTS]
        texts = [file.texts[key] for key in keys for _ in range(file.copies[key])]
        config = session.workspace.new_config(file.options.text_columns)
        found = await discover(texts, self.count, config=config, progress=progress)
        return {"topics": [asdict(each) | {"share": each.size / len(texts)} for each in found.topics]}
