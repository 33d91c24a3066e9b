"""The earlier versions of a folder: a list of their manifests, and the parts that only they still need.

The list is written before the folder's manifest, so that the manifest alone says whether a save happened.
"""

import hashlib
import logging
import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from ucpof.errors import FolderError
from ucpof.storage.folder_format import MANIFEST, Built, decode, encode, part_names, plain_name
from ucpof.storage.migrations import Header, Parts, check_header, explain
from ucpof.system.files import write_atomically

logger = logging.getLogger(__name__)

ARCHIVE = ".ucpof-versions"
MAX_EARLIER = 10
_LIST, _FORMAT = "versions.json", Header(format="ucpof-versions", version=1)


class Entry(BaseModel):
    """`checksum` is that of the manifest as it was saved, before any text was erased from the version.

    A `fitted` version needed no refit. That is None for one that was saved without a list.
    """

    number: int
    time: datetime
    change: str = ""
    fitted: bool | None = None
    checksum: str
    manifest: str


class _List(Header):
    versions: list[Entry]


@dataclass
class Archive:
    """`entries` are the oldest first, and end with the folder's own version."""

    folder: Path
    entries: list[Entry] = field(default_factory=list)
    _unwritten: dict[str, bytes] = field(default_factory=dict)

    @classmethod
    def of(cls, folder: Path, manifest: bytes | None, *, lenient: bool = False) -> Self:
        """Where it is `lenient`, a list that cannot be read is given up, so that it costs no new fit."""
        if manifest is None:
            return cls(folder)
        try:
            entries = _read_list(folder / ARCHIVE / _LIST)
        except ValueError as error:
            if not lenient:
                raise FolderError(f"The list of versions in {folder} {error}.") from None
            logger.warning("The earlier versions in %s are lost, since their list %s.", folder, error)
            entries = []
        archive, checksum = cls(folder, entries), _checksum(manifest)
        if [each.checksum == checksum for each in entries[-2:]] == [True, False]:  # A save was cut short.
            entries.pop()
        if not entries or entries[-1].checksum != checksum:
            archive.append(manifest, time=(folder / MANIFEST).stat().st_mtime)
        entries[-1].manifest = manifest.decode(errors="replace")
        return archive

    def find(self, number: int) -> Entry:
        for entry in self.entries:
            if entry.number == number:
                return entry
        kept = ", ".join(str(each.number) for each in self.entries)
        raise FolderError(f"{self.folder} has no version {number!r}. It keeps these: {kept}.")

    def read(self, entry: Entry, build: Callable[[Parts], Built]) -> Built:
        """Raises as `decode` does, or a FileNotFoundError."""
        return decode(entry.manifest.encode(), partial(read_part, self.folder), build)

    def append(
        self, manifest: bytes, change: str = "", fitted: bool | None = None, time: float | None = None
    ) -> None:
        when = datetime.now(UTC) if time is None else datetime.fromtimestamp(time, UTC)
        self.entries.append(
            Entry(
                number=self.entries[-1].number + 1 if self.entries else 1,
                time=when.replace(microsecond=0),
                change=change,
                fitted=fitted,
                checksum=_checksum(manifest),
                manifest=manifest.decode(errors="replace"),
            )
        )

    def is_newest(self, manifest: bytes) -> bool:
        return bool(self.entries) and self.entries[-1].checksum == _checksum(manifest)

    def rewrite(self, entry: Entry, parts: Parts) -> None:
        files = encode(parts)
        entry.manifest = files.pop(MANIFEST).decode()
        self._unwritten |= {name: content for name, content in files.items() if not self._has(name)}

    def prune(self) -> None:
        """The last fitted version stays however old it is, since a refit is compared with it."""
        last = [each for each in self.entries if each.fitted][-1:]
        recent = self.entries[-1 - MAX_EARLIER :]
        self.entries = last + recent[1:] if last and last[0] not in recent else recent

    def write(self, mode: int | None) -> None:
        """All that the versions need, before the folder's manifest is replaced."""
        path = self.folder / ARCHIVE
        if not path.exists() and len(self.entries) < 2:
            return
        access = (0o666 if mode is None else mode) | 0o600
        access |= (access & 0o444) >> 2
        path.mkdir(access, exist_ok=True)
        with suppress(PermissionError):  # It may be a colleague's.
            path.chmod(access | path.stat().st_mode & 0o7000)
        for name in self._unwritten.keys() & self._needed():
            write_atomically(path / name, self._unwritten[name], mode)
        content = _List(**dict(_FORMAT), versions=self.entries).model_dump_json(indent=1)
        write_atomically(path / _LIST, content.encode() + b"\n", mode)

    def take(self, retired: list[Path]) -> None:
        """After the manifest: it keeps those of the folder's `retired` files that it needs, and no other."""
        path, needed = self.folder / ARCHIVE, self._needed()
        for file in retired:
            with suppress(OSError):
                file.replace(path / file.name) if file.name in needed else file.unlink()
        if len(self.entries) < 2 and self.entries[-1].number == 1:
            shutil.rmtree(path, ignore_errors=True)
        for file in list(path.glob("*")):
            if file.name != _LIST and (file.name not in needed or (self.folder / file.name).exists()):
                file.unlink()

    def _needed(self) -> set[str]:
        return {name for entry in self.entries for name in part_names(entry.manifest.encode())}

    def _has(self, name: str) -> bool:
        return (self.folder / name).exists() or (self.folder / ARCHIVE / name).exists()


def read_part(folder: Path, name: str) -> bytes:
    """A part has its checksum for a name until the save ends, and after a save that was cut short."""
    for path in folder / name, folder / ARCHIVE / name:
        with suppress(FileNotFoundError):
            return path.read_bytes()
    return (folder / plain_name(name)).read_bytes()


def split_version(path: str | os.PathLike[str]) -> tuple[Path, int | None]:
    """`DIR@3` is version 3 of the classifier in DIR, unless something has that very name."""
    whole = Path(path).expanduser()
    found = re.fullmatch(r"(.+)@([0-9]{1,18})", str(whole), re.DOTALL)
    if found and not whole.exists() and Path(found[1], MANIFEST).is_file():
        return Path(found[1]), int(found[2])
    return whole, None


def _read_list(path: Path) -> list[Entry]:
    try:
        check_header(content := path.read_bytes(), _FORMAT, path.name)
    except FileNotFoundError:
        return []
    try:
        return _List.model_validate_json(content).versions
    except ValueError as error:
        raise ValueError(f"is damaged: {explain(error)}") from None


def _checksum(manifest: bytes) -> str:
    return hashlib.sha256(manifest).hexdigest()[:16]
