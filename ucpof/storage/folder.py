"""Reads and writes a classifier's folder. At every moment it holds the old classifier or the new one."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from itertools import count
from operator import and_
from pathlib import Path
from typing import Self

from ucpof.errors import FolderError
from ucpof.storage.archive import ARCHIVE, Archive, read_part, split_version
from ucpof.storage.folder_format import MANIFEST, PART, Built, decode, encode, plain_files, plain_name
from ucpof.storage.migrations import Parts
from ucpof.system.files import write_atomically

_LOCK = ".ucpof-lock"
# Under the folder's lock, it is given the versions so far and the new manifest, to add that to them.
Keep = Callable[[Archive, bytes], None]


def read_parts(path: str | os.PathLike[str], build: Callable[[Parts], Built]) -> tuple[Built, bytes]:
    """What `build` makes of the parts of a folder or of `DIR@VERSION`, and the manifest that listed them."""
    folder, version = split_version(path)
    with _explained(folder, "read"):
        while True:
            manifest = newest = _manifest(folder)
            if version is not None:
                manifest = Archive.of(folder, newest).find(version).manifest.encode()
            try:
                return decode(manifest, partial(read_part, folder), build), manifest
            except FileNotFoundError as error:
                problem = f"is damaged: {Path(error.filename).name} is missing. Restore it from a copy"
            except ValueError as error:
                problem = str(error)
            if newest == (folder / MANIFEST).read_bytes():  # Otherwise it was saved anew meanwhile.
                raise FolderError(f"{Path(path).expanduser()} {problem}.")


def read_archive(path: str | os.PathLike[str]) -> Archive:
    folder = _whole_folder(path)
    with _explained(folder, "read"):
        return Archive.of(folder, _manifest(folder))


def _manifest(folder: Path) -> bytes:
    if not folder.is_dir():
        problem = "is a file" if folder.exists() else "does not exist"
        raise FolderError(f"{folder} {problem}. Give the folder that a classifier was saved in.")
    if not (folder / MANIFEST).is_file():
        raise FolderError(f"{folder} holds no classifier: {MANIFEST} is missing.")
    return (folder / MANIFEST).read_bytes()


def _whole_folder(path: str | os.PathLike[str]) -> Path:
    folder, version = split_version(path)
    if version is not None:
        raise FolderError(
            f"{os.fspath(path)} is one version of {folder}, and cannot be changed. Name the folder alone, "
            "and roll back first if you want to go on from that version."
        )
    return folder


def write_parts(
    parts: Parts, path: str | os.PathLike[str], keep: Keep, replacing: bytes | None = None
) -> bytes:
    """Returns the new manifest. Given the one that it is `replacing`, it refuses to replace any other."""
    folder, files = Path(path).expanduser(), encode(parts)
    if not _write(
        files, folder, keep, lambda there: replacing is None or read_manifest(there) in (None, replacing)
    ):
        raise FolderError(
            f"Another program changed {folder} after this classifier was read from it, so nothing was "
            "saved. Read it again and repeat the change, or save in another folder."
        )
    return files[MANIFEST]


@dataclass(frozen=True)
class Destination:
    """A folder that is claimed before long work, with the manifest that it held then."""

    path: Path
    manifest: bytes | None

    @classmethod
    def claim(cls, path: str | os.PathLike[str], *, overwrite: bool) -> Self:
        if (manifest := read_manifest(path)) is not None and not overwrite:
            raise FolderError(
                f"{os.fspath(path)} holds a classifier already. To replace it, pass --overwrite."
            )
        check_writable(path)
        return cls(Path(path).expanduser(), manifest)

    def write(self, parts: Parts, keep: Keep) -> bytes:
        """Where another classifier was saved there meanwhile, it saves beside that one and raises."""
        folder, files = self.path, encode(parts)
        if _write(files, folder, keep, lambda there: read_manifest(there) in (None, self.manifest)):
            return files[MANIFEST]
        problem = f"Another command saved a classifier in {folder} meanwhile, and that one was kept."
        try:
            for spare in (Path(f"{folder.resolve()}-{number}") for number in count(2)):
                if not spare.exists() and _write(
                    files, spare, keep, lambda there: not holds_classifier(there), like=folder
                ):
                    break
        except FolderError as error:
            raise FolderError(f"{problem} This one was not saved: {error} Choose another folder.") from None
        raise FolderError(
            f"{problem} This one was saved in {spare}. Use it from there, or swap the two folders."
        )


def read_manifest(path: str | os.PathLike[str]) -> bytes | None:
    """It names all other files by their checksums. None where the folder holds no classifier."""
    folder = Path(path).expanduser()
    with _explained(folder, "read"):
        return (folder / MANIFEST).read_bytes() if holds_classifier(folder) else None


def _write(
    files: dict[str, bytes],
    folder: Path,
    keep: Keep,
    may_write: Callable[[Path], bool],
    like: Path | None = None,
) -> bool:
    """Asks `may_write` under the folder's lock, and returns its answer. It is as private as `like`."""
    from filelock import FileLock

    check_writable(folder)
    with _explained(folder, "written"):
        folder.mkdir(like.stat().st_mode if like else 0o777, parents=True, exist_ok=True)
        with FileLock(folder / _LOCK):
            if not may_write(folder):
                return False
            archive = Archive.of(folder, read_manifest(folder), lenient=True)
            keep(archive, files[MANIFEST])
            _replace_files(folder, files, archive, strictest_mode(like or folder))
    return True


