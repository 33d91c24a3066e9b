"""What a writer must know before the first row, and how a value is spelled in a format without its type."""

import base64
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, time
from typing import Any

Values = Mapping[str, Any]

MAX_EXACT_FLOAT = 2**53


@dataclass
class Schema:
    """The columns in order, each with the kinds of value seen in it.

    `arrow_types` overrule those kinds. With `bom`, CSV begins with the mark that tells Excel it is UTF-8.
    """

    kinds: dict[str, set[str]]
    arrow_types: dict[str, Any] = field(default_factory=dict)
    bom: bool = False

    @classmethod
    def of(cls, columns: Iterable[str]) -> "Schema":
        return cls({column: set() for column in columns})

    def see(self, values: Values) -> None:
        for column, value in values.items():
            kinds = self.kinds.setdefault(column, set())
            if value is not None:
                kinds.add("str" if type(value) is str else _kind(value))


def _kind(value: object) -> str:
    if type(value) is int and abs(value) > MAX_EXACT_FLOAT:
        return "long" if -(2**63) <= value < 2**63 else "huge"
    return "zoned" if isinstance(value, datetime | time) and value.tzinfo else type(value).__name__


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, dict | list | tuple):
        return as_json(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return str(value)


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=as_text)


def as_json(value: Any) -> str:
    """JSON has no NaN or infinity, so those become null."""
    try:
        return _ENCODER.encode(value)
    except ValueError:
        return _ENCODER.encode(_finite(value))


def as_utf8(text: str) -> bytes:
    """Half of a surrogate pair has no UTF-8 form. It is spelled `\\ud83d`, as JSON spells it."""
    return text.encode("utf-8", "backslashreplace")


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
