"""Loads a causal model, and gives it the fastest runner that is exact for it."""

import logging
from pathlib import Path
from typing import Any

import torch
from transformers import AttentionInterface, AutoModelForCausalLM

from ucpof.backends.local import attention
from ucpof.backends.local.onednn import pack_linear_layers
from ucpof.backends.local.runners import PathRunner, TreeRunner
from ucpof.errors import BackendError
from ucpof.system.devices import is_out_of_memory
from ucpof.system.retrieval_package import first_line

logger = logging.getLogger(__name__)

# Architectures whose only mixing between tokens is plain softmax attention. Each is tested.
TREE_MODELS = ("gemma", "gpt2", "granite", "llama", "mistral", "olmo2", "phi3", "qwen2", "qwen3", "smollm3")


def load_model(folder: Path, device: torch.device, precision: str) -> Any:
    try:
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            folder, dtype=getattr(torch, precision), trust_remote_code=False, output_loading_info=True
        )
        model, report = loaded[0].to(device).eval(), loaded[1]
    except Exception as error:  # Damaged or foreign files fail in many ways.
        advice = " Choose a smaller preset or another device." if is_out_of_memory(error) else ""
        raise BackendError(f"No model could be loaded from {folder}: {first_line(error)}{advice}") from error
    if missing := sorted(report["missing_keys"]):  # transformers would fill them with random numbers.
        raise BackendError(f"{folder} is not a whole causal language model: it lacks {missing[0]}.")
    return model


def takes_tree_mask(config: Any) -> bool:
    layers = getattr(config, "layer_types", None)
    windowed = set(layers) != {"full_attention"} if layers else getattr(config, "sliding_window", None)
    # These two scale positions by the longest one in a pass, so a text would depend on its company.
    rope = (getattr(config, "rope_parameters", None) or {}).get("rope_type")
    return config.model_type in TREE_MODELS and not windowed and rope not in ("dynamic", "longrope")


def make_runner(model: Any, batch_tokens: int) -> TreeRunner | PathRunner:
    """Changes `model` in place."""
    if not takes_tree_mask(model.config):
        logger.warning(
            "This %s model cannot take a tree mask, so it runs on a much slower path.",
            model.config.model_type,
        )
        return PathRunner(model)
    AttentionInterface.register(attention.NAME, attention.tree_attention)
    model.set_attn_implementation(attention.NAME)
    if model.device.type == "cpu":
        pack_linear_layers(model, model.dtype)
    return TreeRunner(model, batch_tokens)
