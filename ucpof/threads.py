"""The threads that run torch.

Each thread that calls torch keeps an OpenMP pool of its own, and once the pools hold more threads than
there are cores, all of them slow down. So one thread does all the computing, and loading gets a thread
that ends with it.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

COMPUTE = ThreadPoolExecutor(1, thread_name_prefix="ucpof-compute")


async def in_own_thread(function: Callable[[], Result]) -> Result:
    thread = ThreadPoolExecutor(1, thread_name_prefix="ucpof-load")
    future = thread.submit(function)
    thread.shutdown(wait=False)
    return await asyncio.wrap_future(future)
