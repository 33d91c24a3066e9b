"""Groups of labels, such as the teams that handle them. They change no answer, and add to it."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

from ucpof.data.labels import NO_LABEL, Label, LabelSpec
from ucpof.data.prediction import Prediction

Groups = Mapping[Label, str]


def groups_of(labels: Iterable[LabelSpec]) -> Groups:
    """Only the labels that have a group are in it."""
    return {spec.label: spec.group for spec in labels if spec.group}


def with_group(prediction: Prediction, groups: Groups) -> Prediction:
    """P(group) = Σ p over its labels, and in multi-label the chance of any of them, 1 − Π(1 − p)."""
    if not groups:
        return prediction
    group = groups.get(prediction.label)
    own = [p for label, p in prediction.probabilities.items() if groups.get(label) == group]
    if prediction.labels is None:
        confidence = min(math.fsum(own), 1.0)
    elif prediction.label == NO_LABEL:
        confidence = prediction.confidence
    else:
        confidence = 1 - math.prod(1 - p for p in own)
    return replace(prediction, group=group, group_confidence=confidence)
