"""Which device and precision this machine is best at, and how it runs out of memory and gives it back."""

import logging
from functools import cache

import psutil
import torch

from ucpof.errors import BackendError
from ucpof.system.retrieval_package import first_line

# Their activations pass 65,504, the largest float16.
_OVERFLOW_FLOAT16 = ("gemma2", "gemma3", "gemma3_text", "glm4", "plamo2")
_warn_once = cache(logging.getLogger(__name__).warning)


def choose_device(wanted: str, key: str = "model.device") -> torch.device:
    """`wanted`, or for "auto" the first of CUDA, MPS and CPU that is there and works."""
    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    if wanted == "auto":
        for kind in filter(counts.get, ("cuda", "mps")):
            if not (failure := _failure(torch.device(kind))):
                return torch.device(kind)
            _warn_once("The %s device does not start, so it is not used: %s", kind.upper(), failure)
        return torch.device("cpu")
    device = torch.device(wanted)
    if (device.index or 0) >= counts[device.type]:
        raise BackendError(f"The device {wanted!r} is not available here. Set {key} to auto or cpu.")
    if failure := _failure(device):
        raise BackendError(
            f"The device {wanted!r} does not start ({failure}). Check its driver, or set {key} to cpu."
        )
    return device


def _failure(device: torch.device) -> str | None:
    """torch also counts a card whose driver is too old, or for which it has no kernels."""
    try:
        torch.ones(1, device=device).item()
    except RuntimeError as error:
        return first_line(error)
    return None


def choose_precision(device: torch.device, model_type: str = "") -> str:
    """bfloat16 where the hardware has instructions for it; emulated, it is slower than float32."""
    without_bfloat16 = "float32" if model_type in _OVERFLOW_FLOAT16 else "float16"
    if device.type == "cuda":
        return "bfloat16" if torch.cuda.get_device_capability(device)[0] >= 8 else without_bfloat16
    if device.type == "mps":
        return "bfloat16" if torch.backends.mps.is_macos_or_newer(14, 0) else without_bfloat16
    checks = ("_is_avx512_bf16_supported", "_is_amx_tile_supported")
    return "bfloat16" if any(getattr(torch.cpu, check, bool)() for check in checks) else "float32"


def free_memory(device: torch.device) -> int:
    """In bytes. MPS shares the system's memory."""
    if device.type == "cuda":
        return int(torch.cuda.mem_get_info(device)[0])
    return int(psutil.virtual_memory().available)


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA has an exception class for it; MPS and the CPU allocator say so in words."""
    words = ("out of memory", "can't allocate memory", "not enough memory", "bad_alloc")
    return isinstance(error, torch.cuda.OutOfMemoryError | MemoryError) or any(
        word in str(error).lower() for word in words
    )


def free_cached_memory() -> None:
    """Hands back to the system what torch's allocators keep for reuse."""
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        torch.cuda.empty_cache()
    elif torch.backends.mps.is_available():
        torch.mps.empty_cache()
