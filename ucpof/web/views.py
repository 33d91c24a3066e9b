"""What the page is sent. `static/types.d.ts` has the same shapes."""

import hashlib
import os
from contextlib import suppress
from dataclasses import asdict
from functools import lru_cache
from itertools import chain, islice
from typing import Any

from ucpof import NO_LABEL, Classifier, FolderError, InputError, Prediction, history
from ucpof.data.prediction import answer_of
from ucpof.web.ledger import Ledger, as_labels
from ucpof.web.session import Session

View = dict[str, Any]

# Of each kind. The page keeps so many at hand, so the next text never waits for a request.
CARDS = 25
_CARD_CHARACTERS, _ROW_CHARACTERS, _LIKELIEST, _LISTED = 4000, 400, 10, 200


def folder_id(session: Session) -> str:
    return hashlib.sha256(os.fsencode(session.workspace.folder.resolve())).hexdigest()[:16]


def state(session: Session) -> View:
    workspace, learner, tasks = session.workspace, session.learner, session.tasks
    task = tasks.last and asdict(tasks.last)  # First, so that an ended task comes with all that it changed.
    view = {
        "id": folder_id(session),
        "name": workspace.folder.resolve().name,
        "task": task,
        "results": {name: result["id"] for name, result in tasks.results.items()},
        "offered": workspace.offered and workspace.offered.name,
        "has_file": bool(workspace.file),
        "work": None,
    }
    if not (workspace.file and workspace.has_labels):
        return view
    ledger, settings = workspace.ledger(), workspace.journal.settings
    info, classifier = ledger.snapshot.info, workspace.classifier
    guarantee = info and info.error_guarantee
    return view | {
        "work": {
            "file": {
                "name": ledger.file.path.name,
                "digest": ledger.file.digest,
                "rows": ledger.file.copies.total(),
            },
            "multi_label": workspace.multi_label,
            "labels": _labels(ledger),
            "examples": len(ledger.examples),
            "skipped": len((ledger.skipped & ledger.file.free.keys()) - ledger.examples.keys()),
            "sample": _sample(ledger),
            "goal": settings.get("goal") or (classifier and classifier.config.abstention.max_error) or 0.1,
            "outlook": learner.outlook and asdict(learner.outlook),
            "current": learner.measured is ledger.snapshot,
            "activity": learner.activity,
            "problem": learner.problem,
            "classifier": info
            and classifier
            and {
                "fingerprint": info.fingerprint,
                "summary": info.summary,
                "language_model": info.language_model,
                "guarantee": guarantee,
                "wanted": classifier.config.abstention.max_error,
                "automated": info.expected and 1 - info.expected.abstention_rate,
                "abstains_always": (info.min_confidence or 0) > 1,
                "held_back": _held_back(ledger) if guarantee else 0,
            },
        }
    }


def _held_back(ledger: Ledger) -> int:
    keys = (each.key for each in ledger.entries if each.kind == "example")
    return sum(ledger.examples.get(key) != ledger.snapshot.examples.get(key) for key in keys)


def _labels(ledger: Ledger) -> list[View]:
    """One that the classifier lacks is not `known`."""
    own = {str(each.label): each for each in (ledger.snapshot.info.labels if ledger.snapshot.info else ())}
    return [
        {
            "label": label,
            "examples": ledger.counts[label],
            "known": label in own,
            "description": own[label].description if label in own else "",
            "group": (own[label].group if label in own else "") or "",
        }
        for label in ledger.labels
    ]


def _sample(ledger: Ledger) -> View:
    """The `rows` that count, the labelled ones `waiting` behind a skipped one, and those `left` to label."""
    new = sum(row.row_id not in ledger.snapshot.fair for row in ledger.complete_rows)
    return {
        "rows": ledger.snapshot.fair_rows + new,
        "waiting": len(ledger.waiting),
        "reopened": len(ledger.reopened),
        "left": len(ledger.open_rows),
    }


def cards(session: Session, shown: str) -> View:
    """A random row comes without a guess, which could sway the person. Another tab may have `taken` one."""
    workspace = session.workspace
    ledger, guesses, classifier = workspace.ledger(), session.learner.guesses, workspace.classifier
    ranked = (key for key in guesses if key in ledger.file.texts and ledger.is_open(key))
    useful = list(dict.fromkeys(islice(chain(ranked, ledger.open_texts()), 2 * CARDS)))[:CARDS]

    def card(kind: str, key: str, text: str) -> View:
        own = _own_words(classifier, workspace.manifest, text) if classifier else text
        start = {"text": own[:_CARD_CHARACTERS], "more": len(own) > _CARD_CHARACTERS, "trimmed": own != text}
        return {"kind": kind, "key": key, **start}

    return {
        "taken": not (shown in ledger.open_rows or (shown in ledger.file.texts and ledger.is_open(shown))),
        "example": [
            card("example", key, ledger.file.texts[key])
            | {"copies": ledger.file.copies[key], "guess": _guess(guesses[key]) if key in guesses else None}
            for key in useful
        ],
        "random": [card("random", key, text) for key, text in islice(ledger.open_rows.items(), CARDS)],
    }


@lru_cache(8 * CARDS)
def _own_words(classifier: Classifier, manifest: bytes | None, text: str) -> str:
    """A refit may read differently, and saves another `manifest`."""
    return classifier.own_words(text)


def _guess(prediction: Prediction) -> View:
    chances = [(str(label), p) for label, p in prediction.probabilities.items() if label != NO_LABEL]
    return {
        "labels": as_labels(answer_of(prediction)),
        "no_label": prediction.probabilities.get(NO_LABEL),
        "likeliest": sorted(chances, key=lambda each: -each[1])[:_LIKELIEST],
    }


def whole_text(session: Session, key: str) -> View:
    if (text := session.workspace.ledger().text(key)) is None:
        raise InputError("That text is not in the file that is open now.")
    classifier = session.workspace.classifier
    return {"original": text, "text": classifier.own_words(text) if classifier else text}


def excerpt(text: str) -> str:
    return text[:_ROW_CHARACTERS] + "…" * (len(text) > _ROW_CHARACTERS)


def row(ledger: Ledger, key: str) -> View:
    """A text in a list, with its `labels` if it is an example."""
    text, own = ledger.text(key) or "", ledger.examples.get(key)
    shown = {"text": excerpt(text), "more": len(text) > _ROW_CHARACTERS}
    return {"key": key, **shown, "copies": ledger.file.copies[key], "labels": own.labels if own else None}


def fixes(session: Session) -> View:
    """A dispute goes once the example has another label, or the person has kept its own."""
    ledger, kept = session.workspace.ledger(), session.workspace.journal.marked("kept")
    if check := session.tasks.results.get("check"):
        standing = (
            each
            for each in check["disputes"]
            if each["key"] not in kept
            and each["key"] in ledger.examples
            and set(ledger.examples[each["key"]].labels) == set(each["was"])
        )
        check = check | {"disputes": [row(ledger, each["key"]) | each for each in standing]}
    taught = ledger.snapshot.model_labels.items()
    unconfirmed = [
        (key, each) for key, each in taught if key not in ledger.examples and ledger.may_learn(key)
    ]
    versions = list[View]()
    with suppress(FolderError):  # There is none before the first fit.
        versions = [each.to_dict() for each in reversed(history(session.workspace.folder))]
    return {
        "check": check,
        "model_labels": [row(ledger, key) | {"answer": each.labels} for key, each in unconfirmed[:_LISTED]],
        "model_labelled": len(unconfirmed),
        "set_aside": len(ledger.set_aside),
        "versions": versions,
    }
