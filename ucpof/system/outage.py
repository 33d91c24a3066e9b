"""Lets a caller that has another answer ready give up quickly on a server that is down."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ucpof.errors import ServerDownError

RETRY_SECONDS, REST_SECONDS = 2.0, 10.0

# Whether the running task would rather fail than wait for a restart.
hurried = ContextVar("hurried", default=False)


@contextmanager
def hurrying() -> Iterator[None]:
    token = hurried.set(True)
    try:
        yield
    finally:
        hurried.reset(token)


class Outage:
    """A circuit breaker: after a failure, hurried callers fail at once for a while."""

    def __init__(self) -> None:
        self._until = 0.0

    def begin(self) -> bool:
        """False where one is under way already."""
        if is_new := time.monotonic() >= self._until:
            self._until = time.monotonic() + REST_SECONDS
        return is_new

    def check(self) -> None:
        if hurried.get() and time.monotonic() < self._until:
            raise ServerDownError("The language model failed a moment ago.")
