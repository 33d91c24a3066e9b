"""Every way in which a request can fail, in the shape and the words of text-embeddings-inference."""

import logging
import traceback
from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel

from ucpof.errors import DeadlineError, InputError, UcpofError

logger = logging.getLogger(__name__)

ErrorType = Literal["Validation", "Overloaded", "Backend", "Unhealthy"]

CLIENT_GONE = 499  # As nginx counts it. Nobody gets this reply.
RETRY_SECONDS = 5


class ErrorReply(BaseModel):
    error: str
    error_type: ErrorType


class HttpError(Exception):
    def __init__(
        self,
        status: int,
        message: str,
        kind: ErrorType = "Validation",
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status, self.kind, self.headers = status, kind, headers or {}


def unavailable(message: str, kind: ErrorType) -> HttpError:
    return HttpError(503, message, kind, {"Retry-After": str(RETRY_SECONDS)})


def as_http_error(error: Exception) -> HttpError:
    if isinstance(error, HttpError):
        return error
    if isinstance(error, InputError):
        return HttpError(422, str(error))
    if isinstance(error, DeadlineError):
        return HttpError(504, f"{error} Send fewer texts a request, or try again later.", "Overloaded")
    if isinstance(error, UcpofError):
        return unavailable(str(error), "Backend")
    # Its message is left out, because that may quote the text.
    frames = "".join(traceback.format_tb(error.__traceback__))
    logger.error("A request failed with an unexpected %s:\n%s", type(error).__name__, frames)
    return HttpError(500, "The service failed unexpectedly. Its log says where.", "Unhealthy")
