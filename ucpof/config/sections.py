"""Every table of settings but `[model]`. docs/configuration.md says what each key does."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from ucpof.config.section import Device, Section
from ucpof.scoring.methods import METHODS, Method, Name
from ucpof.scoring.penalties import FORMS, Form, Penalty

Share = Annotated[float, Field(ge=0, le=1)]
Switch = Literal["auto"] | bool


class EmbedderSettings(Section):
    name: str = Field(default="intfloat/e5-small-v2", min_length=1)
    revision: str | None = None
    path: str | None = None
    device: Device = "auto"
    prefix: str = "auto"

    @property
    def resolved_prefix(self) -> str:
        """The E5 models were trained with one. Fitting saves what `auto` came to."""
        is_e5 = re.search(r"\be5-(small|base|large)(-v2)?($|[/\\])", (self.path or self.name).lower())
        return self.prefix if self.prefix != "auto" else "query: " if is_e5 else ""


class PromptSettings(Section):
    task: str = "Classify each text."
    format: Literal["auto", "plain", "chat"] = "auto"
    label_list: Switch = "auto"
    first_answer: Switch = "auto"
    end_token: Switch = "auto"
    order: Literal["shots_first", "task_first"] = "shots_first"
    text_tokens: int = Field(default=256, ge=16, le=32_768)
    example_tokens: int = Field(default=48, ge=8)


class LabelSettings(Section):
    names: dict[str, str] = Field(default_factory=dict)
    descriptions: dict[str, str] = Field(default_factory=dict)


class ShotSettings(Section):
    count: int = Field(default=3, ge=0, le=100)
    selection: Literal["lowest", "random", "highest"] = "lowest"
    texts: tuple[str, ...] = ()


class RetrievalSettings(Section):
    neighbors: int = Field(default=8, ge=0, le=1000)


class PriorSettings(Section):
    kind: Literal["embedding", "frequency"] = "embedding"
    words: bool = True
    shortlist_mass: float = Field(default=0.99, gt=0, le=1)
    shortlist_cap: int = Field(default=20, ge=2)


class DecisionSettings(Section):
    weights: Literal["fitted", "unfitted", "last_pass"] = "fitted"
    calibration: Name = "ncc"
    length_penalty: Literal["auto", Form] = "auto"
    length_alpha: float | None = Field(default=None, ge=0, le=10)
    length_counts_end: bool = True

    @field_validator("calibration", "length_penalty", mode="before")
    @classmethod
    def _in_any_case(cls, name: object) -> object:
        return name.lower() if isinstance(name, str) else name

    @model_validator(mode="after")
    def _penalty_applies(self) -> Self:
        if self.method.matches and self.length_penalty != "auto":
            raise ValueError("gen+sbert scores no tokens, so it takes no length_penalty")
        if self.length_alpha is not None and not FORMS[self.penalty.form][1]:
            forms = ", ".join(form for form, (_, alphas) in FORMS.items() if alphas)
            raise ValueError(f"length_alpha needs a length_penalty that has an α: {forms}")
        return self

    @property
    def method(self) -> Method:
        return METHODS[self.calibration]

    @property
    def penalty(self) -> Penalty:
        """Before α is tuned."""
        form = self.method.penalty if self.length_penalty == "auto" else self.length_penalty
        return Penalty(form, 1.0 if self.length_alpha is None else self.length_alpha, self.length_counts_end)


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


class FastLaneSettings(Section):
    max_loss: Share = 0.0

    @field_validator("max_loss")
    @classmethod
    def _a_share(cls, max_loss: float) -> float:
        if max_loss >= 0.1:
            raise ValueError("it is a share of the texts under 0.1, so half a point of accuracy is 0.005")
        return max_loss


class AbstentionSettings(OneOf):
    max_error: float | None = Field(default=None, ge=0.0001, lt=1)
    review_rate: Share | None = None


class FittingSettings(Section):
    shot_candidates: int = Field(default=24, ge=1)
    layout_texts: int = Field(default=32, ge=0)
    traces: int = Field(default=200, ge=0)
    validation_traces: int = Field(default=1000, ge=1)


class ServingSettings(Section):
    concurrency: int = Field(default=32, ge=1, le=4096)
    max_pending: int = Field(default=1024, ge=1)
