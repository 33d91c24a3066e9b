"""Which device and precision this machine is best at, and how it runs out of memory."""

import psutil
import torch

from ucpof.errors import BackendError


def choose_device(wanted: str, key: str = "model.device") -> torch.device:
    """`wanted`, or for "auto" the first of CUDA, MPS and CPU that is there."""
    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    if wanted == "auto":
        return torch.device(next(kind for kind, count in counts.items() if count))
    device = torch.device(wanted)
    if (device.index or 0) >= counts[device.type]:
        raise BackendError(f"The device {wanted!r} is not available here. Set {key} to auto or cpu.")
    return device


def choose_precision(device: torch.device) -> str:
    """bfloat16 where the hardware has instructions for it; emulated, it is slower than float32."""
    if device.type == "cuda":
        return "bfloat16" if torch.cuda.get_device_capability(device)[0] >= 8 else "float16"
    if device.type == "mps":
        return "float16"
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
    if torch.cuda.is_available():
        torch.cuda.empty_cache()
    elif torch.backends.mps.is_available():
        torch.mps.empty_cache()
