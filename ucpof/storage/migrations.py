"""Checks a saved file's version, and brings it up to the newest, one step a version.

A step changes plain JSON values and arrays in place. It gives each new key the value that keeps the old
answers, which for a setting need not be today's default.
"""

import re
from collections import Counter
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from ucpof.data.texts import text_hash
from ucpof.tasks import TASKS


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
    embedder["finetune"], manifest["old_defaults"] = False, ["embedder.finetune", "text.long"]
    manifest["config"]["text"] = {"html": False, "columns": [], "long": "start", "max_characters": 100_000}
    manifest["config"]["fitting"]["unlabelled_answers"] = 100
    if parts["examples"]:
        embedder["prefix"] = released_prefix(embedder["prefix"], embedder["path"] or embedder["name"])
    # Repeated rows were dropped too, and nothing tells which were which.
    left_out = re.search(r"^Left out ([\d,]+) of", manifest["summary"], re.MULTILINE)
    traces["left_out"] = (
        int(left_out[1].replace(",", "")) if left_out and traces["source"] == "validation" else 0
    )
    parts["history"] = {"used_for_fitting": [], "measured": [], "selected": [], "removed": []}
    parts["other_texts"] = {"unlabelled": [], "answered": [], "out_of_scope": [], "sampled": []}
    parts["unlabelled_vectors"] = parts["unlabelled_leading"] = np.zeros((0, 0), np.float32)
    parts |= {"unlabelled_neighbors": np.zeros((0, 0), np.int64), "scope_weights": np.zeros(0)}
    manifest["prompts"]["canaries"] = [spec["name"] for spec in manifest["labels"] if multiple_choice]
    for scorer in (parts["judge"], parts["traces"]["judge"]):
        _name_task(scorer, multiple_choice)
    if multiple_choice:
        manifest["labels"] = []
        parts |= {name: parts[name][:0] for name in ("weights", "bias", "counts", "centres")}


# The defaults that have changed since format 4, as they were. A refit replaces them.
_DEFAULTS_OF_4: dict[tuple[str, str], object] = {
    **{("text", key): False for key in ("html", "own_words", "spelling", "check_language")},
    ("student", "share"): 0.0,
}


