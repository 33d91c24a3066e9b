"""Paths into nested values, such as `data.text` or `annotations.0.result`."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any


def value_at(value: Any, path: str) -> Any:
    """None where the path leads nowhere. It leads into JSON text too, which is how CSV and xlsx nest."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, list):
        value = {str(index): item for index, item in enumerate(value)}
    if not isinstance(value, dict):
        return None
    if path in value:
        return value[path]
    for dot in re.finditer(r"\.", path):  # A key may have dots of its own.
        if (key := path[: dot.start()]) in value:
            return value_at(value[key], path[dot.end() :])
    return None


def leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """The path and value of each part that holds no objects. A list's first item stands for all."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, f"{path}.{key}")
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        yield from leaves(value[0], f"{path}.0")
    else:
        yield path, value


def last_key(path: str) -> str:
    return path.rpartition(".")[2]
