"""The embedder's forward pass, which gives a text's embedding and its leading-token features.

An embedding says what a text is about, and hardly what it asks for: a person, a place or a number. The
states of its first tokens do, most clearly some layers before the last. Saved heads hold for these very
constants.
"""

import math
import re
from collections.abc import Sequence
from os.path import commonprefix
from typing import Any

import numpy as np
import torch
from safetensors.torch import load
from torch import Tensor, nn
from torch.nn.functional import normalize
from transformers import PreTrainedModel

from ucpof.errors import BackendError
from ucpof.scoring.arrays import Ints, Vectors
from ucpof.system.onednn import quick_linear_layers
from ucpof.system.retrieval_package import Embedder

_DEPTH = 0.75
_REACH = 2.0
# On a CPU, so many padding tokens cost as much as one more pass, and a larger pass gains nothing.
MAX_PADDING, MAX_PASS_TOKENS = 48, 1024
_GPU_BATCH = 64
_OUTPUTS = ("sentence_embedding", "leading_features")


class TorchEncoder:
    """A model without a plain stack of layers, such as a static one, has no leading-token features."""

    def __init__(self, loaded: Embedder) -> None:
        self.loaded = loaded
        self.tokens, self.max_tokens, self.device = 0, loaded.max_tokens, str(loaded.model.device)
        if found := _find_stack(loaded.model):
            layer, width = found[0][round(_DEPTH * len(found[0])) - 1], found[1]
            one, other = loaded.model.tokenizer(loaded.prepare(["a", "b"]))["input_ids"]
            loaded.model.append(_LeadingTokens(layer, width, skipped=len(commonprefix([one, other]))))

    def read(self, texts: Sequence[str]) -> tuple[Vectors, Vectors, list[bool]]:
        return *self.encode(texts), self.loaded.truncates(texts)

    def encode(self, texts: Sequence[str]) -> tuple[Vectors, Vectors]:
        """The embeddings and the leading-token features, all of unit length."""
        model, prepared = self.loaded.model, self.loaded.prepare(texts)
        lengths = np.array(self.loaded.lengths(prepared))
        order, on_cpu = np.argsort(lengths, kind="stable"), model.device.type == "cpu"
        self.tokens += int(lengths.sum())
        found: dict[int, dict[str, Tensor]] = {}
        for group in split_by_length(order, lengths) if on_cpu else [order]:
            size = math.ceil(MAX_PASS_TOKENS / max(lengths[group[-1]], 1)) if on_cpu else _GPU_BATCH
            some = [prepared[at] for at in group]
            with quick_linear_layers(model.device):
                outputs = model.encode(some, batch_size=size, output_value=None, show_progress_bar=False)
            found |= {
                at: {key: row[key] for key in _OUTPUTS if key in row}
                for at, row in zip(group, outputs, strict=True)
            }
        rows = [found[at] for at in range(len(texts))]
        vectors, leading = (
            normalize(torch.stack([row.get(key, torch.zeros(0)) for row in rows])).cpu().numpy()
            for key in _OUTPUTS
        )
        return vectors, leading

    def load_weights(self, content: bytes) -> None:
        """Puts fine-tuned weights, as safetensors, in place of the pretrained ones."""
        own = self.weights()
        for name, tensor in load(content).items():
            if (weight := own.get(name)) is None or weight.shape != tensor.shape:
                raise BackendError(
                    "The embedder has other layers than the one that this classifier was fitted with. "
                    "Point embedder.path at the right one, or fit again."
                )
            weight.detach().copy_(tensor)

    def upper_weights(self) -> dict[str, nn.Parameter]:
        """The `weights` from the middle layer on."""
        weights = list(self.weights().items())
        if found := _find_stack(self.loaded.model):
            first = next(found[0][len(found[0]) // 2].parameters(), None)
            weights = weights[next((at for at, (_, each) in enumerate(weights) if each is first), 0) :]
        return dict(weights)

    def weights(self) -> dict[str, nn.Parameter]:
        """All but the tables of embeddings, by the names under which they are saved.

        sentence-transformers has renamed the attribute that holds a transformer, so that is left out.
        """
        model = self.loaded.model
        tables = {
            id(each.weight) for each in model.modules() if isinstance(each, nn.Embedding | nn.EmbeddingBag)
        }
        named = ((name, weight) for name, weight in model.named_parameters() if id(weight) not in tables)
        return {re.sub(r"\b(auto_)?model\.", "", name): weight for name, weight in named}


def split_by_length(rows: Ints, lengths: Ints) -> list[Ints]:
    """Splits rows that are sorted by length wherever that saves more than `MAX_PADDING` tokens."""
    saved = np.arange(1, len(rows) + 1) * (lengths[rows[-1]] - lengths[rows])
    if saved.max() <= MAX_PADDING:
        return [rows]
    return [each for half in np.split(rows, [saved.argmax() + 1]) for each in split_by_length(half, lengths)]


def _find_stack(model: nn.Module) -> tuple[nn.ModuleList, int] | None:
    """The layers, and their width."""
    for body in (each for each in model.modules() if isinstance(each, PreTrainedModel)):
        count = getattr(body.config, "num_hidden_layers", None)
        for stack in body.modules():
            if isinstance(stack, nn.ModuleList) and count and len(stack) == count:
                return stack, body.config.hidden_size
    return None


class _LeadingTokens(nn.Module):
    """The last step of a sentence-transformers model. It adds Σ exp(-i / reach)·stateᵢ to the outputs.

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
        leading = whole.new_zeros(len(whole), self._width)
        if states is not None and mask is not None and states.shape == (*mask.shape, self._width):
            places = mask.cumsum(1) - 1 - self._skipped
            weights = mask * (places >= 0) * torch.exp(-places.abs() / _REACH)
            leading = (weights[..., None] * states).sum(1)
        features["leading_features"] = leading
        return features

    def _keep(self, _layer: nn.Module, _inputs: object, output: Any) -> None:
        self._states = output if isinstance(output, Tensor) else output[0]