def _folder_to_5(parts: Parts) -> None:
    """The language model as one optional part, and a model that needs none of the texts."""
    manifest, examples = parts["classifier"], [each["text"] for each in parts["examples"]]
    policy, prompts, info = (manifest.pop(key) for key in ("policy", "prompts", "model"))
    prompts["check_names"] = prompts.pop("canaries")
    sizes = [len(text.encode(errors="replace")) for text in examples[:: 1 + len(examples) // 1000]]
    manifest |= {
        "task": parts["judge"]["task"],
        "calibration": _calibration(policy, parts["traces"]),
        "llm": info
        and {"info": info | {"repeatable": True}, "prompts": {"columns": []} | prompts, "policy": policy},
        "example_size": float(np.quantile(sizes, 0.95)) if sizes else None,
        "head_temperature": manifest.pop("tuned_temperature"),
        "head_offset": manifest.pop("tuned_offset", 0.0),
        "columns": {
            "texts": manifest.pop("text_columns"),
            "label": manifest.pop("label_column"),
            "label_separator": manifest.pop("label_separator", None),
        },
    }
    manifest["config"]["student"], manifest["student"] = {"share": 0.0}, None
    manifest["speeds"] = manifest["speeds"] and manifest["speeds"] | {"student": 0.0}
    parts["shots"] = manifest.pop("shots")
    parts["other_texts"]["set_aside"] = []
    _keep_validation_rows(parts)
    _without_unused_scores(parts["traces"])
    _no_label_as_last_class(parts)
    _read_as_given(parts)
    _without_teaching(parts)
    manifest["old_defaults"] = manifest.get("old_defaults", []) + [
        f"{table}.{key}"
        for (table, key), old in _DEFAULTS_OF_4.items()
        if manifest["config"][table][key] == old
    ]

    if set((abstention := manifest["config"]["abstention"]).values()) == {None}:
        abstention["review_rate"] = 0.0
        manifest["old_defaults"].append("abstention.review_rate")

    # A text whose embedding was saved shows whether the embedder is still the same.
    texts, parts["probe"] = [], np.zeros(0, np.float32)
    if examples:
        texts, parts["probe"] = examples[:1], np.append(parts["vectors"][0], parts["openings"][0])
    elif parts["unlabelled_vectors"].size:
        texts, parts["probe"] = parts["other_texts"]["unlabelled"][:1], parts["unlabelled_vectors"][0]
    elif parts["centres"].size:
        label = manifest["labels"][0]
        texts, parts["probe"] = list(filter(None, [label["name"], label["description"]])), parts["centres"][0]
    manifest["probe_texts"] = [] if "outline" in parts else texts


def _without_teaching(parts: Parts) -> None:
    """A model's scores for unlabelled texts only nudged self-training. Its answers stay, unlearnt."""
    manifest, others = parts["classifier"], parts["other_texts"]
    config = manifest["config"]
    manifest["asks_llm"] = config["fast_lane"]["max_loss"] != "all"
    config["model"]["logprobs"], config["fast_lane"]["model_share"] = True, None
    config["prompt"]["shortlist"] = config["decision"]["trust_unmeasured"] = False
    config["fitting"] |= {"written_examples": 20, "max_calls": None}
    answers = ((each["text"], each["labels"][np.argmax(each["scores"])]) for each in others.pop("answered"))
    unused = {"model": "", "written": False, "learnt": False}
    taught = [{"text": text, "label": label} | unused for text, label in answers]
    others |= {"taught": taught, "asked": 0, "shown": [], "spare": []}


def _keep_validation_rows(parts: Parts) -> None:
    """Those from a file were only in the traces. The `selected` texts were left of a set that lost others."""
    traces, history, sampled = parts["traces"], parts["history"], parts["other_texts"]["sampled"]
    del history["used_for_fitting"]
    unfair, keys = set(history.pop("selected")), [text_hash(trace["text"]) for trace in traces["traces"]]
    _judge_sample(traces, lost_rows=not unfair.isdisjoint(keys))
    from_sheets = Counter(text_hash(row["text"]) for row in sampled)
    for row in sampled:
        row |= {"origin": "sheet", "fair": text_hash(row["text"]) not in unfair}
    task, labels = TASKS[traces["judge"]["task"]], traces["judge"]["labels"]
    if traces["source"] == "validation" and task.shares_labels:
        history["measured"].append(sorted(key for key, count in Counter(keys).items() if count == 1))
        for key, trace in zip(keys, traces["traces"], strict=True):
            from_sheets[key] -= 1
            if from_sheets[key] < 0:
                row = {"text": trace["text"], "label": task.target(labels, trace["label"]), "row_id": ""}
                sampled.append(row | {"origin": "given", "fair": not traces["flaw"]})


def _judge_sample(traces: Parts, lost_rows: bool = False) -> None:
    """All rows of a text that was an example were left out, however many, and counted as one error."""
    traces["source"] = "examples" if traces["source"] == "examples" else "validation"
    flaw = "An earlier release left out some of the validation rows, so the rest is no fair sample."
    traces["flaw"] = flaw if lost_rows or traces["left_out"] else ""


def _read_as_given(parts: Parts) -> None:
    """Only a fit looks at `by_language`. Nothing tells a default embedder from one that the user named."""
    config = parts["classifier"]["config"]
    config["text"] |= dict.fromkeys(["own_words", "spelling", "check_language"], False)
    config["embedder"]["by_language"] = config["embedder"]["name"] in (
        "intfloat/e5-small-v2",
        "intfloat/e5-base-v2",
    )
    parts["reader"] = {"columns": [], "boilerplate": [], "vocabulary": {"counts": {}}, "languages": []}
    parts["reader"] |= dict.fromkeys(["own_words", "one_line", "names_symbols", "mends_typos"], False)


def _no_label_as_last_class(parts: Parts) -> None:
    """Its bias and weights were one row apart: for the embedding, the leading tokens, and then the terms."""
    row = parts.pop("scope_weights")
    parts["spreads_no_label"] = np.array(row.size > 0)
    if not row.size:
        return
    leading = parts["opening_weights"].shape[1] if parts["opening_weights"].size else 0
    bias, dense, by_leading, by_term = np.split(row, np.cumsum([1, parts["weights"].shape[1], leading]))
    parts["bias"], parts["weights"] = np.append(parts["bias"], bias), np.vstack([parts["weights"], dense])
    if leading:
        parts["opening_weights"] = np.vstack([parts["opening_weights"], by_leading])
    if by_term.size:
        parts["term_weights"] = np.column_stack([parts["term_weights"], by_term])


def _calibration(policy: Parts, traces: Parts) -> Parts:
    """Takes it out of a policy, where a fast lane of 0 stood for having no language model."""
    policy["fast_lane"] = policy["fast_lane"] or None
    policy["spare"] = {"confidence": [], "uncertainty": []}
    temperature, cutoff = policy.pop("prior_temperature"), policy.pop("cutoff", None)
    rule, measured = policy.pop("abstention"), len(traces["traces"]) >= 20
    return {"temperature": temperature, "cutoff": cutoff, "abstention": rule, "measured": measured}


def _without_unused_scores(traces: Parts) -> None:
    if not traces["judge"]["content_free"]:
        traces["judge"] = {key: traces["judge"][key] for key in ("labels", "task")}


def _traces_to_2(parts: Parts) -> None:
    """The fast lane."""
    parts["policy"]["fast_lane"] = None


def _traces_to_3(parts: Parts) -> None:
    """Tasks, the fast lane's temperature, and the rows that were left out."""
    traces = parts["recording"]
    parts["policy"]["prior_temperature"], traces["left_out"] = 1.0, 0
    _name_task(traces["judge"], any(trace["first"]["choices"] for trace in traces["traces"]))


def _traces_to_4(parts: Parts) -> None:
    """The language model as one optional part."""
    uses_llm = parts["policy"]["fast_lane"] != 0
    parts["calibration"] = _calibration(parts["policy"], parts["recording"])
    parts["policy"] = parts["policy"] if uses_llm else None
    _without_unused_scores(parts["recording"])
    _judge_sample(parts["recording"])


def _name_task(scorer: Parts, multiple_choice: bool) -> None:
    scorer |= {"task": "multiple_choice", "labels": []} if multiple_choice else {"task": "single_label"}


def released_prefix(prefix: str, name: str) -> str:
    """What `auto` meant up to folder format 3. Fitting now pins the prefix wherever it opens an embedder."""
    is_e5 = re.search(r"\be5-(small|base|large)(-v2)?($|[/\\])", name.lower())
    return prefix if prefix != "auto" else "query: " if is_e5 else ""


_STEPS = {
    "ucpof-classifier": (_folder_to_2, _folder_to_3, _folder_to_4, _folder_to_5),
    "ucpof-traces": (_traces_to_2, _traces_to_3, _traces_to_4),
}
FOLDER, TRACES = (Header(format=name, version=len(steps) + 1) for name, steps in _STEPS.items())


def upgrade(parts: Parts, header: Header, version: int) -> Parts:
    """Raises a ValueError where `parts` are not of that version."""
    try:
        for step in _STEPS[header.format][version - 1 :]:
            step(parts)
    except KeyError as error:
        raise ValueError(f"{error} is missing") from None
    except (TypeError, AttributeError, IndexError) as error:
        raise ValueError(f"a value has the wrong type ({error})") from None
    return parts
