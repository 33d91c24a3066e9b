"""The embedder's forward pass as an ONNX graph, captured by torch.export."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import onnx
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass, NameFixPass
from torch import Tensor, nn
from torch.nn.functional import normalize
from transformers import PreTrainedModel

from ucpof.model.onnx_encoder import INPUTS, OUTPUTS
from ucpof.model.torch_encoder import TorchEncoder

OPSET = 20  # The first with Gelu. ONNX Runtime does not fuse the parts that torch writes before that.


class _Body(nn.Module):
    """What `Encoder.encode` does after tokenizing."""

    def __init__(self, model: Any, prompt_length: int, leading: bool) -> None:
        super().__init__()
        self.model, self._prompt_length, self._leading = model, prompt_length, leading

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, ...]:
        first, *others = self.model
        features: dict[str, Any] = {"input_ids": input_ids, "attention_mask": attention_mask}
        if isinstance(bag := getattr(first, "embedding", None), nn.EmbeddingBag):  # It takes no padding.
            mask = attention_mask[..., None]
            features["sentence_embedding"] = (bag.weight[input_ids] * mask).sum(1) / mask.sum(1).clamp(1)
        else:
            features = first(features)
        for module in others:
            # Pooling would leave the prompt out itself, by a branch on the mask that cannot be captured.
            skipped = 0 if getattr(module, "include_prompt", True) else self._prompt_length
            mask = attention_mask * (attention_mask.cumsum(1) > skipped) if skipped else attention_mask
            features = module(features | {"attention_mask": mask})
        vectors = normalize(features["sentence_embedding"][:, : self.model.truncate_dim])
        return (vectors, normalize(features["leading_features"])) if self._leading else (vectors,)


def trace_body(encoder: TorchEncoder, *, leading: bool) -> onnx.ModelProto:
    """It gives leading-token features only with `leading`."""
    model, outputs = encoder.loaded.model, OUTPUTS[: 1 + leading]
    for body in (each for each in model.modules() if isinstance(each, PreTrainedModel)):
        body.set_attn_implementation("eager")  # Fused attention is traced into more operators.
    tokenize = getattr(model, "preprocess", None) or model.tokenize
    prompt = encoder.loaded.default_prompt
    prompt_length = tokenize(["a"], prompt=prompt).get("prompt_length", 0) if prompt else 0
    # One row is padded, or transformers would leave the mask out.
    mask = (torch.arange(7) < torch.tensor([[7], [5], [6]])).long()
    with _quiet(), torch.no_grad():
        program = torch.onnx.export(
            _Body(model, prompt_length, leading).eval(),
            (mask * 5, mask),
            input_names=INPUTS,
            output_names=outputs,
            dynamic_shapes=[{0: "texts", 1: "tokens"}] * 2,
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program
    NameFixPass()(program.model)  # torch names the lookup of the tokens "embedding" too.
    ClearMetadataAndDocStringPass()(program.model)  # Stack traces, with the user's paths.
    graph: onnx.ModelProto = program.model_proto
    del graph.graph.value_info[:]  # With these shapes, ONNX Runtime picks a slower layer normalization.
    return graph


@contextmanager
def _quiet() -> Iterator[None]:
    """The graph is checked against the embedder instead."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
