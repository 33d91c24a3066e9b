"""Loads a causal model, and gives it the fastest runner that is exact for it."""

import logging
import math
from pathlib import Path
from typing import Any

import torch
from transformers import AttentionInterface, AutoConfig, AutoModelForCausalLM

from ucpof.errors import BackendError
from ucpof.llm.backends.local import attention
from ucpof.llm.backends.local.runners import PathRunner, TreeRunner
from ucpof.system.devices import choose_precision, is_out_of_memory
from ucpof.system.onednn import pack_linear_layers
from ucpof.system.retrieval_package import first_line, quiet_loading

logger = logging.getLogger(__name__)

# Architectures whose only mixing between tokens is causal softmax attention. Each is tested.
TREE_MODELS = (
    *("gemma", "gemma2", "gemma3", "gemma3_text", "gpt2", "granite", "llama", "mistral"),
    *("olmo2", "phi3", "qwen2", "qwen3", "qwen3_moe", "smollm3"),
)


def load_model(folder: Path, device: torch.device, precision: str) -> tuple[Any, str]:
    """The model, and what `precision` came to."""
    try:
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        precision = choose_precision(device, config.model_type) if precision == "auto" else precision
        with quiet_loading():
            loaded: Any = AutoModelForCausalLM.from_pretrained(
                folder,
                dtype=getattr(torch, precision),
                # Straight to MPS, the loader's threads can crash (transformers issue 48029).
                device_map=device if device.type == "cuda" else None,
                attn_implementation="eager" if attention.needs_eager(config, device) else None,
                trust_remote_code=False,
                output_loading_info=True,
            )
        model, report = loaded[0].to(device).eval(), loaded[1]
    except Exception as error:  # Damaged or foreign files fail in many ways.
        advice = " Choose a smaller preset or another device." if is_out_of_memory(error) else ""
        raise BackendError(f"No model could be loaded from {folder}: {first_line(error)}{advice}") from error
    if missing := sorted(report["missing_keys"]):  # transformers would fill them with random numbers.
        raise BackendError(f"{folder} is not a whole causal language model: it lacks {missing[0]}.")
    return model, precision


class Runners:
    """A model, changed in place for the tree mask where it takes one, and the runners over it."""

    def __init__(self, model: Any, batch_tokens: int) -> None:
        self.model, self._tree_tokens = model, _tree_tokens(model.config)
        self._tree, self._paths = TreeRunner(model, batch_tokens), PathRunner(model)
        if not self._tree_tokens:
            kind = model.config.model_type
            logger.warning("This %s model cannot take a tree mask, so it runs on a much slower path.", kind)
            return
        AttentionInterface.register(attention.NAME, attention.tree_attention)
        model.set_attn_implementation(attention.NAME)
        if model.device.type == "cpu":
            pack_linear_layers(model, model.dtype)

    def for_length(self, tokens: int) -> TreeRunner | PathRunner:
        return self._tree if tokens <= self._tree_tokens else self._paths


def _tree_tokens(config: Any) -> float:
    """The longest prompt and answer for which the tree mask is exact.

    Past its original context, LongRoPE rescales all of a pass, so a text would depend on its company.
    Dynamic RoPE does so only past the context, where no prompt is let in.
    """
    text = config.get_text_config()
    if config.model_type not in TREE_MODELS or getattr(text, "use_bidirectional_attention", False):
        return 0
    rope = getattr(text, "rope_parameters", None) or {}
    return rope["original_max_position_embeddings"] if rope.get("rope_type") == "longrope" else math.inf
