"""Linear layers whose weights are laid out for oneDNN once, not at every call."""

import torch
from torch import Tensor, nn

# oneDNN compiles and caches a kernel for each row count; rounding up keeps them few.
_ROW_MULTIPLE = 8


class PackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 256)
        self._bias = None if linear.bias is None else linear.bias.detach()

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.reshape(-1, inputs.shape[-1])
        count = len(rows)
        if spare := -count % _ROW_MULTIPLE:
            rows = nn.functional.pad(rows, (0, 0, 0, spare))
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise(rows, self._weight, self._bias, "none", [], "")
        return outputs[:count].view(*inputs.shape[:-1], -1)


def pack_linear_layers(model: nn.Module, dtype: torch.dtype) -> None:
    """Replace them in place, where these private torch operators work for `dtype`.

    oneDNN wins with AVX-512, which torch's default library leaves unused on AMD. With only AVX2 it loses.
    """
    if torch.backends.cpu.get_cpu_capability() != "AVX512":
        return
    try:
        PackedLinear(nn.Linear(8, 8, dtype=dtype, device="meta").to_empty(device="cpu"))(
            torch.zeros(1, 8, dtype=dtype)
        )
    except (AttributeError, RuntimeError):
        return
    parents = [module for module in model.modules() if type(module) is not nn.Linear]
    for parent in parents:
        for name in [name for name, child in parent.named_children() if type(child) is nn.Linear]:
            setattr(parent, name, PackedLinear(getattr(parent, name)))
