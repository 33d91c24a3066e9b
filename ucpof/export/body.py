"""The embedder's forward pass as an ONNX graph, traced from torch."""

import io
import warnings
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from transformers import PreTrainedModel

from ucpof.model.onnx_encoder import INPUTS, OUTPUTS
from ucpof.model.torch_encoder import TorchEncoder

OPSET = 17


class _Body(nn.Module):
    """What `Encoder.encode` does after tokenizing."""

    def __init__(self, model: Any, prompt_length: int | None, leading: bool) -> None:
        super().__init__()
        self.model, self._leading = model, leading
        self._features = {} if prompt_length is None else {"prompt_length": prompt_length}

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, ...]:
        first, *others = self.model
        features: dict[str, Any] = {"input_ids": input_ids, "attention_mask": attention_mask}
        if isinstance(bag := getattr(first, "embedding", None), nn.EmbeddingBag):  # It takes no padding.
            mask = attention_mask[..., None]
            features["sentence_embedding"] = (bag.weight[input_ids] * mask).sum(1) / mask.sum(1).clamp(1)
        else:
            features = first(features | self._features)
        for module in others:
            features = module(features)
        vectors = normalize(features["sentence_embedding"][:, : self.model.truncate_dim])
        return (vectors, normalize(features["leading_features"])) if self._leading else (vectors,)


def trace_body(encoder: TorchEncoder, *, leading: bool) -> onnx.ModelProto:
    """It gives leading-token features only with `leading`."""
    model, outputs = encoder.loaded.model, OUTPUTS[: 1 + leading]
    for body in (each for each in model.modules() if isinstance(each, PreTrainedModel)):
        body.set_attn_implementation("eager")  # Fused attention is traced into more operators.
    tokenize = getattr(model, "preprocess", None) or model.tokenize
    prompt = encoder.loaded.default_prompt
    prompt_length = tokenize(["a"], prompt=prompt).get("prompt_length") if prompt else None
    # One row is padded, or transformers would leave the mask out.
    mask = (torch.arange(7) < torch.tensor([[7], [5], [6]])).long()
    axes = {name: {0: "texts", 1: "tokens"} for name in INPUTS} | {name: {0: "texts"} for name in outputs}
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # The graph is checked against the embedder instead.
        torch.onnx.export(
            _Body(model, prompt_length, leading).eval(),
            (mask * 5, mask),
            content := io.BytesIO(),  # type: ignore[arg-type]
            input_names=INPUTS,
            output_names=outputs,
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=False,
        )
    return onnx.load_from_string(content.getvalue())
