"""Paths into nested values, such as `data.text`, `annotations.0.result` or `labels.*.name`."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

_NESTED = re.compile(r"""\[\s*[\[{(]|\{\s*(['"]).*?\1\s*:""")


def parsed(value: Any) -> Any:
    """The list or object that a cell spells as JSON or as Python prints it, or else the cell itself."""
    if isinstance(value, str) and (text := value.strip()).startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
        # Python would read numpy's ['a' 'b'] as ['ab'], so it gets only what is nested.
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(text) if _NESTED.match(text) else value
    return value


def value_at(value: Any, path: str) -> Any:
    """None where the path leads nowhere. A `*` gives one list of what all of a list's items lead to."""
    if isinstance(value := parsed(value), list):
        key, _, rest = path.partition(".")
        if key == "*":
            found = [value_at(item, rest) for item in value] if rest else value
            lists = (each if isinstance(each, list) else [each] for each in found if each is not None)
            return [item for each in lists for item in each] or None
        value = {str(index): item for index, item in enumerate(value)}
    if not isinstance(value, dict):
        return None
    if path in value:
        return value[path]
    for dot in re.finditer(r"\.", path):  # A key may have dots of its own.
        if (key := path[: dot.start()]) in value:
            return value_at(value[key], path[dot.end() :])
    return None


def leaves(value: Any, path: str, index: str = "0") -> Iterator[tuple[str, Any]]:
    """The path and value of each part that holds no objects. A list's first item stands for all."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, f"{path}.{key}", index)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        yield from leaves(value[0], f"{path}.{index}", index)
    else:
        yield path, value


def last_key(path: str) -> str:
    return path.rpartition(".")[2]
