"""Why a text got its answer: what each step added, the nearest examples, and the rules that applied."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ucpof.data.labels import Label, as_label
from ucpof.data.measurements import NOT_EMBEDDED, FirstPass
from ucpof.data.prediction import UNCALIBRATED, Neighbor, Prediction
from ucpof.data.texts import Item, excerpt
from ucpof.inference.pipeline import Pipeline, Result
from ucpof.model.model import Model
from ucpof.model.neighbors import as_neighbors
from ucpof.model.passages import searched_from, size
from ucpof.scoring.arrays import Floats
from ucpof.scoring.calibration import ABSTAIN_ALWAYS
from ucpof.scoring.decision import with_no_label
from ucpof.system.threads import run_in_worker

LABELS_SHOWN = 5
EXAMPLES_SHOWN, PASSAGES_SHOWN = 3, 5


@dataclass(frozen=True)
class Contribution:
    """How a label came by its probability: `prior + first_pass + reflection = probability`.

    `prior` is the probability from the prior alone, at the weight that it has in this decision. Each pass
    then raises or lowers it, and is None if it did not run.
    """

    label: Label
    probability: float
    prior: float
    first_pass: float | None
    reflection: float | None


@dataclass(frozen=True)
class Explanation:
    """`prediction` is what `classify` answers.

    `contributions` has the answer, the likeliest other labels, and any that an earlier step favoured. Of a
    long text, `passages` are the parts that mattered most, the most important first.
    """

    prediction: Prediction
    runner_up: Label
    contributions: tuple[Contribution, ...]
    answer_examples: tuple[Neighbor, ...]
    runner_up_examples: tuple[Neighbor, ...]
    reasons: tuple[str, ...]
    passages: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """The same fields as plain JSON values."""
        return {
            "prediction": self.prediction.to_dict(),
            "runner_up": self.runner_up,
            "contributions": list(map(asdict, self.contributions)),
            "answer_examples": [each.to_dict() for each in self.answer_examples],
            "runner_up_examples": [each.to_dict() for each in self.runner_up_examples],
            "reasons": list(self.reasons),
            "passages": list(self.passages),
        }


async def explain(result: Result, pipeline: Pipeline, warning: str | None = None) -> Explanation:
    """A text that the student answered is embedded now, for the nearest examples."""
    if result.first.centroid_similarity == NOT_EMBEDDED:
        vector = (await pipeline.query(Item(result.query.text))).vector
        result = result._replace(query=replace(result.query, vector=vector))
    return await run_in_worker(lambda: _explanation(result, pipeline, warning))


def _explanation(result: Result, pipeline: Pipeline, warning: str | None) -> Explanation:
    model = pipeline.model
    prediction, labels = result.prediction, list(result.prediction.probabilities)
    final = np.array(list(prediction.probabilities.values()))
    position = {label: at for at, label in enumerate(labels)}  # An empty set of labels has none.
    chosen = [
        position[label] for label in (prediction.label, *(prediction.labels or ())) if label in position
    ]
    ranked = np.argsort(-final, kind="stable")
    others = [at for at in ranked[: LABELS_SHOWN + len(chosen)].tolist() if at not in chosen] or [
        int(ranked[-1])
    ]
    shown = [*dict.fromkeys(chosen), *others][: max(LABELS_SHOWN, len(chosen))]
    by_head = int(np.argmax(result.first.prior))
    overruled = [position.get(prediction.first_label, by_head), by_head]
    earlier = [with_no_label(each[None])[0, : len(labels)] for each in _earlier_probabilities(result, model)]
    steps = np.diff([*earlier, final], axis=0, prepend=0)

    def contribution(at: int) -> Contribution:
        prior, *passes = steps[:, at].tolist()
        return Contribution(labels[at], float(final[at]), prior, *[*passes, None, None][:2])

    def nearest(label: int) -> tuple[Neighbor, ...]:
        found = pipeline.index.nearest_with(label, model.task, result.query.vector, EXAMPLES_SHOWN)
        return as_neighbors(found, model.labels, model.task)

    reasons = [reason for part in (_reading, _source, _gate, _abstention) for reason in part(result, model)]
    return Explanation(
        prediction=prediction,
        runner_up=labels[others[0]],
        contributions=tuple(map(contribution, dict.fromkeys([*shown, *overruled]))),
        answer_examples=nearest(chosen[0]) if chosen else (),
        runner_up_examples=nearest(others[0]),
        reasons=tuple(filter(None, [*reasons, UNCALIBRATED * (not prediction.calibrated), warning])),
        passages=tuple(each.text for each in result.query.passages[:PASSAGES_SHOWN]),
    )


def _earlier_probabilities(result: Result, model: Model) -> list[Floats]:
    """The decision with the weight of both passes at 0, and then with only the reflection's at 0."""
    if not (model.llm and isinstance(result.first, FirstPass)):
        return []
    weights = model.llm.policy.reflected if result.reflection else model.llm.policy.first
    evidence = model.llm.scorer.evidence([(result.first, result.reflection)])
    steps = [replace(weights, first=0.0, reflection=0.0), replace(weights, reflection=0.0)]
    return [
        evidence.decide(step, model.calibration.cutoff).probabilities[0]
        for step in steps[: 2 if result.reflection else 1]
    ]


