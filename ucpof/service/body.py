"""Reads a request's JSON. It stops at a limit, and its errors never quote what was sent."""

import json
import re
from typing import TypeVar

from fastapi import Request
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect

from ucpof.service.errors import CLIENT_GONE, HttpError
from ucpof.service.limits import Limits

Body = TypeVar("Body", bound=BaseModel)

_ESCAPE = re.compile(rb"\\.", re.DOTALL)
_BRACKET = re.compile(rb"[][{}]")
# For the outer object, its lists, and fields that /predict ignores.
_SPARE_BRACKETS = 32


async def read_body(request: Request, shape: type[Body], limits: Limits) -> Body:
    content = await _read(request, limits)
    try:
        value = json.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise HttpError(400, f"The body is not UTF-8, at byte {error.start}.") from None
    except json.JSONDecodeError as error:
        raise HttpError(400, f"The body is not JSON, at character {error.pos}: {error.msg}.") from None
    except (RecursionError, ValueError):
        raise HttpError(400, "The body is nested too deeply, or has too long a number.") from None
    try:
        return shape.model_validate(value)
    except ValidationError as error:
        raise HttpError(422, _describe(error, shape)) from None


async def _read(request: Request, limits: Limits) -> bytearray:
    def check_size(size: int) -> None:
        if size > limits.max_body_bytes:
            raise HttpError(413, f"The body is over the limit of {limits.max_body_bytes:,} bytes. Split it.")

    if (declared := request.headers.get("content-length", "")).isdecimal():
        check_size(int(declared))
    content, counter = bytearray(), TextCounter(limits.max_texts)
    try:
        async for chunk in request.stream():
            check_size(len(content) + len(chunk))
            if not counter.fits(chunk):
                raise HttpError(
                    413, f"The request is over the limit of {limits.max_texts:,} texts. Split it."
                )
            content += chunk
    except ClientDisconnect:
        raise HttpError(CLIENT_GONE, "The client went away.") from None
    return content


class TextCounter:
    """Counts the entries of each list in a JSON object while it arrives, by the commas outside strings."""

    def __init__(self, limit: int) -> None:
        self._limit, self._brackets_left = limit, 2 * limit + _SPARE_BRACKETS
        self._depth = self._commas = self._quotes = 0
        self._backslash = b""  # One that ended the last chunk.

    def fits(self, chunk: bytes) -> bool:
        plain = _ESCAPE.sub(b"", self._backslash + chunk)
        self._backslash = b"\\" if plain.endswith(b"\\") else b""
        pieces = plain.split(b'"')
        outside, start = b"".join(pieces[self._quotes % 2 :: 2]), 0
        self._quotes += len(pieces) - 1
        for bracket in _BRACKET.finditer(outside):
            self._brackets_left -= 1
            if not self._add(outside[start : bracket.start()]) or self._brackets_left < 0:
                return False
            self._depth += 1 if bracket[0] in b"[{" else -1
            start = bracket.end()
        return self._add(outside[start:])

    def _add(self, stretch: bytes) -> bool:
        if self._depth <= 2:
            self._commas = self._commas + stretch.count(b",") if self._depth == 2 else 0
        return self._commas < self._limit


def _describe(error: ValidationError, shape: type[BaseModel]) -> str:
    """pydantic's own message has the input, and the names of unknown fields."""
    problem = error.errors(include_input=False)[0]
    if not problem["loc"] or problem["loc"][0] not in shape.model_fields:
        return f"The body must be a JSON object with no other fields than {', '.join(shape.model_fields)}."
    field, *path = problem["loc"]
    location = f"{field}{''.join(f'[{step}]' for step in path if isinstance(step, int))}"
    return f"{location}: {problem['msg'].removeprefix('Value error, ')}."
