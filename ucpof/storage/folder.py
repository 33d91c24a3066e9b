"""Reads and writes a classifier's folder. At every moment it holds the old classifier or the new one."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from ucpof.errors import FolderError
from ucpof.state.fitted import Fitted
from ucpof.storage.folder_format import MANIFEST, PART, decode, encode
from ucpof.system.files import write_atomically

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
                return decode(lambda name: (folder / name).read_bytes())
            except FileNotFoundError as error:
                if manifest == (folder / MANIFEST).read_bytes():  # Otherwise it was saved anew meanwhile.
                    missing = Path(error.filename).name
                    raise FolderError(
                        f"{folder} is damaged: {missing} is missing. Restore it from a copy."
                    ) from None
            except ValueError as error:
                raise FolderError(f"{folder} {error}.") from None


def write_folder(fitted: Fitted, path: str | os.PathLike[str], *, replacing: Fitted | None = None) -> None:
    """With `replacing`, refuses where another program has changed the folder since that was read."""
    folder = Path(path).expanduser()
    known = replacing.fingerprint if replacing else None
    if not _write(fitted, folder, lambda there: not known or read_folder(there).fingerprint == known):
        raise FolderError(f"Another command changed {folder} meanwhile, so nothing was saved. Run again.")


def write_new_fit(fitted: Fitted, path: str | os.PathLike[str], before: bytes | None) -> None:
    """Replaces only the manifest from `before` the fit. If there is another, saves elsewhere and raises."""
    folder = Path(path).expanduser()
    if _write(fitted, folder, lambda there: read_manifest(there) in (None, before)):
        return
    problem = f"Another command saved a classifier in {folder} during this fit, and that one was kept."
    try:
        for spare in (Path(f"{folder.resolve()}-{number}") for number in count(2)):
            if not spare.exists() and _write(fitted, spare, lambda there: not holds_classifier(there)):
                break
    except FolderError as error:
        raise FolderError(
            f"{problem} This one was not saved: {error} Fit again with another --out."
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
            for name, content in files.items():
                if not (folder / name).is_file() or (folder / name).read_bytes() != content:
                    write_atomically(folder / name, content)
            for file in folder.iterdir():
                if _is_ours(file.name) and file.name not in (*files, _LOCK):
                    with suppress(OSError):
                        file.unlink()
    return True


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
