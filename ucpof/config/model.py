"""The `[model]` table: which language model, and where it runs."""

import re
from typing import Literal
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field, field_validator

from ucpof.config.section import Device, Section

# The keys that a saved classifier lets its user change: where the model runs, not what it computes.
PLACEMENT = (
    *("path", "device", "precision", "batch_tokens"),
    *("backend", "url", "context", "connections", "timeout", "retry_seconds"),
)


class ModelSettings(Section):
    model_config = ConfigDict(hide_input_in_errors=True)

    name: str = Field(default="HuggingFaceTB/SmolLM2-360M-Instruct", min_length=1)
    revision: str | None = None
    path: str | None = None
    backend: Literal["auto", "local", "llama-cpp", "completions", "chat", "stated"] = "auto"
    device: Device = "auto"
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    batch_tokens: int | None = Field(default=None, ge=2, le=65_536)
    top_k: int = Field(default=50, ge=2, le=1000)
    url: str | None = None
    context: int | None = Field(default=None, ge=64)
    connections: int = Field(default=128, ge=1, le=1024)
    timeout: float = Field(default=120, gt=0, le=86_400)
    retry_seconds: float = Field(default=300, ge=0)

    @field_validator("url")
    @classmethod
    def _plain_address(cls, url: str | None) -> str | None:
        """It is saved with the classifier, so it may hold nothing secret. An empty one means none."""
        if not url:
            return None
        if re.search("[@?#]", url):
            raise ValueError("it may hold no user, password, query or fragment; a key goes in UCPOF_API_KEY")
        if not _is_address(url):
            raise ValueError("it should be an address such as http://127.0.0.1:8080")
        return url


def _is_address(url: str) -> bool:
    import httpx  # Only those who name a server wait for this import.

    try:
        parts, host = urlsplit(url), httpx.URL(url).host
        host.encode("idna")
        sound = parts.scheme in ("http", "https") and parts.port != 0
    except (ValueError, httpx.InvalidURL):
        return False
    return bool(sound and host and not re.search(r"[\s\\]", url))
