"""A second vector for each text, from the same pass of the embedder: how the text opens.

An embedding says what a text is about, and hardly what it asks for: a person, a place or a number. The
states of its first tokens do, most clearly some layers before the last. Saved priors hold for these very
constants.
"""

from collections.abc import Sequence
from os.path import commonprefix
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from transformers import PreTrainedModel

from ucpof.scoring.arrays import Vectors
from ucpof.system.retrieval_package import Embedder

_DEPTH = 0.75
_REACH = 2.0


class LeadingTokenEmbedder(Embedder):
    """A model without a plain stack of layers, such as a static one, gives openings of no width."""

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name, **options)
        self._width = 0
        # A model that cuts its vectors short would cut off the opening.
        if not self._model.truncate_dim and (found := _find_layer(self._model)):
            layer, self._width = found
            one, other = self._model.tokenizer([self._prefix + "a", self._prefix + "b"])["input_ids"]
            self._model.append(_Opening(layer, self._width, len(commonprefix([one, other]))))

    def embed_with_openings(self, texts: Sequence[str]) -> tuple[Vectors, Vectors]:
        both = self.embed(texts)
        vectors, openings = (
            part / np.maximum(np.linalg.norm(part, axis=1, keepdims=True), 1e-12)
            for part in np.hsplit(both, [both.shape[1] - self._width])
        )
        return vectors, openings


def _find_layer(model: nn.Module) -> tuple[nn.Module, int] | None:
    """The layer to read, and its width."""
    for body in (each for each in model.modules() if isinstance(each, PreTrainedModel)):
        count = getattr(body.config, "num_hidden_layers", None)
        for stack in body.modules():
            if isinstance(stack, nn.ModuleList) and count and len(stack) == count:
                return stack[round(_DEPTH * count) - 1], body.config.hidden_size
    return None


class _Opening(nn.Module):
    """The last step of a sentence-transformers model. It puts Σ exp(-i / reach)·stateᵢ after the embedding.

    The text's first token is i = 0. The `skipped` ones before it are the same for all texts.
    """

    def __init__(self, layer: nn.Module, width: int, skipped: int) -> None:
        super().__init__()
        self._width, self._skipped = width, skipped
        self._states: Tensor | None = None
        layer.register_forward_hook(self._keep)

    def forward(self, features: dict[str, Any]) -> dict[str, Any]:
        states, self._states = self._states, None
        whole, mask = features["sentence_embedding"], features.get("attention_mask")
        opening = whole.new_zeros(len(whole), self._width)
        if states is not None and mask is not None and states.shape == (*mask.shape, self._width):
            places = mask.cumsum(1) - 1 - self._skipped
            weights = mask * (places >= 0) * torch.exp(-places.abs() / _REACH)
            opening = (weights[..., None] * states).sum(1)
        features["sentence_embedding"] = torch.cat([normalize(whole), normalize(opening)], 1)
        return features

    def _keep(self, _layer: nn.Module, _inputs: object, output: Any) -> None:
        self._states = output if isinstance(output, Tensor) else output[0]
