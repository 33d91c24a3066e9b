"""The calibration methods and length penalties that settings can name. `llm/calibration.py` computes them."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

Form = Literal["none", "mean", "power", "gnmt", "linear", "log", "piecewise"]
FORMS_WITH_ALPHA = ("power", "gnmt", "linear", "log", "piecewise")


@dataclass(frozen=True)
class Penalty:
    """`counts_end` says whether an end token that is scored also counts in T."""

    form: Form = "mean"
    alpha: Annotated[float, Field(ge=0, le=10)] = 1.0
    counts_end: bool = True


MEAN, UNPENALISED = Penalty(), Penalty("none")

Name = Literal["raw", "norm", "cc", "ncc", "dc", "ndc", "gc", "ngc", "bc", "nbc", "gen+sbert"]


@dataclass(frozen=True)
class Method:
    """One that `matches` scores no label: the model writes freely, and the nearest label name wins."""

    probes: Literal["content_free", "domain", "generated", "batch"] | None
    penalty: Form
    matches: bool = False


METHODS: dict[Name, Method] = {
    "raw": Method(None, "none"),
    "norm": Method(None, "mean"),
    "cc": Method("content_free", "none"),
    "ncc": Method("content_free", "mean"),
    "dc": Method("domain", "none"),
    "ndc": Method("domain", "mean"),
    "gc": Method("generated", "none"),
    "ngc": Method("generated", "mean"),
    "bc": Method("batch", "none"),
    "nbc": Method("batch", "mean"),
    "gen+sbert": Method(None, "none", matches=True),
}
