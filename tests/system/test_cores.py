import os
import subprocess
import sys

import pytest

from ucpof.system.cores import thread_count

# joblib, which reads the CPU quota, takes this variable as one more limit.
QUOTA = "LOKY_MAX_CPU_COUNT"


def test_the_user_then_the_quota_and_then_the_cores_set_the_count(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    monkeypatch.setenv(QUOTA, "1")
    assert thread_count() == 7
    monkeypatch.delenv("OMP_NUM_THREADS")
    assert thread_count() == 1
    monkeypatch.delenv(QUOTA)
    assert 1 <= thread_count() <= os.cpu_count()


@pytest.mark.skipif(os.cpu_count() < 2, reason="One core cannot be limited further.")
def test_torch_faiss_and_numpy_keep_to_the_quota_and_hardly_spin():
    script = """
import os, numpy
from ucpof.system.threads import fork_unsafe
with fork_unsafe():
    import torch, faiss, threadpoolctl
pools = [each["num_threads"] for each in threadpoolctl.threadpool_info()]
print(max(torch.get_num_threads(), faiss.omp_get_max_threads(), *pools), os.environ["GOMP_SPINCOUNT"])
"""
    plain = {
        name: value for name, value in os.environ.items() if "OMP_" not in name and "THREADS" not in name
    }
    assert subprocess.check_output([sys.executable, "-c", script], env=plain | {QUOTA: "1"}).split() == [
        b"1",
        b"3000",
    ]
