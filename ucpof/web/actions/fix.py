"""Checking the examples, changing the labels, and going back to an earlier version."""

import asyncio
from collections.abc import Sequence
from dataclasses import asdict

from pydantic import BaseModel

from ucpof import Classifier, InputError, LabelSpec
from ucpof.data.labels import check_label, fits_no_label
from ucpof.data.texts import LabelledRow, text_hash
from ucpof.system.progress import Progress
from ucpof.tables import Labelled
from ucpof.tables.names import PROPOSED_LABEL
from ucpof.web.actions.base import Action
from ucpof.web.journal import Entry
from ucpof.web.ledger import as_labels
from ucpof.web.session import Session
from ucpof.web.tasks import Result
from ucpof.web.views import excerpt

_CLEAR = "-"


class Check(Action):
    kind, title = "check", "Checking the examples"

    async def run(self, session: Session, progress: Progress) -> Result:
        async with session.learner.editing() as classifier:
            pass
        found = await classifier.check_examples(progress=progress)
        disputes = [
            {
                "key": text_hash(each.text),
                "was": as_labels(each.label),
                "answer": as_labels(each.answer),
                "confidence": each.confidence,
            }
            for each in found.disputes
        ]
        return {
            "checked": found.metrics.texts,
            "disputes": disputes,
            "labels": [asdict(each) | {"label": str(each.label)} for each in found.metrics.labels],
            "merges": [list(map(str, each.labels)) for each in found.metrics.merges],
        }


class Describe(Action):
    kind, title = "describe", "Changing the label"
    label: str
    name: str
    description: str
    group: str

    async def run(self, session: Session, progress: Progress) -> Result:
        async with session.learner.editing() as classifier:
            spec = LabelSpec(self.label, "", self.description.strip() or _CLEAR, self.group.strip() or _CLEAR)
            await classifier.update_labels([spec], progress=progress)
            if (name := self.name.strip()) != self.label:
                await classifier.rename_label(self.label, name, progress=progress)
        await _relabel(session, [self.label], name)
        return {"message": f"Saved the label {name!r}."}


class Merge(Action):
    kind, title = "merge", "Merging the labels"
    labels: list[str]
    into: str

    async def run(self, session: Session, progress: Progress) -> Result:
        async with session.learner.editing(everything=True) as classifier:
            notes = await classifier.merge_labels(self.labels, self.into, progress=progress)
        await _relabel(session, self.labels, self.into.strip())
        return {"message": notes.partition("\n")[0]}


class Remove(Action):
    kind, title = "remove", "Removing the label"
    label: str

    async def run(self, session: Session, progress: Progress) -> Result:
        async with session.learner.editing(everything=True) as classifier:
            await classifier.remove_label(self.label, progress=progress)
        await _relabel(session, [self.label], None)
        return {"message": f"Removed the label {self.label!r}. Its texts no longer have it."}


async def _relabel(session: Session, old: Sequence[str], new: str | None) -> None:
    await asyncio.to_thread(session.workspace.journal.relabel, dict.fromkeys(old, new))


class ProposeSplit(Action):
    kind, title = "parts", "Grouping the label's texts"
    label: str
    count: int = 2

    async def run(self, session: Session, progress: Progress) -> Result:
        async with session.learner.editing(everything=True) as classifier:
            examples = session.workspace.snapshot.examples
        parts = dict[str, list[dict[str, str]]]()
        for row in (await classifier.split_label(self.label, self.count, progress=progress)).rows:
            if (key := text_hash(row["text"])) in examples:
                parts.setdefault(row[PROPOSED_LABEL], []).append({"key": key, "text": excerpt(row["text"])})
        if not parts:
            raise InputError(f"{self.label!r} has no examples to split. Label some first.")
        return {"label": self.label, "parts": [{"name": name, "rows": rows} for name, rows in parts.items()]}


class Part(BaseModel):
    name: str
    keys: list[str]


class Split(Action):
    """Moves examples only. A group's name is a model's guess, so the label's random rows are asked again."""

    kind, title = "split", "Splitting the label"
    label: str
    parts: list[Part]

    async def run(self, session: Session, progress: Progress) -> Result:
        workspace = session.workspace
        async with session.learner.editing(everything=True) as classifier:
            ledger, rows = workspace.ledger(), list[LabelledRow]()
            for number, part in enumerate(self.parts, 1):
                name = str(check_label(part.name.strip(), f"Part {number}"))
                target = session.learner.target(() if fits_no_label(name) else (name,), ledger)
                own = (ledger.examples[key] for key in part.keys if key in ledger.examples)
                rows += [LabelledRow(e.text, target, f"Part {number}") for e in own if self.label in e.labels]
            if not rows:
                raise InputError(f"No example of {self.label!r} is in any part, so nothing was changed.")
            await classifier.add(Labelled(rows, (), "label", split=self.label), progress=progress)
            again = [
                Entry("random", key, each.text, None)
                for key, each in ledger.random.items()
                if self.label in each.labels
            ]
            await asyncio.to_thread(workspace.journal.write, again)
        asked = f" Its random rows ({len(again):,}) will be asked again." * bool(again)
        return {"message": f"Split {self.label!r}.{asked}"}


class Rollback(Action):
    kind, title = "rollback", "Rolling back"
    version: int

    async def run(self, session: Session, progress: Progress) -> Result:
        async with session.learner.editing():
            return {"message": await Classifier.rollback(session.workspace.folder, self.version)}
