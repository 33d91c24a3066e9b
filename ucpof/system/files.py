"""Writes files whole or not at all."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ucpof.errors import InputError
from ucpof.system.retrieval_package import atomic_file


def write_atomically(path: Path, content: bytes, mode: int | None = None) -> None:
    with atomic_file(path, mode=mode) as file:
        file.write(content)


# In a classifier's folder, what the page keeps: copies of files with their results, and unsaved labels.
PAGE_FOLDER, PAGE_FILES, PAGE_JOURNAL = ".page", "files", "journal.sqlite"


@contextmanager
def in_temporary_folder() -> Iterator[None]:
    """Lack of room in the block is in the folder for temporary files, which may be on another disk."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OSError(
            error.errno,
            f"the folder for temporary files, {tempfile.gettempdir()}, has no room ({error.strerror}). Free "
            "some space there, or set TMPDIR (TMP on Windows) to another folder",
        ) from None


def check_result_path(path: str | os.PathLike[str], suffix: str, *, overwrite: bool) -> Path:
    """Asked before the work, so that no model time is lost to a wrong path."""
    out = Path(path).expanduser()
    if {".htm": ".html"}.get(out.suffix.lower(), out.suffix.lower()) != suffix:
        raise InputError(f"{out}: the name must end in {suffix}.")
    try:
        if out.is_dir():
            raise InputError(f"Cannot write {out}: it is a folder. Name a file.")
        if out.exists() and not overwrite:
            raise InputError(f"{out} exists. Pass --overwrite to replace it, or choose another name.")
        tempfile.TemporaryFile(dir=out.parent).close()
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}.") from None
    return out
