"""The `[model]` table: which language model, and where it runs."""

from typing import Literal

from pydantic import Field

from ucpof.config.section import Device, Section

# The keys that a saved classifier lets its user change: where the model runs, not what it computes.
PLACEMENT = ("path", "device", "precision", "batch_tokens")


class ModelSettings(Section):
    name: str = Field("HuggingFaceTB/SmolLM2-360M-Instruct", min_length=1)
    revision: str | None = None
    path: str | None = None
    backend: Literal["local"] = "local"
    device: Device = "auto"
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    batch_tokens: int | None = Field(None, ge=2, le=65_536)
    top_k: int = Field(50, ge=2, le=1000)
