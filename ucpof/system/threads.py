"""The threads that keep work off the event loop.

Each thread that calls torch keeps an OpenMP pool of its own, and once the pools hold more threads than
there are cores, all of them slow down. So one thread does all the computing, and loading gets a thread
that ends with it. A forked process starts threads of its own, and so new pools.
"""

import asyncio
import ctypes
import gc
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from ucpof.system.forks import PerProcess, fork_unsafe

Result = TypeVar("Result")


class _Thread(PerProcess[ThreadPoolExecutor]):
    def __init__(self, name: str) -> None:
        super().__init__(partial(ThreadPoolExecutor, 1, name))

    def submit(self, function: Callable[..., Result], *arguments: object) -> Future[Result]:
        return self.get().submit(fork_unsafe()(function), *arguments)


COMPUTE = _Thread("ucpof-compute")
# The one exception: with a fast lane, a sure text must not wait for a pass of the language model.
FAST_LANE = _Thread("ucpof-fast-lane")
# Python code holds the interpreter's lock for 5 ms at a time, so every such thread delays the loop.
_WORKER = _Thread("ucpof-worker")

# transformers patches its own classes while it loads, and two loads at once leave them patched for good.
_LOADING = threading.Lock()


async def run_in_worker(function: Callable[[], Result]) -> Result:
    """For the short pieces of work that each text needs."""
    return await asyncio.wrap_future(_WORKER.submit(function))


async def in_own_thread(function: Callable[[], Result]) -> Result:
    def alone() -> Result:
        with fork_unsafe(), _LOADING:
            gc.collect()  # A dropped classifier's models lie in reference cycles, and may be gigabytes.
            return function()

    thread = ThreadPoolExecutor(1, thread_name_prefix="ucpof-load")
    future = thread.submit(alone)
    thread.shutdown(wait=False)
    return await asyncio.wrap_future(future)


async def release_memory() -> None:
    """Gives the system back what the models that nothing refers to any more have held."""

    def free() -> None:
        gc.collect()
        if sys.modules.get("torch"):
            from ucpof.system.devices import free_cached_memory

            free_cached_memory()
        if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
            trim(0)

    await compute(free)  # There it follows any batch that still uses them.


async def compute(function: Callable[[], Result]) -> Result:
    """For work that calls torch."""
    return await asyncio.wrap_future(COMPUTE.submit(function))
