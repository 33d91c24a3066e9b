"""Keeps the OpenMP runtimes of FAISS and torch from crashing each other on macOS.

Each wheel bundles its own libomp. The reported crashes need FAISS to be imported before torch, or to
start threads of its own (pytorch/pytorch#149201, faiss-wheels/faiss-wheels#73).
"""

import os
import sys
from importlib import import_module
from types import ModuleType


def faiss_brings_torch() -> bool:
    """Whether `import_faiss` would load torch into a process that has done without it so far."""
    return sys.platform == "darwin" and "torch" not in sys.modules


def import_faiss() -> ModuleType:
    """FAISS, ready for use on the calling thread: OpenMP keeps its thread count for each thread."""
    if sys.platform != "darwin":
        return import_module("faiss")
    os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "TRUE")
    import_module("torch")
    faiss = import_module("faiss")
    faiss.omp_set_num_threads(1)
    return faiss
