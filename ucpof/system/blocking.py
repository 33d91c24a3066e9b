"""Runs coroutines for callers that cannot await, also where their thread already has a running loop."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent import futures
from typing import Any, TypeVar

from ucpof.system.threads import PerProcess

Result = TypeVar("Result")


def _start_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="ucpof-loop", daemon=True).start()
    return loop


_LOOP = PerProcess(_start_loop)


def start(coroutine: Coroutine[Any, Any, Result]) -> futures.Future[Result]:
    return asyncio.run_coroutine_threadsafe(coroutine, _LOOP.get())


def wait(coroutine: Coroutine[Any, Any, Result]) -> Result:
    """The coroutine's result. Ctrl-C cancels it."""
    future = start(coroutine)
    try:
        # On Windows, Ctrl-C cannot break a wait that has no timeout.
        while not futures.wait([future], timeout=0.5).done:
            pass
        return future.result()
    finally:
        future.cancel()
