"""The bodies of requests and replies. `/predict` has those of Hugging Face's text-embeddings-inference."""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, SkipValidation, field_validator

from ucpof.data.prediction import Prediction
from ucpof.data.text_form import TextForm
from ucpof.data.texts import Item, check_text
from ucpof.errors import InputError
from ucpof.inference.explanation import Explanation
from ucpof.service.errors import HttpError
from ucpof.tasks import Task
from ucpof.training.info import Info

# `check_text` checks it, so that a text is treated the same as everywhere else.
Text = Annotated[SkipValidation[str], Field(json_schema_extra={"minLength": 1})]
Choice = Annotated[str, Field(min_length=1)] | int | float | bool
Single = Annotated[list[str], Field(min_length=1, max_length=2)]

ABSTAINED = "(abstained)"


class TextsRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    texts: list[Text] = Field(examples=[["My card never came"]])
    choices: list[Annotated[list[Choice], Field(fail_fast=True)]] | None = Field(
        None, description="For a multiple-choice classifier: a list for each text."
    )

    def items(self, task: Task) -> Iterator[Item]:
        lists = [None] * len(self.texts) if self.choices is None else self.choices
        if len(lists) != len(self.texts):
            raise InputError(f"There are {len(self.texts)} texts and {len(lists)} lists of choices.")
        pairs = zip(self.texts, lists, strict=True)
        return (task.check_item(text, choices, f"[{at}]") for at, (text, choices) in enumerate(pairs))


@dataclass
class ClassifyReply:
    predictions: list[Prediction]
    version: str


@dataclass
class ExplainReply:
    explanations: list[Explanation]
    version: str


@dataclass(frozen=True)
class InfoReply(Info):
    """What `ucpof info --json` prints, the limits on a request, and why a newer version is not served."""

    version: str
    limits: dict[str, float]
    held_back: str | None


@dataclass
class Score:
    score: float
    label: str


class PredictRequest(BaseModel):
    model_config = ConfigDict(strict=True)

    inputs: SkipValidation[str | Single | list[Single]] = Field(
        description="A text, a pair of texts, or a batch: [[text], [text, text]].",
        examples=["My card never came"],
    )
    truncate: bool | None = Field(None, description="If false, a text that is too long is refused.")
    truncation_direction: Literal["right"] = "right"
    raw_scores: bool = Field(False, description="If true, the scores are log-probabilities.")
    # huggingface_hub's InferenceClient always sends these, and takes the reply for a batch of one.
    parameters: dict[str, Any] | None = Field(None, description="Of Hugging Face's Inference API: top_k.")

    @field_validator("parameters")
    @classmethod
    def _with_valid_top_k(cls, parameters: dict[str, Any] | None) -> dict[str, Any] | None:
        if (top_k := (parameters or {}).get("top_k")) is not None and not (type(top_k) is int and top_k > 0):
            raise ValueError("top_k must be a whole number of 1 or more")
        return parameters

    @field_validator("truncation_direction", mode="before")
    @classmethod
    def _in_any_case(cls, direction: object) -> object:
        return direction.lower() if isinstance(direction, str) else direction

    def items(self, task: Task) -> Iterator[Item]:
        if not task.shares_labels:
            raise InputError("This is a multiple-choice classifier. Send texts and choices to /v1/classify.")
        return (Item(_joined(parts, location, task.form)) for location, parts in self._located().items())

    def reply(self, predictions: list[Prediction]) -> Any:
        for location, prediction in zip(self._located(), predictions, strict=True):
            if prediction.truncated and self.truncate is False:
                raise HttpError(413, f"{location}: the text is too long to be read whole. Set truncate.")
        ranked = list(map(self._scores, predictions))
        as_batch = self._is_batch() or (self.parameters is not None and isinstance(self.inputs, str))
        return ranked if as_batch else ranked[0]

    def _is_batch(self) -> bool:
        return isinstance(self.inputs, list) and bool(self.inputs) and isinstance(self.inputs[0], list)

    def _located(self) -> dict[str, object]:
        if self._is_batch():
            return {f"inputs[{at}]": parts for at, parts in enumerate(self.inputs)}
        return {"inputs": [self.inputs] if isinstance(self.inputs, str) else self.inputs}

    def _scores(self, prediction: Prediction) -> list[dict[str, Any]]:
        """A client that knows nothing of abstention must find no label with a score to act on."""
        ranked = sorted(prediction.probabilities.items(), key=lambda each: -each[1])
        if prediction.abstained:
            ranked = [(ABSTAINED, 1.0), *((label, 0.0) for label, _ in ranked)]
        return [
            {"score": math.log(max(p, sys.float_info.min)) if self.raw_scores else p, "label": str(label)}
            for label, p in ranked[: (self.parameters or {}).get("top_k")]
        ]


def _joined(parts: object, location: str, form: TextForm) -> str:
    """A pair becomes one text, as two text columns of a table do."""
    if not (isinstance(parts, list) and 1 <= len(parts) <= 2 and all(isinstance(p, str) for p in parts)):
        raise InputError(
            f"{location}: it must be one string or a pair. A batch has a list for each text, as in "
            '[["first"], ["second"], ["third"]].'
        )
    return check_text(form.join(parts), location, form)
