"""Sizes the native libraries' thread pools by the cores that this process may use."""

import os
import sys
from functools import cache

# An idle thread waits only briefly before it sleeps. On a shared core it would spin in another's time.
_LITTLE_SPINNING = {"GOMP_SPINCOUNT": "3000", "KMP_BLOCKTIME": "0", "OPENBLAS_THREAD_TIMEOUT": "16"}


def thread_count() -> int:
    """The physical cores, within the affinity mask and a container's CPU quota, or OMP_NUM_THREADS."""
    if (wanted := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(wanted):
        return int(wanted)
    import psutil
    from joblib import cpu_count

    return min(int(cpu_count()), psutil.cpu_count(logical=False) or sys.maxsize)


@cache
def size_thread_pools() -> None:
    """Before torch or FAISS is imported, if possible. They count the host's cores, whatever the quota."""
    for name, value in _LITTLE_SPINNING.items() if "OMP_WAIT_POLICY" not in os.environ else ():
        os.environ.setdefault(name, value)
    if "OMP_NUM_THREADS" in os.environ or (count := thread_count()) >= (os.cpu_count() or 1):
        return
    from threadpoolctl import threadpool_limits

    for name in ("OMP_NUM_THREADS", "RAYON_NUM_THREADS"):  # The second is the tokenizers'.
        os.environ.setdefault(name, str(count))
    threadpool_limits(count, "blas")
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(min(count, torch.get_num_threads()))
