"""Quantizes a graph's matrix products and embedding tables to 8-bit integers.

ONNX Runtime's own dynamic quantization gives all tokens of a batch one scale, so that a text's answer
depends on its company. Here each token has its own, which is also more precise.
"""

from functools import cache

import numpy as np
import onnx
from numpy.typing import NDArray

from ucpof.export.graph import Graph
from ucpof.model.onnx_encoder import INPUTS
from ucpof.scoring.arrays import Vectors

# Without VNNI, x86 adds two products in 16 bits, and 2·255·64 is the most that cannot saturate there.
MAX_WEIGHT = 64
_MAX_INT8, _ZERO_POINT, _TINY = 127, np.uint8(128), 1e-12
_FLOAT = onnx.TensorProto.FLOAT


def quantize(model: onnx.ModelProto) -> None:
    """x·W ≈ (round(x / a)·round(W / s))·s·a, with a scale a for each token and s for each column of W."""
    graph, nodes = Graph(model, "int8"), list(model.graph.node)
    matrices = {
        each.name: each
        for each in model.graph.initializer
        if len(each.dims) == 2 and each.data_type == _FLOAT
    }

    @cache
    def by_token(states: str) -> tuple[str, str]:
        peak = graph("Max", graph("ReduceMax", graph("Abs", states), [-1]), _TINY)
        return graph("QuantizeLinear", graph("Div", states, peak), 1 / _MAX_INT8, _ZERO_POINT), peak

    del model.graph.node[:]
    # ONNX Runtime fuses a product with its scaling only where that is by two scales, and one is no constant.
    one = graph("Cast", graph("Min", graph("Size", INPUTS[0]), 1), to=_FLOAT)
    for node in nodes:
        if node.op_type == "MatMul" and node.input[1] in matrices:
            weights, scales = _rounded(matrices[node.input[1]], 0, MAX_WEIGHT)
            states, peak = by_token(node.input[0])
            product = graph("Cast", graph("MatMulInteger", states, weights, _ZERO_POINT), to=_FLOAT)
            product = graph("Mul", product, graph("Mul", one, scales[0] / _MAX_INT8))
            graph("Mul", product, peak, output=node.output[0])
        elif node.op_type == "Gather" and node.input[0] in matrices and not any(a.i for a in node.attribute):
            table, scales = _rounded(matrices[node.input[0]], 1, _MAX_INT8)
            rows = graph("Cast", graph("Gather", table, node.input[1]), to=_FLOAT)
            graph("Mul", rows, graph("Gather", scales, node.input[1]), output=node.output[0])
        else:
            model.graph.node.append(node)
    used = {name for node in model.graph.node for name in node.input}
    for at in reversed(range(len(model.graph.initializer))):
        if model.graph.initializer[at].name not in used:
            del model.graph.initializer[at]


def _rounded(tensor: onnx.TensorProto, axis: int, most: int) -> tuple[NDArray[np.int8], Vectors]:
    matrix = onnx.numpy_helper.to_array(tensor)
    scales = np.maximum(np.abs(matrix).max(axis, keepdims=True), _TINY) / most
    return np.round(matrix / scales).astype(np.int8), scales