def _reading(result: Result, model: Model) -> Iterator[str]:
    query, reader = result.query, model.reader
    if (words := reader.words(query.text)) != query.text:
        yield f"Quoted history, footers and templates were left out. What is left: {excerpt(words)}."
    read, searched = reader.spelt(words), searched_from(model.example_size, model.config.text)
    if changes := [word for word in dict.fromkeys(read[:2000].split()) if word not in words]:
        yield f"Typos and symbols were read as words: {excerpt(' '.join(changes))}."
    if query.passages and size(read) > searched:
        yield "The text is far longer than the examples, so the answer rests on the sentences most like them."
    elif query.passages and reader.one_line and searched < math.inf:
        yield "The examples have one line each, so the answer rests on the lines most like them."
    elif len(query.passages) > 1:
        yield "The text was read in parts, and the answer rests on their mean."
    if result.prediction.truncated:
        yield "The text is too long to be read whole, so the answer rests on its start."


def _source(result: Result, model: Model) -> Iterator[str]:
    if (threshold := model.label_threshold) is not None:
        yield f"A label applies from a probability of {threshold:.1%}. The confidence is for the whole set."
        if isinstance(first := result.first, FirstPass):
            doubtful = ", ".join(repr(model.labels[at].label) for at in first.shortlist)
            yield (
                f"The language model answered yes or no for {doubtful}."
                if doubtful
                else "No label was in doubt."
            )
    if not model.task.shares_labels:
        yield "The choices start out equally likely, and the language model scored the words of each."
    elif model.example_size is None:
        known = (
            "knows the labels by their names" if model.encoder else "takes all labels to be equally likely"
        )
        yield f"There are no examples, so the classifier {known}."
    if result.first.centroid_similarity == NOT_EMBEDDED:
        yield "The student answered from the words alone, without the embedder."
    if not model.llm:
        yield "This classifier uses no language model."
    elif (lane := model.llm.policy.fast_lane) is not None:
        alone = float(model.scorer.by_head(result.first, model.calibration).confidence[0])
        best, needed = _told_apart(alone, lane, "%")
        asked = isinstance(result.first, FirstPass)
        yield (
            f"The language model was {'asked' if asked else 'skipped'}: without it the confidence is {best}, "
            f"which {'is under' if asked else 'reaches'} the fast lane's {needed}."
        )


def _gate(result: Result, model: Model) -> Iterator[str]:
    prediction, llm = result.prediction, model.llm
    if not llm or prediction.uncertainty is None or not model.task.shares_labels:
        return
    first, same = repr(prediction.first_label), prediction.label == prediction.first_label
    outcome = f"stayed {first}" if same else f"changed from {first} to {prediction.label!r}"
    if prediction.labels is not None:
        outcome = f"is {as_label(prediction.labels)!r}"
    examples = f"its {len(prediction.neighbors)} nearest examples, and the answer {outcome}"
    if not llm.info.has_logprobs:
        yield f"The language model read it after {examples}."
        return
    own, limit = _told_apart(prediction.uncertainty, llm.policy.threshold, "f")
    if prediction.reflected:
        why = f"its uncertainty (LSFU) of {own} is above the threshold of {limit}"
        why = "every text does" if llm.policy.reflects_always else why
        yield f"It reflected, because {why}. The language model read it again after {examples}."
    elif not llm.prompts.neighbors:
        yield "It did not reflect, because this classifier retrieves no examples for a second pass."
    elif llm.policy.reflects_never:
        yield "It did not reflect, because the gate is set so that no text does."
    else:
        yield f"It did not reflect: its uncertainty (LSFU) of {own} is within the threshold of {limit}."


def _abstention(result: Result, model: Model) -> Iterator[str]:
    rule, similarity = model.calibration.abstention, result.first.centroid_similarity
    if (reason := result.prediction.abstention_reason) == "unreadable":
        yield "It abstained, because the embedder cannot read this text."
    elif reason == "fits_no_label":
        yield "It abstained, because it is like the texts that were marked as fitting no label."
    elif rule is None:
        yield "It was accepted, because no review rate or error guarantee is set."
    elif rule.confidence == ABSTAIN_ALWAYS.confidence:
        yield "It abstained, because this classifier is set to send every text to review."
    else:
        own, needed = _told_apart(result.prediction.confidence, rule.confidence, "%")
        if not result.prediction.abstained:
            yield f"It was accepted, because its confidence of {own} reaches the threshold of {needed}."
        if result.prediction.confidence < rule.confidence:
            yield f"It abstained, because its confidence of {own} is under the threshold of {needed}."
        if similarity < rule.centroid_similarity:
            own, needed = _told_apart(similarity, rule.centroid_similarity, "f")
            yield (
                f"It abstained, because it is unlike the texts of every label: its similarity to the nearest "
                f"label is {own}, under the threshold of {needed}."
            )


def _told_apart(value: float, threshold: float, style: str) -> tuple[str, str]:
    """Both numbers, with as many digits as it takes to see which is larger."""
    for digits in range(1 if style == "%" else 2, 8):
        shown = f"{value:.{digits}{style}}", f"{threshold:.{digits}{style}}"
        if shown[0] != shown[1] or value == threshold:
            break
    return shown
