"""The calibration family. Each member divides by label probabilities on its own kind of probe texts."""

from dataclasses import dataclass
from typing import Literal

from ucpof.scoring.penalties import Form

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
