"""The threads that keep work off the event loop.

Each thread that calls torch keeps an OpenMP pool of its own, and once the pools hold more threads than
there are cores, all of them slow down. So one thread does all the computing, and loading gets a thread
that ends with it. A forked process inherits its parent's objects and none of their threads, so it starts
its own, and so new pools.
"""

import asyncio
import ctypes
import gc
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Generic, TypeVar

from ucpof.errors import BackendError
from ucpof.system.cores import size_thread_pools

Result = TypeVar("Result")
Value = TypeVar("Value")

_running: set[object] = set()
_has_run = _unusable = False


class PerProcess(Generic[Value]):
    """A value that each process makes for itself. The parent's is left untouched, with its sockets."""

    def __init__(self, make: Callable[[], Value]) -> None:
        self._make, self._values = make, dict[int, Value]()

    def get(self) -> Value:
        process = os.getpid()
        if process not in self._values:
            self._values.setdefault(process, self._make())
        return self._values[process]


@contextmanager
def fork_unsafe() -> Iterator[None]:
    """Marks work that imports or runs native code, whose locks a fork would leave held for good."""
    global _has_run
    if _unusable:
        raise BackendError(
            "This process was forked while its parent was using a model, so it cannot run one. Fork before "
            'the first `fit` or `classify`, or start it with multiprocessing.get_context("spawn").'
        )
    size_thread_pools()
    _has_run = True
    _running.add(ticket := object())
    try:
        yield
    finally:
        _running.remove(ticket)


def _after_fork() -> None:
    global _unusable
    # The system libraries of macOS survive no fork once they have been used.
    _unusable = bool(_running) or (_has_run and sys.platform == "darwin")
    # tokenizers stops using its lost threads by itself, but not where this variable asks for them.
    if _has_run and "TOKENIZERS_PARALLELISM" in os.environ:
        os.environ["TOKENIZERS_PARALLELISM"] = "false"


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)


class Thread(PerProcess[ThreadPoolExecutor]):
    def __init__(self, name: str) -> None:
        super().__init__(partial(ThreadPoolExecutor, 1, name))

    async def run(self, function: Callable[[], Result]) -> Result:
        return await asyncio.wrap_future(self.get().submit(fork_unsafe()(function)))


COMPUTE = Thread("ucpof-compute")
# The one exception: with a fast lane, a sure text must not wait for a pass of the language model.
FAST_LANE = Thread("ucpof-fast-lane")
# For work that calls torch.
compute = COMPUTE.run
# For the short pieces of work that each text needs. Python code holds the interpreter's lock for 5 ms at a
# time, so every further thread would delay the loop.
WORKER = Thread("ucpof-worker")
run_in_worker = WORKER.run

# transformers patches its own classes while it loads, and two loads at once leave them patched for good.
_LOADING = threading.Lock()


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
