"""A row as the one string that is scored: its text, or for multiple choice the text and choices as JSON."""

import json
from collections.abc import Sequence

from ucpof.classifier import Classifier
from ucpof.data.choices import check_choices
from ucpof.data.prediction import Prediction
from ucpof.data.texts import check_text
from ucpof.tables import Row, row_text
from ucpof.tables.choices import row_choices

HARMLESS_TEXT = "Hello."


def item_of(row: Row, text_columns: Sequence[str], choices_columns: Sequence[str]) -> str:
    """Part of the journal's format, whose keys are hashes of these."""
    text = check_text(row_text(row, text_columns), row.location)
    if not choices_columns:
        return text
    return json.dumps([text, check_choices(row_choices(row, choices_columns), row.location)])


def harmless_item(classifier: Classifier) -> str:
    return HARMLESS_TEXT if classifier.labels else json.dumps([HARMLESS_TEXT, ["yes", "no"]])


async def classify_item(classifier: Classifier, item: str) -> Prediction:
    if classifier.labels:
        return await classifier.classify(item)
    text, choices = json.loads(item)
    return await classifier.classify(text, choices=choices)
