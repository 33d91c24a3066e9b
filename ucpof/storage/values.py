"""Dataclasses to plain JSON values and back, with every field checked.

A field's name is its saved key, so adding or renaming one takes a step in `migrations.py`.
"""

from functools import cache
from typing import Any, TypeVar, cast

from pydantic import ConfigDict, TypeAdapter, ValidationError

from ucpof.storage.migrations import explain

Value = TypeVar("Value")

# The fields that are saved under another key.
_KEYS = {
    "centroid_similarity": "familiarity",
    "logprobs": "reading",
    "added_logprobs": "added_reading",
    "first_answer_note": "doubt",
}


def dump(kind: type[Value], value: Value) -> Any:
    return _adapter(cast("type", kind)).dump_python((value,), mode="json", by_alias=True)[0]


def build(kind: type[Value], saved: Any, name: str, *, whole: bool = True) -> Value:
    """Raises a ValueError that names the place. Where it must be `whole`, no default fills in for a key."""
    try:
        [value] = _adapter(cast("type", kind)).validate_python([saved])
    except ValidationError as error:
        raise ValueError(f"in {name}, {explain(error).removeprefix('0').lstrip('.: ')}") from None
    if whole and (key := _missing(saved, dump(kind, value))):
        raise ValueError(f"in {name}, {key} is missing")
    return cast("Value", value)


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    """pydantic takes a configuration only for what is around a dataclass."""
    config = ConfigDict(extra="forbid", alias_generator=lambda field: _KEYS.get(field, field))
    return TypeAdapter(tuple[kind], config=config)  # type: ignore[valid-type]


def _missing(saved: Any, wanted: Any) -> str | None:
    for key, value in wanted.items() if isinstance(wanted, dict) else ():
        if key not in saved:
            return str(key)
        if inner := _missing(saved[key], value):
            return f"{key}.{inner}"
    return None
