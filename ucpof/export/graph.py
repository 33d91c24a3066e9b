"""Adds operators to an ONNX model, and turns the model into bytes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx.external_data_helper import set_external_data

from ucpof.model.onnx_encoder import MODEL_FILE, ExportedEmbedder

# Smaller tensors stay in the outline. Shape inference must be able to read some of them.
_LARGE_BYTES = 4096
# A float32's size, and what protobuf spends on a short field's tag and length.
_ALIGNMENT, _FIELD_BYTES = 4, 2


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
    _align(model)
    content = model.SerializeToString()
    outline = onnx.load_from_string(content)
    for at, offset, size in _large_tensors(model, content):
        set_external_data(outline.graph.initializer[at], MODEL_FILE, offset, size)
        outline.graph.initializer[at].ClearField("raw_data")
    return ExportedEmbedder(content, tokenizer, outline.SerializeToString())


def _align(model: onnx.ModelProto) -> None:
    """ONNX Runtime copies a tensor that starts at an odd address, so pad what comes before it with spaces."""
    before: list[Any] = [model.graph.node[-1], *model.graph.initializer]
    for each in before:
        each.ClearField("doc_string")
    added = 0
    for at, offset, _ in _large_tensors(model, model.SerializeToString()):
        before[at].doc_string = " " * (-(offset + added + _FIELD_BYTES) % _ALIGNMENT)
        added += _FIELD_BYTES + len(before[at].doc_string)


def _large_tensors(model: onnx.ModelProto, content: bytes) -> Iterator[tuple[int, int, int]]:
    """Each one's position among the initializers, and the offset and size of its values in `content`."""
    end = 0
    for at, tensor in enumerate(model.graph.initializer):
        if len(values := tensor.raw_data) > _LARGE_BYTES:
            end = content.index(values, end) + len(values)
            yield at, end - len(values), len(values)
