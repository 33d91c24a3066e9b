"""The threads that run torch.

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

# transformers patches its own classes while it loads, and two loads at once leave them patched for good.
_LOADING = threading.Lock()


async def in_own_thread(function: Callable[[], Result]) -> Result:
    def alone() -> Result:
        with _LOADING:
            gc.collect()  # A closed classifier's models lie in reference cycles, and may be gigabytes.
            return function()

    thread = ThreadPoolExecutor(1, thread_name_prefix="ucpof-load")
    future = thread.submit(alone)
    thread.shutdown(wait=False)
    return await asyncio.wrap_future(future)
