"""Runs coroutines for callers that cannot await, also where their thread already has a running loop."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent import futures
from typing import Any, TypeVar

Result = TypeVar("Result")

_starting = threading.Lock()
_loops: dict[int, asyncio.AbstractEventLoop] = {}  # By process, since a fork takes no thread along.


def start(coroutine: Coroutine[Any, Any, Result]) -> futures.Future[Result]:
    return asyncio.run_coroutine_threadsafe(coroutine, _loops.get(os.getpid()) or _start_loop())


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


def _start_loop() -> asyncio.AbstractEventLoop:
    with _starting:
        if os.getpid() not in _loops:
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="ucpof-loop", daemon=True).start()
        return _loops[os.getpid()]
