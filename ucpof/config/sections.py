"""Every table of settings but `[model]`. docs/configuration.md says what each key does."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ucpof.config.section import Device, Section

Share = Annotated[float, Field(ge=0, le=1)]
Switch = Literal["auto"] | bool


class EmbedderSettings(Section):
    name: str = Field("sentence-transformers/all-MiniLM-L6-v2", min_length=1)
    revision: str | None = None
    path: str | None = None
    device: Device = "auto"
    prefix: str = ""


class PromptSettings(Section):
    task: str = "Classify each text."
    format: Literal["auto", "plain", "chat"] = "auto"
    label_list: Switch = "auto"
    first_answer: Switch = "auto"
    end_token: Switch = "auto"
    order: Literal["shots_first", "task_first"] = "shots_first"
    text_tokens: int = Field(256, ge=16, le=32_768)
    example_tokens: int = Field(48, ge=8)


class LabelSettings(Section):
    names: dict[str, str] = Field(default_factory=dict)
    descriptions: dict[str, str] = Field(default_factory=dict)


class ShotSettings(Section):
    count: int = Field(3, ge=0, le=100)
    selection: Literal["lowest", "random", "highest"] = "lowest"
    texts: tuple[str, ...] = ()


class RetrievalSettings(Section):
    neighbors: int = Field(8, ge=0, le=1000)


class PriorSettings(Section):
    kind: Literal["embedding", "frequency"] = "embedding"
    shortlist_mass: float = Field(0.99, gt=0, le=1)
    shortlist_cap: int = Field(20, ge=2)


class DecisionSettings(Section):
    weights: Literal["fitted", "unfitted", "last_pass"] = "fitted"


class OneOf(Section):
    """Its keys are rival rules, so setting one in a later layer clears the others."""

    @model_validator(mode="after")
    def _at_most_one(self) -> Self:
        if len(given := self.model_dump(exclude_none=True)) > 1:
            raise ValueError(f"set only one of {' and '.join(given)}")
        return self


class GateSettings(OneOf):
    error_coverage: Share | None = None
    trigger_rate: Share | None = None
    threshold: float | None = None


class AbstentionSettings(OneOf):
    max_error: float | None = Field(None, ge=0.0001, lt=1)
    review_rate: Share | None = None


class FittingSettings(Section):
    shot_candidates: int = Field(24, ge=1)
    layout_texts: int = Field(32, ge=0)
    traces: int = Field(200, ge=0)
    validation_traces: int = Field(1000, ge=1)


class ServingSettings(Section):
    concurrency: int = Field(32, ge=1, le=4096)
    max_pending: int = Field(1024, ge=1)
