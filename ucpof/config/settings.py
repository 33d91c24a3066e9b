"""Every table of settings. docs/reference/configuration.md says what each key does."""

import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from ucpof.config.methods import FORMS_WITH_ALPHA, METHODS, Form, Method, Name, Penalty
from ucpof.data.text_form import TextForm
from ucpof.data.texts import MAX_TEXT_CHARACTERS
from ucpof.scoring.decision import Share

Device = Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda(:\d{1,2})?)$")]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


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
    logprobs: Literal["auto"] | bool = True
    top_k: int = Field(default=50, ge=2, le=1000)
    url: str | None = None
    context: int | None = Field(default=None, ge=64)
    connections: int = Field(default=128, ge=1, le=1024)
    timeout: float = Field(default=120, gt=0, le=86_400)
    retry_seconds: float = Field(default=300, ge=0)

    @property
    def is_billed(self) -> bool:
        """Whether it is a chat API, where each prompt is a call."""
        return self.backend in ("chat", "stated")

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


Switch = Literal["auto"] | bool


class EmbedderSettings(Section):
    name: str = Field(default="intfloat/e5-small-v2", min_length=1)
    by_language: bool = True
    revision: str | None = None
    path: str | None = None
    device: Device = "auto"
    prefix: str = "auto"
    finetune: bool = True

    @model_validator(mode="before")
    @classmethod
    def _a_name_is_a_choice(cls, given: Any) -> Any:
        return {"by_language": False} | given if isinstance(given, dict) and "name" in given else given


class TextSettings(Section):
    html: bool = True
    own_words: bool = True
    spelling: bool = True
    check_language: bool = True
    columns: tuple[str, ...] = ()
    long: Literal["auto", "passages", "pool", "start"] = "auto"
    max_characters: int = Field(default=100_000, ge=1000, lt=MAX_TEXT_CHARACTERS)

    @field_validator("columns")
    @classmethod
    def _several(cls, columns: tuple[str, ...]) -> tuple[str, ...]:
        return columns if len(columns) > 1 else ()

    def form(self) -> TextForm:
        return TextForm(self.html, self.columns, self.own_words)


class PromptSettings(Section):
    task: str = "Classify each text."
    format: Literal["auto", "plain", "chat"] = "auto"
    label_list: Switch = "auto"
    first_answer: Switch = "auto"
    end_token: Switch = "auto"
    shortlist: bool = False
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
    trust_unmeasured: bool = False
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
        if self.length_alpha is not None and self.penalty.form not in FORMS_WITH_ALPHA:
            forms = ", ".join(FORMS_WITH_ALPHA)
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
    """Its keys are alternative rules, so setting one in a later layer clears the others."""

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
    max_loss: Share | Literal["all"] = 0.0
    model_share: Share | Literal["auto"] | None = None

    @field_validator("max_loss")
    @classmethod
    def _a_share(cls, max_loss: float | str) -> float | str:
        if not isinstance(max_loss, str) and max_loss >= 0.1:
            raise ValueError("it is a share of the texts under 0.1, so half a point of accuracy is 0.005")
        return max_loss

    @property
    def needs_llm(self) -> bool:
        """Whether the classifier has a language model at all."""
        return self.max_loss != "all"

    @property
    def head_stands_alone(self) -> bool:
        """Whether the head must be able to give every label by itself."""
        return not self.needs_llm or self.model_share is not None

    @property
    def allowed_loss(self) -> float | None:
        """The accuracy that skipping the language model may cost. None where there is no fast lane."""
        return None if isinstance(self.max_loss, str) else self.max_loss or None


class StudentSettings(Section):
    share: Share | Literal["auto"] = "auto"


class AbstentionSettings(OneOf):
    max_error: float | None = Field(default=None, ge=0.0001, lt=1)
    review_rate: Share | None = None


class FittingSettings(Section):
    shot_candidates: int = Field(default=24, ge=1)
    layout_texts: int = Field(default=32, ge=0)
    traces: int = Field(default=200, ge=0)
    validation_traces: int = Field(default=1000, ge=1)
    unlabelled_answers: int = Field(default=100, ge=0)
    written_examples: int = Field(default=20, ge=0, le=50)
    max_calls: int | None = Field(default=None, ge=1)


class ServingSettings(Section):
    concurrency: int = Field(default=32, ge=1, le=4096)
    max_pending: int = Field(default=1024, ge=1)
