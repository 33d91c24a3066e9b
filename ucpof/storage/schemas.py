"""The saved JSON, version by version. docs/saved-files.md says what the keys mean.

A released schema never changes: a new key takes a new class, and a step in `migrations.py`. A field is named
as the attribute that it saves, and its alias is the saved key where the two differ. So renaming an attribute
changes a name here and no file.
"""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter

from ucpof.config import Config
from ucpof.data.examples import Example
from ucpof.data.labels import LabelSpec
from ucpof.data.measurements import FirstPass, HeadResult, Reflection, Trace
from ucpof.data.prediction import Neighbor
from ucpof.llm.audits.b_score import Verifier
from ucpof.llm.audits.calidist import CaliDist
from ucpof.llm.backends.protocol import ModelInfo
from ucpof.llm.calibration import Penalty
from ucpof.llm.policy import Abstention, Policy
from ucpof.llm.prompts import Layout, Prompts
from ucpof.llm.scorer import Scorer
from ucpof.scoring.decision import Cutoff, Weights
from ucpof.scoring.logprobs import LabelLogprobs
from ucpof.tasks import TASKS, Task
from ucpof.training.fitted import Audits, History, LlmAnswer, Manifest, OtherTexts, Sampled, Speeds
from ucpof.training.trace_set import TraceSet

SavedLabel = str | int | float | bool
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]


class Schema(BaseModel):
    model_config = ConfigDict(from_attributes=True, populate_by_name=True)
    builds: ClassVar[Callable[..., Any]]

    def __init_subclass__(cls, builds: Callable[..., Any] | None = None) -> None:
        cls.builds = builds or cls.builds

    def build(self) -> Any:
        """The value that this saves. Only the newest version of a schema builds one."""
        return type(self).builds(**{name: _built(value) for name, value in self})


def _built(value: Any) -> Any:
    if isinstance(value, tuple) and value and isinstance(value[0], Schema):
        return tuple(each.build() for each in value)
    return value.build() if isinstance(value, Schema) else value


class ExampleV1(Schema, builds=Example):
    text: str
    label: int


class LabelV1(Schema, builds=LabelSpec):
    label: SavedLabel
    name: str
    description: str


class ModelV1(Schema, builds=ModelInfo):
    revision: str | None
    precision: str | None
    context: int
    top_k: int
    formats: tuple[str, ...]
    exact: bool


class LayoutV1(Schema, builds=Layout):
    chat: bool
    label_list: bool
    first_answer: bool


class PromptsV1(Schema, builds=Prompts):
    layout: LayoutV1
    task: str
    task_first: bool
    shots: tuple[tuple[str, str], ...]
    text_tokens: int
    example_tokens: int
    neighbors: int
    question: str
    first_answer_note: str = Field(alias="doubt")
    content_free: tuple[str, ...]
    probes: tuple[str, ...]


class WeightsV1(Schema, builds=Weights):
    prior: NonNegative
    first: NonNegative
    reflection: NonNegative
    first_kappa: Share
    reflection_kappa: Share
    temperature: float = Field(gt=0)


class AbstentionV1(Schema, builds=Abstention):
    confidence: float
    centroid_similarity: float = Field(alias="familiarity")


class PolicyV1(Schema, builds=Policy):
    first: WeightsV1
    reflected: WeightsV1
    threshold: float
    abstention: AbstentionV1 | None


class CaliDistV1(Schema, builds=CaliDist):
    low: float
    high: float
    alpha: float
    beta: float


class VerifierV1(Schema, builds=Verifier):
    confidence: float
    b_score: float


class AuditsV1(Schema, builds=Audits):
    fingerprint: str
    calidist: CaliDistV1 | None
    verifier: VerifierV1 | None


class _Manifest(Schema, builds=Manifest):
    """What all versions have. The settings' names are public, so `Config` itself reads them."""

    labels: tuple[LabelV1, ...]
    declared: tuple[SavedLabel, ...]
    shots: tuple[ExampleV1, ...]
    summary: str
    text_columns: tuple[str, ...]
    audits: AuditsV1


class ManifestV1(_Manifest):
    config: dict[str, Any]
    model: ModelV1
    prompts: PromptsV1
    policy: PolicyV1
    multiple_choice: bool


class LogprobsV1(Schema, builds=LabelLogprobs):
    labels: tuple[tuple[float, ...], ...]
    ends: tuple[float, ...]
    top: tuple[float, ...]
    tokens: int
    end_tokens: int


class PenaltyV1(Schema, builds=Penalty):
    form: Literal["none", "mean", "power", "gnmt", "linear", "log", "piecewise"]
    alpha: float = Field(ge=0, le=10)
    counts_end: bool


class ScorerV1(Schema, builds=Scorer):
    labels: tuple[SavedLabel, ...]
    end_token: bool
    content_free: tuple[LogprobsV1, ...]
    probes: tuple[LogprobsV1, ...]
    penalty: PenaltyV1
    calibrated: bool


class FirstPassV1(Schema, builds=FirstPass):
    prior: tuple[float, ...]
    centroid_similarity: float = Field(alias="familiarity")
    truncated: bool
    shortlist: tuple[int, ...]
    logprobs: LogprobsV1 = Field(alias="reading")
    choices: tuple[SavedLabel, ...]
    probes: tuple[LogprobsV1, ...]


