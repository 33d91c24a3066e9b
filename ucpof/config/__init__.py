"""Settings: a preset or a TOML file, with overrides laid on top, and one clear error for what is wrong."""

import os
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import Field, ValidationError

from ucpof.config import settings
from ucpof.config.presets import choose_preset, read_settings
from ucpof.config.settings import PLACEMENT, ModelSettings, OneOf, Section
from ucpof.errors import ConfigError
from ucpof.system.addresses import name_servers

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
    text: settings.TextSettings = settings.TextSettings()
    prompt: settings.PromptSettings = settings.PromptSettings()
    labels: settings.LabelSettings = settings.LabelSettings()
    shots: settings.ShotSettings = settings.ShotSettings()
    retrieval: settings.RetrievalSettings = settings.RetrievalSettings()
    prior: settings.PriorSettings = settings.PriorSettings()
    decision: settings.DecisionSettings = settings.DecisionSettings()
    gate: settings.GateSettings = settings.GateSettings()
    fast_lane: settings.FastLaneSettings = settings.FastLaneSettings()
    student: settings.StudentSettings = settings.StudentSettings()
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
        if source is None:
            source, _ = choose_preset(cls().updated(overrides or {}).model, overrides or {})
        values: dict[str, Any] = {}
        for layer in read_settings(source):
            values = merge(cls, values, layer)
        return _as_named(build(cls, values, f"{os.fspath(source)}: ").updated(overrides or {}))

    def updated(self, overrides: Mapping[str, Any]) -> "Config":
        """A copy with the values of these dotted keys changed. A `model.url` among them is trusted."""
        changed = _changed(self, overrides)
        return _as_named(changed) if "url" in nest(overrides).get("model", ()) else changed


def _changed(config: Config, overrides: Mapping[str, Any]) -> Config:
    return build(Config, merge(Config, config.model_dump(), nest(overrides)), "")


def _as_named(config: Config) -> Config:
    if config.model.url:
        name_servers(config.model.url)
    return config


def with_overrides(config: Config, overrides: Mapping[str, Any], *, saved: bool = False) -> Config:
    """`config` with changes to where its models run. Any other change is refused.

    Values that were `saved` in a folder are not the user's own word.
    """
    changed = _changed(config, overrides) if saved else config.updated(overrides)
    before = flatten(config.model_dump())
    for key, value in flatten(changed.model_dump()).items():
        if value != before[key] and key not in _PLACEMENT:
            raise ConfigError(
                f"{key} changes what the classifier computes, so it needs a new fit. "
                f"A saved classifier takes only {', '.join(_PLACEMENT)}."
            )
    return changed


Schema = TypeVar("Schema", bound=Section)


def nest(dotted: Mapping[str, Any]) -> dict[str, Any]:
    """`{"a.b": 1}` to `{"a": {"b": 1}}`. A third part is a label, and may hold dots of its own."""
    nested: dict[str, Any] = {}
    for key, value in dotted.items():
        *tables, last = key.split(".", 2)
        at = nested
        for table in tables:
            at[table] = dict(at[table]) if isinstance(at.get(table), Mapping) else {}
            at = at[table]
        at[last] = os.fspath(value) if isinstance(value, os.PathLike) else value
    return nested


def flatten(values: Mapping[str, Any]) -> dict[str, Any]:
    """Every setting under its dotted key."""
    flat = {key: value for key, value in values.items() if not isinstance(value, dict)}
    for table in values.keys() - flat.keys():
        flat |= {f"{table}.{key}": value for key, value in values[table].items()}
    return flat


def merge(schema: type[Section] | None, below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(below)
    for key, value in above.items():
        exclusive = schema and isinstance(getattr(schema.model_fields.get(key), "default", None), OneOf)
        if isinstance(value, Mapping):
            under = merged.get(key)
            if schema and key == "embedder" and "name" in value:  # The later layer's choice holds.
                value = {"by_language": False, **value}
            value = merge(None, under if isinstance(under, Mapping) and not exclusive else {}, value)
        merged[key] = value
    return merged


def build(schema: type[Schema], values: Mapping[str, Any], source: str) -> Schema:
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        problems = error.errors()
    path = [str(part) for part in problems[0]["loc"]]
    key = ".".join(path[:2])
    if problems[0]["type"] == "extra_forbidden":
        if isinstance(table := problems[0]["input"], dict) and table and len(path) == 1:
            key += f".{next(iter(table))}"
        raise ConfigError(f"{source}{key} is not a setting. {_suggest(schema, key)}")
    # The value is left out: it may be a key that was put in the wrong place.
    own = (problem for problem in problems if problem["loc"][:2] == problems[0]["loc"][:2])
    reasons = [problem["msg"].removeprefix("Value error, ") for problem in own]
    wanted = " or ".join(dict.fromkeys(reasons)).replace(" or Input should be", " or").replace("Input", "it")
    raise ConfigError(f"{source}{key} has a wrong value: {wanted}.")


def _suggest(schema: type[Section], key: str) -> str:
    known = list(flatten(schema().model_dump()))
    last = key.lower().replace("-", "_").rpartition(".")[2]
    whole = get_close_matches(key.lower(), known, n=1, cutoff=0.85)
    by_last = [name for name in known if get_close_matches(last, [name.rpartition(".")[2]], cutoff=0.8)]
    if close := whole or by_last or get_close_matches(key.lower(), known, n=1):
        return f"Did you mean {' or '.join(close[:3])}?"
    return f"The tables are {', '.join(name for name in schema.model_fields if name != 'seed')}."
