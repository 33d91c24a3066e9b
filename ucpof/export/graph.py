"""Adds operators to an ONNX model, and turns the model into bytes."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx.external_data_helper import set_external_data

from ucpof.features.onnx_encoder import MODEL_FILE, ExportedEmbedder

# Smaller tensors stay in the outline. Shape inference must be able to read some of them.
_LARGE_BYTES = 4096


class Graph:
    """`graph("Add", x, 1.0)` appends a node, and returns its output's name. Other inputs become constants."""

    def __init__(self, model: onnx.ModelProto, scope: str) -> None:
        self._graph, self._scope = model.graph, scope

    def __call__(self, operator: str, *inputs: str | ArrayLike, output: str = "", **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = output or f"{self._scope}/{operator}_{len(self._graph.node)}"
        self._graph.node.append(onnx.helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, value: ArrayLike) -> str:
        array, name = np.asarray(value), f"{self._scope}/constant_{len(self._graph.initializer)}"
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self._graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        return name


def pack(model: onnx.ModelProto, tokenizer: bytes) -> ExportedEmbedder:
    content, offset = model.SerializeToString(), 0
    outline = onnx.load_from_string(content)
    for tensor in outline.graph.initializer:
        if len(values := tensor.raw_data) > _LARGE_BYTES:
            offset = content.index(values, offset)
            set_external_data(tensor, MODEL_FILE, offset, len(values))
            tensor.ClearField("raw_data")
    return ExportedEmbedder(content, tokenizer, outline.SerializeToString())
