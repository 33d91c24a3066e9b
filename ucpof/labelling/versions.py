"""A folder's versions as users see them: listed and restored."""

import os
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from ucpof.data.labels import LabelFinder, LabelSpec, Target, target_key
from ucpof.data.texts import normalize
from ucpof.errors import FolderError
from ucpof.storage.folder import read_archive
from ucpof.training.changes import carried_to, given_labels
from ucpof.training.data import SetAside
from ucpof.training.fitted import Fitted
from ucpof.training.saving import read_folder, write_folder

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Version:
    """One state of a folder. `path` loads it. A `fitted` one needed no refit when it was saved."""

    number: int
    time: datetime
    change: str
    fitted: bool
    current: bool
    path: str

    def to_dict(self) -> dict[str, Any]:
        """The same fields as plain JSON values."""
        return asdict(self) | {"time": self.time.isoformat()}


def history(folder: StrPath) -> list[Version]:
    """The versions that the folder keeps, the oldest first. No model is opened."""
    archive, found = read_archive(folder), []
    for entry in archive.entries:
        path = f"{archive.folder}@{entry.number}"
        fitted = not read_folder(path).staleness if entry.fitted is None else entry.fitted
        change = entry.change or ("Fitted." if fitted and entry.number == 1 else "Changed.")
        found.append(Version(entry.number, entry.time, change, fitted, entry is archive.entries[-1], path))
    return found


def rollback(folder: StrPath, version: int | None = None) -> str:
    """Save an earlier version, by default the one before, as the folder's newest, and say what that did.

    It gives that version's answers. The labels that were given since are set aside in it, and not learnt.
    """
    versions, now = history(folder), read_folder(folder)
    if version is None and len(versions) < 2:
        raise FolderError(f"{Path(folder)} has no earlier version to go back to.")
    version = versions[-2].number if version is None else version
    if version == versions[-1].number:
        return f"Version {version} is the present one, so nothing changed."
    archive = read_archive(folder)
    after = _restored(read_folder(f"{archive.folder}@{archive.find(version).number}"), now)
    write_folder(after, folder, now.manifest, change=f"Rolled back to version {version}.")
    notes = [f"Restored version {version}. To undo that, roll back to version {versions[-1].number}."]
    if count := len(after.data.other_texts.set_aside):
        notes.append(f"Labelled texts that it lacks are set aside in the folder, and not learnt: {count:,}.")
    if after.staleness:
        notes.append(after.staleness)
        if now.error_guarantee and after.config.abstention.max_error:
            notes.append("Until then, a running service goes on with the version that has a guarantee.")
        if fitted := [each.number for each in versions if each.fitted and each.number < version]:
            notes.append(f"The last fitted version before it is {fitted[-1]}.")
    return "\n".join(notes)


def _restored(old: Fitted, now: Fitted) -> Fitted:
    """`old` with what must not be forgotten. None of that changes an answer."""
    if not (old.labels and now.labels):  # Multiple choice keeps no examples.
        return old
    old = old.with_model(labels=_knowing(old.labels, now.labels))
    finder, carried = LabelFinder(old.labels), carried_to(now.labels)
    has = dict[str, list[Target]]()
    for text, label in given_labels(old):
        has.setdefault(normalize(text), []).append(label)
    present = {(normalize(text), target_key(label)) for text, label in given_labels(now)}

    def is_lacking(text: str, label: Target) -> bool:
        """A label that was only renamed, merged or removed since is no new one."""
        key, own = target_key(label), has.get(normalize(text), [])
        if target_key(finder.spelt(label)) in map(target_key, own):
            return False
        return (normalize(text), key) not in present or key not in (target_key(carried(x)) for x in own)

    earlier = (*old.data.other_texts.set_aside, *now.data.other_texts.set_aside)
    aside = {
        normalize(text): SetAside(text, finder.spelt(label))
        for text, label in [*((each.text, each.label) for each in earlier), *given_labels(now)]
        if is_lacking(text, label)
    }
    others = replace(old.data.other_texts, set_aside=tuple(aside.values()))
    measured = tuple(dict.fromkeys(old.history.measured + now.history.measured))
    return replace(
        old, data=replace(old.data, other_texts=others), history=replace(old.history, measured=measured)
    )


def _knowing(old: tuple[LabelSpec, ...], later: tuple[LabelSpec, ...]) -> tuple[LabelSpec, ...]:
    """With the names that they were given later, for the sheets of that time. A merged label has no one."""
    finder, specs = LabelFinder(old), list(old)
    for spec in later:
        names = spec.label, *spec.former
        if len(places := {at for name in names if (at := finder.find(name)) is not None}) == 1:
            place, new = places.pop(), [name for name in names if finder.find(name) is None]
            specs[place] = replace(specs[place], former=(*specs[place].former, *new))
    return tuple(specs)
