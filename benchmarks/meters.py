"""Time and memory, as every benchmark reads them. The peers' environment imports this too."""

import os
import resource
import subprocess
import sys
import time

ONE_CORE = "BENCHMARK_ON_ONE_CORE"
_MEMORY_UNIT = 1 if sys.platform == "darwin" else 1024
# On Linux a child's peak memory starts at its parent's, so a small process starts the command.
_METER = (
    "import os, subprocess, sys; command = subprocess.Popen(sys.argv[1:], stdout=sys.stderr); "
    "_, status, used = os.wait4(command.pid, 0); assert not status; "
    "print(used.ru_utime + used.ru_stime, used.ru_maxrss)"
)


def use_one_core() -> None:
    """For the processes that are started from here on."""
    os.environ.update(dict.fromkeys((ONE_CORE, "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))
    os.environ["TOKENIZERS_PARALLELISM"] = "false"


def on_one_core() -> bool:
    return ONE_CORE in os.environ


def now() -> float:
    """On one core it is processor time, which leaves out waiting for other programs."""
    if _uses_cuda():
        sys.modules["torch"].cuda.synchronize()
    return time.process_time() if on_one_core() else time.perf_counter()


def peak_gb() -> float:
    """Of this process, or of its GPU."""
    if _uses_cuda():
        return sys.modules["torch"].cuda.max_memory_allocated() / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _MEMORY_UNIT / 1e9


def command_cost(*arguments: str | os.PathLike[str]) -> tuple[float, float]:
    """The processor seconds and the peak MB of a whole `ucpof` command."""
    command = [sys.executable, "-c", _METER, sys.executable, "-m", "ucpof", *arguments]
    seconds, peak = subprocess.check_output(command, stderr=subprocess.DEVNULL).split()
    return float(seconds), int(peak) * _MEMORY_UNIT / 1e6


def _uses_cuda() -> bool:
    return "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized()
