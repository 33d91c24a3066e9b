"""Linear layers on oneDNN, through torch's private operators.

oneDNN wins with AVX-512, which torch's default library leaves unused on AMD. With only AVX2 it loses.
"""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

# oneDNN compiles a kernel for each row count; rounding up keeps them few.
_ROW_MULTIPLE = 8
# It and torch each keep 1,024 kernels otherwise, of a megabyte each. Both read this at their first use.
for _variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
    os.environ.setdefault(_variable, "64")


class PackedLinear(nn.Module):
    """A linear layer whose weights are laid out for oneDNN once, not at every call."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 256)
        self._bias = None if linear.bias is None else linear.bias.detach()

    def forward(self, inputs: Tensor) -> Tensor:
        return _linear(inputs, self._weight, self._bias)


def pack_linear_layers(model: nn.Module, dtype: torch.dtype) -> None:
    """Replaces them in place, where that is quicker. The model can then only be run."""
    if not _is_quicker(dtype):
        return
    parents = [module for module in model.modules() if type(module) is not nn.Linear]
    for parent in parents:
        for name in [name for name, child in parent.named_children() if type(child) is nn.Linear]:
            setattr(parent, name, PackedLinear(getattr(parent, name)))


def quick_linear_layers(device: torch.device) -> AbstractContextManager[object]:
    """Around a float32 pass without gradients. The model stays as it is, to be trained or exported."""
    return _OnOneDnn() if device.type == "cpu" and _is_quicker(torch.float32) else nullcontext()


class _OnOneDnn(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return (_linear if func is nn.functional.linear else func)(*args, **kwargs or {})


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    rows = input.reshape(-1, input.shape[-1])
    count = len(rows)
    if spare := -count % _ROW_MULTIPLE:
        rows = nn.functional.pad(rows, (0, 0, 0, spare))
    outputs: Tensor = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return outputs[:count].view(*input.shape[:-1], outputs.shape[-1])


@cache
def _is_quicker(dtype: torch.dtype) -> bool:
    if torch.backends.cpu.get_cpu_capability() != "AVX512":
        return False
    try:
        trial = PackedLinear(nn.Linear(8, 8, dtype=dtype, device="meta").to_empty(device="cpu"))
        trial(torch.zeros(1, 8, dtype=dtype))
    except (AttributeError, RuntimeError):
        return False
    return True
