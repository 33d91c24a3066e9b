"""Turns an HTTP reply into a checked value, a failure to retry, or an error that is safe to show."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Annotated, Any, TypeVar

import httpx
from pydantic import BaseModel, Field, ValidationError

from ucpof.errors import BackendError, ScoringError
from ucpof.llm.backends.servers.keys import redact

Shape = TypeVar("Shape", bound=BaseModel)

# JSON has no infinity, so servers write this or something lower for "no value".
_NO_VALUE = -9999
_ROUNDING = 0.01
LogProbability = Annotated[float, Field(gt=_NO_VALUE, le=_ROUNDING, allow_inf_nan=False, strict=True)]
# It may also say that a token is impossible. NaN fails the bound.
AnyLogProbability = Annotated[float, Field(le=_ROUNDING, strict=True)]

_QUOTED_CHARACTERS = 300


@dataclass(frozen=True)
class RetryableFailure:
    """A failure that may pass. `reason` completes "The server ..."; `wait` is what the server asked for."""

    reason: str
    status: int | None = None
    wait: float = 0.0
    unreachable: bool = False


class RefusedError(ScoringError):
    """The server found fault with this request."""


class UnusableError(ScoringError):
    """The server reported success, and left out or spoilt something that was asked for."""

    def __init__(self, root: str, what: str) -> None:
        super().__init__(root, what)

    def __str__(self) -> str:
        return (
            f"The server at {self.args[0]} answered, but without usable log-probabilities ({self.args[1]}). "
            "Check that model.backend suits it, and that both it and its model can return them."
        )


class NoRouteError(BackendError):
    """The server has no such route or model."""


class ForbiddenError(BackendError):
    """The server knows the caller, and does not allow what was asked."""


def interpret(root: str, response: httpx.Response, text: str, shape: type[Shape]) -> Shape | RetryableFailure:
    """Raises nothing inside an `except`, so that no exception keeps a link to what the server said."""
    value: Any = text
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
    if not response.is_success:
        return _failure(root, response, value)
    if value is text:
        if "json" in response.headers.get("content-type", "json"):
            return RetryableFailure("cut its reply short")
        raise NoRouteError(
            f"{root} answered {response.status_code}, but not as a model server does. Check model.url."
        )
    try:
        return shape.model_validate(value)
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"])) or "the reply"
    raise UnusableError(root, f"{quote(field)} is missing or out of range")


def is_log_probability(value: float) -> bool:
    return _NO_VALUE < value <= _ROUNDING


def quote(said: str) -> str:
    """A server's own words, on one short line and without any key."""
    printable = "".join(c if c.isprintable() else " " for c in said[: 10 * _QUOTED_CHARACTERS])
    return " ".join(redact(printable)[:_QUOTED_CHARACTERS].split()).rstrip(".")


def _failure(root: str, response: httpx.Response, body: Any) -> RetryableFailure:
    status, path = response.status_code, response.url.path
    said, has_key = quote(_message(body or "")), "authorization" in response.request.headers
    reason = f"answered {status} to {path} ({said or 'no reason given'})"
    if status == 403 and "logprobs" in said:
        raise ForbiddenError(
            f"The server at {root} {reason}. Choose a model that returns log-probabilities, or fit with the "
            "chat preset."
        )
    # What a reply says about the key often holds a masked part of it, and is not shown.
    if status == 403 and has_key and said and not re.search(r"(?i)key|token|auth|credential|\*\*", said):
        raise ForbiddenError(f"The server at {root} {reason}. Check that your account may use model.name.")
    if status in (401, 403):
        if has_key:
            raise BackendError(f"The server at {root} did not accept the key ({status}). Check the key.")
        raise BackendError(
            f"The server at {root} wants a key ({status}). If you trust it, put the key in UCPOF_API_KEY and "
            "this address in UCPOF_API_URL; for OpenAI, OPENAI_API_KEY is enough."
        )
    if 300 <= status < 400:
        raise BackendError(
            f"{root} redirects ({status}), which is not followed. Set model.url to the final address."
        )
    if status == 429 and "insufficient_quota" in str(body):
        raise BackendError(f"The server at {root} {reason}. The account is out of credit: check its billing.")
    if status == 429 or status >= 500:
        return RetryableFailure(reason, status, retry_after(response.headers.get("retry-after", "")))
    if status in (400, 413, 422):
        raise RefusedError(f"The server at {root} {reason}.")
    kind = NoRouteError if status in (404, 405) else BackendError
    raise kind(f"The server at {root} {reason}. Check model.url, model.backend and model.name.")


def retry_after(header: str, now: datetime | None = None) -> float:
    """`Retry-After` holds seconds or a date. Anything else asks for no wait."""
    with suppress(ValueError):
        return seconds if 0 < (seconds := float(header)) < float("inf") else 0.0
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(header)
        return max((date.replace(tzinfo=date.tzinfo or UTC) - (now or datetime.now(UTC))).total_seconds(), 0)
    return 0.0


def _message(body: Any) -> str:
    while isinstance(body, dict) and (
        inner := body.get("error") or body.get("message") or body.get("detail")
    ):
        body = inner
    return str(body)
