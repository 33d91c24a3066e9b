"""Checks a saved file's version, and brings it up to the newest, one step a version.

A step changes plain JSON values and arrays in place. It gives each new key the value that keeps the old
answers, which for a setting need not be today's default.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from ucpof.data.texts import text_hash
from ucpof.storage.schemas import FOLDER, TRACES, Schema
from ucpof.training.fingerprints import released_prefix


class Header(BaseModel):
    format: str
    version: int


def check_header(content: bytes, expected: Header, name: str = "it") -> int:
    """The version. Raises a ValueError whose message goes on from the name of the file or its folder."""
    try:
        found = Header.model_validate_json(content)
    except ValidationError as error:
        raise ValueError(f"is damaged: {name} is not a {expected.format} file ({explain(error)})") from None
    if found.format != expected.format or found.version < 1:
        raise ValueError(f"cannot be used: {name} is not a {expected.format} file")
    if found.version > expected.version:
        raise ValueError(
            f"comes from a newer release of ucpof: it has format version {found.version}, and this release "
            f"reads up to version {expected.version}. Upgrade ucpof"
        )
    return found.version


def explain(error: Exception) -> str:
    """The first problem, without the stored values that pydantic would quote."""
    if not isinstance(error, ValidationError):
        return str(error).rstrip(".")
    problem = error.errors()[0]
    return ": ".join(filter(None, [".".join(map(str, problem["loc"])), problem["msg"]]))


Parts = dict[str, Any]

# A line about the input in the summary of formats 1 to 3, with the list under it.
_NOTE = r"^(?:Collapsed|Duplicate texts|Left out|Traced|Of [\d,]+ examples checked).*(?:\n  .*)*"


def _folder_to_2(parts: Parts) -> None:
    """The fast lane."""
    parts["classifier"]["policy"]["fast_lane"] = None
    parts["classifier"]["config"]["fast_lane"] = {"max_loss": 0.0}


def _folder_to_3(parts: Parts) -> None:
    """Leading-token features."""
    parts["openings"] = parts["opening_weights"] = np.zeros((len(parts["examples"]), 0), np.float32)


def _folder_to_4(parts: Parts) -> None:
    """Fine-tuning, the history and tasks. Multiple choice kept its canaries as labels, with a prior."""
    manifest = parts["classifier"]
    multiple_choice = manifest.pop("multiple_choice")
    manifest |= {"label_column": None, "speeds": None, "tuned_temperature": 1.0}
    manifest["notes"] = re.findall(_NOTE, manifest["summary"], re.MULTILINE)
    manifest["policy"]["prior_temperature"] = 1.0
    embedder, traces = manifest["config"]["embedder"], parts["traces"]
    embedder["finetune"] = False
    manifest["config"]["text"] = {"html": False, "columns": [], "long": "start", "max_characters": 100_000}
    manifest["config"]["fitting"]["unlabelled_answers"] = 100
    if parts["examples"]:
        embedder["prefix"] = released_prefix(embedder["prefix"], embedder["path"] or embedder["name"])
    # Repeated rows were dropped too, and nothing tells which were which.
    left_out = re.search(r"^Left out ([\d,]+) of", manifest["summary"], re.MULTILINE)
    traces["left_out"] = (
        int(left_out[1].replace(",", "")) if left_out and traces["source"] == "validation" else 0
    )
    used = [text_hash(trace["text"]) for trace in traces["traces"] if traces["source"] != "recorded"]
    parts["history"] = {"used_for_fitting": used, "measured": [], "selected": [], "removed": []}
    parts["other_texts"] = {"unlabelled": [], "answered": [], "out_of_scope": [], "sampled": []}
    parts["unlabelled_vectors"] = parts["unlabelled_leading"] = np.zeros((0, 0), np.float32)
    parts |= {"unlabelled_neighbors": np.zeros((0, 0), np.int64), "scope_weights": np.zeros(0)}
    manifest["prompts"]["canaries"] = [spec["name"] for spec in manifest["labels"] if multiple_choice]
    for scorer in (parts["judge"], parts["traces"]["judge"]):
        _name_task(scorer, multiple_choice)
    if multiple_choice:
        manifest["labels"] = []
        parts |= {name: parts[name][:0] for name in ("weights", "bias", "counts", "centres")}


def _traces_to_2(parts: Parts) -> None:
    """The fast lane."""
    parts["policy"]["fast_lane"] = None


def _traces_to_3(parts: Parts) -> None:
    """Tasks, the fast lane's temperature, and the rows that were left out."""
    traces = parts["recording"]
    parts["policy"]["prior_temperature"], traces["left_out"] = 1.0, 0
    _name_task(traces["judge"], any(trace["first"]["choices"] for trace in traces["traces"]))


def _name_task(scorer: Parts, multiple_choice: bool) -> None:
    scorer |= {"task": "multiple_choice", "labels": []} if multiple_choice else {"task": "single_label"}


def upgrade_folder(parts: Parts, version: int) -> Parts:
    return _upgrade(parts, version, FOLDER, {2: _folder_to_2, 3: _folder_to_3, 4: _folder_to_4})


def upgrade_traces(parts: Parts, version: int) -> Parts:
    return _upgrade(parts, version, TRACES, {2: _traces_to_2, 3: _traces_to_3})


def _upgrade(
    parts: Parts,
    version: int,
    schemas: Mapping[int, Mapping[str, type[Schema]]],
    steps: Mapping[int, Callable[[Parts], None]],
) -> Parts:
    """Checks `parts` against their own version's schemas, and returns them with today's values built."""
    checked = _check(parts, schemas[version])
    if version < (newest := max(schemas)):
        for later in range(version + 1, newest + 1):
            steps[later](parts)
        checked = _check(parts, schemas[newest])
    return parts | {name: part.build() for name, part in checked.items()}


def _check(parts: Parts, schemas: Mapping[str, type[Schema]]) -> dict[str, Schema]:
    checked = {}
    for name, schema in schemas.items():
        try:
            checked[name] = schema.model_validate(parts.get(name))
        except ValidationError as error:
            raise ValueError(f"in {name}, {explain(error)}") from None
    return checked
