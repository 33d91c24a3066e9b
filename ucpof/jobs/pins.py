"""Ties an unfinished job to the input and the classifier that it began with."""

import json

from ucpof.errors import InputError
from ucpof.jobs.journal import Journal
from ucpof.jobs.survey import Survey

_CHANGES = {
    "classifier": "another classifier, or this one before it was changed",
    "input": "another input, or this one before it was changed",
    "columns": "another sheet or other text columns",
}


def pin(journal: Journal, survey: Survey, fingerprint: str, *, restart: bool) -> None:
    """Answers go by text, so a restart can keep those that the same classifier gave."""
    columns = json.dumps([survey.options.sheet, *survey.text_columns])
    pins = {"classifier": fingerprint, "input": survey.digest, "columns": columns}
    before = journal.facts()
    changed = [name for name, value in pins.items() if before.get(name) != value]
    if changed and not restart and not journal.is_empty():
        cost = "score every text again" if "classifier" in changed else "score the texts that are new"
        raise InputError(
            f"The unfinished job in {journal.path} began with {_CHANGES[changed[0]]}. "
            f"Go back to that, or pass --restart to {cost}."
        )
    journal.note(pins, forget_answers="classifier" in changed)
