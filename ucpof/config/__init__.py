"""Settings, from a preset or a TOML file, with overrides on top."""

import os
from collections.abc import Mapping
from typing import Any

from pydantic import Field

from ucpof.config import settings
from ucpof.config.layers import build, flatten, merge, nest
from ucpof.config.presets import choose_preset, read_settings
from ucpof.config.settings import PLACEMENT, ModelSettings, Section
from ucpof.errors import ConfigError

_PLACEMENT = (
    *(f"model.{key}" for key in PLACEMENT),
    *("embedder.path", "embedder.device"),
    *(f"serving.{key}" for key in settings.ServingSettings.model_fields),
)


class Config(Section):
    """All settings, frozen. Make one with `Config.load`."""

    seed: int = Field(default=0, ge=0)
    model: ModelSettings = ModelSettings()
    embedder: settings.EmbedderSettings = settings.EmbedderSettings()
    prompt: settings.PromptSettings = settings.PromptSettings()
    labels: settings.LabelSettings = settings.LabelSettings()
    shots: settings.ShotSettings = settings.ShotSettings()
    retrieval: settings.RetrievalSettings = settings.RetrievalSettings()
    prior: settings.PriorSettings = settings.PriorSettings()
    decision: settings.DecisionSettings = settings.DecisionSettings()
    gate: settings.GateSettings = settings.GateSettings()
    fast_lane: settings.FastLaneSettings = settings.FastLaneSettings()
    abstention: settings.AbstentionSettings = settings.AbstentionSettings()
    fitting: settings.FittingSettings = settings.FittingSettings()
    serving: settings.ServingSettings = settings.ServingSettings()

    @classmethod
    def load(
        cls, source: str | os.PathLike[str] | None = None, overrides: Mapping[str, Any] | None = None
    ) -> "Config":
        """A preset by name or a TOML file; with neither, the preset that suits this machine.

        `overrides` has dotted keys, as in `{"model.name": "gpt2"}`.
        """
        source = choose_preset()[0] if source is None else source
        values: dict[str, Any] = {}
        for layer in read_settings(source):
            values = merge(cls, values, layer)
        return build(cls, values, f"{os.fspath(source)}: ").updated(overrides or {})

    def updated(self, overrides: Mapping[str, Any]) -> "Config":
        """A copy with the values of these dotted keys changed."""
        return build(Config, merge(Config, self.model_dump(), nest(overrides)), "")


def with_overrides(config: Config, overrides: Mapping[str, Any]) -> Config:
    """`config` with changes to where its models run. Any other change is refused."""
    changed = config.updated(overrides)
    before = flatten(config.model_dump())
    for key, value in flatten(changed.model_dump()).items():
        if value != before[key] and key not in _PLACEMENT:
            raise ConfigError(
                f"{key} changes what the classifier computes, so it needs a new fit. "
                f"A saved classifier takes only {', '.join(_PLACEMENT)}."
            )
    return changed
