"""The name and version that every saved file starts with, which are checked first."""

from pydantic import BaseModel, ValidationError


class Header(BaseModel):
    format: str
    version: int


def check_header(content: bytes, expected: Header, name: str = "it") -> int:
    """The version. Raises a ValueError whose message goes on from the name of the file or its folder."""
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
    return found.version


def explain(error: Exception) -> str:
    """The first problem, without the stored values that pydantic would quote."""
    if not isinstance(error, ValidationError):
        return str(error).rstrip(".")
    problem = error.errors()[0]
    return ": ".join(filter(None, [".".join(map(str, problem["loc"])), problem["msg"]]))
