"""The one atomic writer. It lives here because this package must work alone, and ucpof imports it."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO


@contextmanager
def atomic_file(path: Path, draft: Path | None = None, mode: int | None = None) -> Iterator[IO[bytes]]:
    """The block writes `draft`, which then becomes `path` in one step, or is removed if the block fails.

    From its first byte, the draft has the permissions in `mode`, or else those of the file that it replaces.
    """
    draft = draft or path.with_name(f".ucpof-{secrets.token_hex(8)}.partial")
    if mode is None and path.exists():
        mode = path.stat().st_mode & 0o777
    first_mode = 0o666 if mode is None else mode
    try:
        draft.unlink(missing_ok=True)
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, first_mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if mode is not None:
            draft.chmod(mode)  # The umask has had its say so far.
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()