class NeighborV1(Schema, builds=Neighbor):
    text: str
    label: SavedLabel
    similarity: float


class ReflectionV1(Schema, builds=Reflection):
    neighbors: tuple[NeighborV1, ...]
    added: tuple[int, ...]
    added_logprobs: LogprobsV1 | None = Field(alias="added_reading")
    logprobs: LogprobsV1 = Field(alias="reading")
    content_free: tuple[LogprobsV1, ...]


class TraceV1(Schema, builds=Trace):
    text: str
    label: int
    first: FirstPassV1
    reflection: ReflectionV1 | None


class TraceSetV1(Schema, builds=TraceSet):
    source: Literal["examples", "validation", "recorded"]
    prompts: str
    examples: str
    scorer: ScorerV1 = Field(alias="judge")
    traces: tuple[TraceV1, ...]


class PolicyV2(PolicyV1):
    fast_lane: float | None


class ManifestV2(ManifestV1):
    policy: PolicyV2


class PromptsV4(PromptsV1):
    canaries: tuple[str, ...]
    columns: tuple[str, ...] = ()


class CutoffV4(Schema, builds=Cutoff):
    threshold: Share
    offsets: tuple[float, ...]


class PolicyV4(PolicyV2):
    prior_temperature: float = Field(gt=0)
    cutoff: CutoffV4 | None = None


class SpeedsV4(Schema, builds=Speeds):
    text: NonNegative
    token: NonNegative


class HistoryV4(Schema, builds=History):
    used_for_fitting: tuple[str, ...]
    measured: tuple[tuple[str, ...], ...]
    selected: tuple[str, ...]
    removed: tuple[str, ...]


class SampledV4(Schema, builds=Sampled):
    text: str
    label: SavedLabel | tuple[SavedLabel, ...]
    row_id: str


class AnsweredV4(Schema, builds=LlmAnswer):
    text: str
    labels: tuple[SavedLabel, ...]
    scores: tuple[float, ...]


class OtherTextsV4(Schema, builds=OtherTexts):
    unlabelled: tuple[str, ...]
    answered: tuple[AnsweredV4, ...]
    out_of_scope: tuple[str, ...]
    sampled: tuple[SampledV4, ...]


class ManifestV4(_Manifest):
    config: Config
    model: ModelV1 | None
    prompts: PromptsV4
    policy: PolicyV4
    label_column: str | None
    notes: tuple[str, ...]
    speeds: SpeedsV4 | None
    tuned_temperature: float = Field(gt=0)
    tuned_offset: float = 0.0
    label_separator: str | None = None


class ScorerV4(ScorerV1):
    task: Annotated[
        Literal["single_label", "multi_label", "multiple_choice"],
        BeforeValidator(lambda task: task.name if isinstance(task, Task) else task),
    ]

    def build(self) -> Any:
        return Schema.build(self.model_copy(update={"task": TASKS[self.task]}))


class PriorResultV4(Schema, builds=HeadResult):
    model_config = ConfigDict(extra="forbid")  # A damaged first pass must not pass for one of these.
    prior: tuple[float, ...]
    centroid_similarity: float = Field(alias="familiarity")
    truncated: bool


class NeighborV4(NeighborV1):
    labels: tuple[SavedLabel, ...] | None = None


class ReflectionV4(ReflectionV1):
    neighbors: tuple[NeighborV4, ...]


class TraceV4(TraceV1):
    reflection: ReflectionV4 | None
    first: FirstPassV1 | PriorResultV4 = Field(union_mode="left_to_right")  # type: ignore[assignment]


class TraceSetV4(TraceSetV1):
    scorer: ScorerV4 = Field(alias="judge")
    traces: tuple[TraceV4, ...]
    left_out: int = Field(ge=0)


EXAMPLES = TypeAdapter(tuple[ExampleV1, ...])

# For each version of a folder: its manifest, and its other JSON files but the examples.
FOLDER: dict[int, dict[str, type[Schema]]] = {
    1: {"classifier": ManifestV1, "judge": ScorerV1, "traces": TraceSetV1},
    2: {"classifier": ManifestV2, "judge": ScorerV1, "traces": TraceSetV1},
    3: {"classifier": ManifestV2, "judge": ScorerV1, "traces": TraceSetV1},
    4: {
        "classifier": ManifestV4,
        "judge": ScorerV4,
        "traces": TraceSetV4,
        "history": HistoryV4,
        "other_texts": OtherTextsV4,
    },
}
# For each version of a file of traces: its keys beside the header.
TRACES: dict[int, dict[str, type[Schema]]] = {
    1: {"policy": PolicyV1, "recording": TraceSetV1},
    2: {"policy": PolicyV2, "recording": TraceSetV1},
    3: {"policy": PolicyV4, "recording": TraceSetV4},
}
# The .npy files of the newest folder, by the attributes of `Fitted` and of its prior that they hold.
EXAMPLE_ARRAYS = {
    "vectors": "vectors",
    "leading_features": "openings",
    **{name: name for name in ("unlabelled_vectors", "unlabelled_leading", "unlabelled_neighbors")},
}
PRIOR_ARRAYS = {
    **{name: name for name in ("weights", "bias", "counts", "terms", "idf", "term_weights", "scope_weights")},
    **{"centroids": "centres", "similarity_quantiles": "usual", "leading_weights": "opening_weights"},
}