def strictest_mode(folder: Path) -> int | None:
    """The permissions that all of a classifier's files have, which new ones must not exceed."""
    own = (file for file in folder.iterdir() if file.name == MANIFEST or PART.match(file.name))
    modes = [file.stat().st_mode & 0o666 for file in own]
    return reduce(and_, modes) | 0o600 if modes else None


def _replace_files(folder: Path, files: dict[str, bytes], archive: Archive, mode: int | None) -> None:
    claimed, kept = plain_files(read_manifest(folder) or b""), {_LOCK, ARCHIVE, *map(plain_name, files)}
    for name in plain_files(files[MANIFEST]):
        if name not in claimed and (folder / name).exists():
            raise FolderError(f"{folder} holds a {name} that is not its classifier's. Move that away.")
    written = []
    for name, content in files.items():
        if name == MANIFEST:
            archive.write(mode)
        if not (file := folder / plain_name(name)).is_file() or file.read_bytes() != content:
            write_atomically(folder / name, content, mode)
            written.append(name)
    for name in written:
        if name != plain_name(name):
            (folder / name).replace(folder / plain_name(name))
    own = (file for file in folder.iterdir() if _is_ours(file.name) or file.name in claimed)
    archive.take([file for file in own if file.name not in kept])


def holds_classifier(path: str | os.PathLike[str]) -> bool:
    return (Path(path).expanduser() / MANIFEST).is_file()


def check_writable(path: str | os.PathLike[str]) -> None:
    """Cheap enough to ask before fitting, so that no model time is lost to a wrong path."""
    folder = _whole_folder(path)
    with _explained(folder, "written"):
        existing = next(location for location in (folder, *folder.absolute().parents) if location.exists())
        if not existing.is_dir():
            raise FolderError(f"{existing} is a file, so no classifier folder can go there.")
        if existing == folder and not holds_classifier(folder):
            others = [
                file.name for file in folder.iterdir() if not _is_ours(file.name) and file.name[0] != "."
            ]
            if others:
                raise FolderError(
                    f"{folder} holds other files, such as {min(others)}. Choose an empty or new folder."
                )
        tempfile.TemporaryFile(dir=existing).close()


def _is_ours(name: str) -> bool:
    return bool(PART.match(name)) or name.startswith(".ucpof-")


@contextmanager
def _explained(folder: Path, verb: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FolderError(f"{folder} cannot be {verb}: {error.strerror or error}.") from None
