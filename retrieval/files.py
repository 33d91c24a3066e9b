"""The one atomic writer. It lives here because this package must work alone, and ucpof imports it."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO


@contextmanager
def atomic_file(path: Path, draft: Path | None = None) -> Iterator[IO[bytes]]:
    """The block writes `draft`, which then becomes `path` in one step, or is removed if the block fails."""
    draft = draft or path.with_name(f".ucpof-{secrets.token_hex(8)}.partial")
    try:
        draft.unlink(missing_ok=True)
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()
