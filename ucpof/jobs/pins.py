"""Ties an unfinished job to the input and the classifier that it began with."""

import json

from ucpof.errors import InputError
from ucpof.jobs.journal import Journal
from ucpof.jobs.survey import Survey
from ucpof.state.fitted import Fitted

_CHANGES = {
    "classifier": "another classifier, or this one before it was changed",
    "input": "another input, or this one before it was changed",
    "columns": "another sheet or other text columns",
}


def pin(journal: Journal, survey: Survey, fitted: Fitted, *, restart: bool) -> None:
    """Answers go by text, so a restart can keep those that the same classifier gave."""
    columns = json.dumps([survey.options.sheet, *survey.text_columns, *survey.choices_columns])
    pins = {"classifier": fitted.fingerprint, "input": survey.digest, "columns": columns}
    before = journal.facts()
    changed = [name for name, value in pins.items() if before.get(name) != value]
    # Under batch calibration an answer depends on the other rows too.
    void = "classifier" in changed or (bool(changed) and fitted.config.decision.method.probes == "batch")
    if changed and not restart and not journal.is_empty():
        cost = "score every text again" if void else "score the texts that are new"
        raise InputError(
            f"The unfinished job in {journal.path} began with {_CHANGES[changed[0]]}. "
            f"Go back to that, or pass --restart to {cost}."
        )
    journal.note(pins, forget_answers=void)
