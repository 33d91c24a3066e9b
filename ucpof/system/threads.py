"""The threads that keep work off the event loop.

Each thread that calls torch keeps an OpenMP pool of its own, and once the pools hold more threads than
there are cores, all of them slow down. So one thread does all the computing, and loading gets a thread
that ends with it.
"""

import asyncio
import gc
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

COMPUTE = ThreadPoolExecutor(1, thread_name_prefix="ucpof-compute")
# Python code holds the interpreter's lock for 5 ms at a time, so every such thread delays the loop.
_WORKER = ThreadPoolExecutor(1, thread_name_prefix="ucpof-aside")

# transformers patches its own classes while it loads, and two loads at once leave them patched for good.
_LOADING = threading.Lock()


async def run_in_worker(function: Callable[[], Result]) -> Result:
    """For the short pieces of work that each text needs."""
    return await asyncio.wrap_future(_WORKER.submit(function))


async def in_own_thread(function: Callable[[], Result]) -> Result:
    def alone() -> Result:
        with _LOADING:
            gc.collect()  # A closed classifier's models lie in reference cycles, and may be gigabytes.
            return function()

    thread = ThreadPoolExecutor(1, thread_name_prefix="ucpof-load")
    future = thread.submit(alone)
    thread.shutdown(wait=False)
    return await asyncio.wrap_future(future)
