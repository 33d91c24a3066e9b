"""What the saved formats share: a name and version that are checked first, and writes that are atomic."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from ucpof.errors import InputError


class Header(BaseModel):
    format: str
    version: int


def check_header(content: bytes, expected: Header, name: str = "it") -> None:
    """Raises a ValueError whose message goes on from the name of the file or its folder."""
    try:
        found = Header.model_validate_json(content)
    except ValidationError as error:
        raise ValueError(f"is damaged: {name} is not a {expected.format} file ({explain(error)})") from None
    if found.format != expected.format or found.version < 1:
        raise ValueError(f"cannot be used: {name} is not a {expected.format} file")
    if found.version > expected.version:
        raise ValueError(
            f"comes from a newer release of ucpof: it has format version {found.version}, and this release "
            f"reads up to version {expected.version}. Upgrade ucpof"
        )


def explain(error: Exception) -> str:
    """The first problem, without the stored values that pydantic would quote."""
    if not isinstance(error, ValidationError):
        return str(error).rstrip(".")
    problem = error.errors()[0]
    return ": ".join(filter(None, [".".join(map(str, problem["loc"])), problem["msg"]]))


def write_atomically(path: Path, content: bytes) -> None:
    draft = path.with_name(f".ucpof-{secrets.token_hex(8)}.partial")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def check_result_path(path: str | os.PathLike[str], suffix: str, *, overwrite: bool) -> Path:
    """Asked before the work, so that no model time is lost to a wrong path."""
    out = Path(path).expanduser()
    if not out.suffix.lower().startswith(suffix.rstrip("l")):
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
