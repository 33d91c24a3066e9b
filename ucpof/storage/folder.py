"""Reads and writes a classifier's folder. At every moment it holds the old classifier or the new one."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path

from ucpof.errors import FolderError
from ucpof.storage.folder_format import MANIFEST, PART, decode, encode, plain_files, plain_name
from ucpof.system.files import write_atomically
from ucpof.training.fitted import Fitted

_LOCK = ".ucpof-lock"


def read_folder(path: str | os.PathLike[str]) -> Fitted:
    folder = Path(path).expanduser()
    with _explained(folder, "read"):
        if not folder.is_dir():
            problem = "is a file" if folder.exists() else "does not exist"
            raise FolderError(f"{folder} {problem}. Give the folder that `ucpof fit --out` wrote.")
        if not (folder / MANIFEST).is_file():
            raise FolderError(f"{folder} holds no classifier: {MANIFEST} is missing.")
        while True:
            manifest = (folder / MANIFEST).read_bytes()
            try:
                return decode(partial(_read_part, folder))
            except FileNotFoundError as error:
                problem = f"is damaged: {Path(error.filename).name} is missing. Restore it from a copy"
            except ValueError as error:
                problem = str(error)
            if manifest == (folder / MANIFEST).read_bytes():  # Otherwise it was saved anew meanwhile.
                raise FolderError(f"{folder} {problem}.")


def _read_part(folder: Path, name: str) -> bytes:
    """A part has its checksum for a name until the save ends, and after a save that was cut short."""
    try:
        return (folder / name).read_bytes()
    except FileNotFoundError:
        return (folder / plain_name(name)).read_bytes()


def write_folder(fitted: Fitted, path: str | os.PathLike[str], *, replacing: Fitted | None = None) -> None:
    """With `replacing`, refuses where another program has changed the folder since that was read."""
    folder = Path(path).expanduser()

    def is_unchanged(there: Path) -> bool:
        if replacing is None:
            return True
        now = read_folder(there)
        return (now.fingerprint, now.other_texts) == (replacing.fingerprint, replacing.other_texts)

    if not _write(fitted, folder, is_unchanged):
        raise FolderError(f"Another command changed {folder} meanwhile, so nothing was saved. Run again.")


def write_new_fit(fitted: Fitted, path: str | os.PathLike[str], before: bytes | None) -> None:
    """Replaces only the manifest from `before` the fit. If there is another, saves elsewhere and raises."""
    folder = Path(path).expanduser()
    if _write(fitted, folder, lambda there: read_manifest(there) in (None, before)):
        return
    problem = f"Another command saved a classifier in {folder} meanwhile, and that one was kept."
    try:
        for spare in (Path(f"{folder.resolve()}-{number}") for number in count(2)):
            if not spare.exists() and _write(fitted, spare, lambda there: not holds_classifier(there)):
                break
    except FolderError as error:
        raise FolderError(
            f"{problem} This one was not saved: {error} Run again with another --out."
        ) from None
    raise FolderError(f"{problem} This one was saved in {spare}. Use it from there, or swap the two folders.")


def read_manifest(path: str | os.PathLike[str]) -> bytes | None:
    """It names all other files by their checksums. None where the folder holds no classifier."""
    folder = Path(path).expanduser()
    with _explained(folder, "read"):
        return (folder / MANIFEST).read_bytes() if holds_classifier(folder) else None


def _write(fitted: Fitted, folder: Path, may_write: Callable[[Path], bool]) -> bool:
    """Asks `may_write` under the folder's lock, and returns its answer."""
    from filelock import FileLock

    files = encode(fitted)
    check_writable(folder)
    with _explained(folder, "written"):
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / _LOCK):
            if not may_write(folder):
                return False
            _replace_files(folder, files)
    return True


def _replace_files(folder: Path, files: dict[str, bytes]) -> None:
    claimed, kept = plain_files(read_manifest(folder) or b""), {_LOCK, *map(plain_name, files)}
    for name in plain_files(files[MANIFEST]):
        if name not in claimed and (folder / name).exists():
            raise FolderError(f"{folder} holds a {name} that is not its classifier's. Move that away.")
    written = []
    for name, content in files.items():
        if not (file := folder / plain_name(name)).is_file() or file.read_bytes() != content:
            write_atomically(folder / name, content)
            written.append(name)
    for name in written:
        if name != plain_name(name):
            (folder / name).replace(folder / plain_name(name))
    for file in folder.iterdir():
        if (_is_ours(file.name) or file.name in claimed) and file.name not in kept:
            with suppress(OSError):
                file.unlink()


def holds_classifier(path: str | os.PathLike[str]) -> bool:
    return (Path(path).expanduser() / MANIFEST).is_file()


def check_writable(path: str | os.PathLike[str]) -> None:
    """Cheap enough to ask before fitting, so that no model time is lost to a wrong path."""
    folder = Path(path).expanduser()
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
