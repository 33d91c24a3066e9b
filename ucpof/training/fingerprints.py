"""Hashes that tie traces, audits and unfinished jobs to the classifier that they were made with.

Saved files hold them, so each lists its parts by name, and gives an old classifier its old value for good.
A new part may join only where it is set.
"""

import hashlib
import json
from typing import TYPE_CHECKING

from ucpof.model.model import Model
from ucpof.reading.reader import Reader
from ucpof.storage.migrations import released_prefix
from ucpof.storage.values import dump
from ucpof.training.data import TrainingData

if TYPE_CHECKING:
    from ucpof.llm.fitted import FittedLlm


# What saved fingerprints have in the places of a language model's parts, where there is none.
_NO_WORDS = (
    [False, False, False],
    [
        *("", [], "Text: {text}\nLabel:"),
        'A first answer for the last text was "{name}", but it is uncertain. Similar texts follow.',
        ["", " ", "N/A", "[MASK]", "Lorem ipsum"],
    ],
    [0, 0, 0],
)
_NO_SCORES = False, ["mean", 1.0, True], [[1.0, 0.5, 0.0, 1.0, 1.0, 1.0], [1.0, 0.5, 0.5, 1.0, 1.0, 1.0], 1.0]


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def prompts_fingerprint(model: Model, llm: "FittedLlm | None") -> str:
    config, labels = model.config, [[spec.label, spec.name] for spec in model.labels]
    name, method = [config.model.name, config.model.revision], config.decision.calibration
    if not llm:
        return digest([*name, 0], labels, *_NO_WORDS, [method, []])
    prompts = llm.prompts
    return digest(
        [*name, llm.info.top_k],
        labels + [[each, each] for each in prompts.check_names],
        [prompts.layout.chat, prompts.layout.first_answer, prompts.task_first],
        [prompts.task, prompts.shots, prompts.question, prompts.first_answer_note, prompts.content_free],
        [prompts.text_tokens, prompts.example_tokens, prompts.neighbors],
        [method, prompts.probes],
        *([prompts.columns] if prompts.columns else []),
    )


def examples_fingerprint(model: Model, data: TrainingData) -> str:
    embedder, prior, text = model.config.embedder, model.config.prior, model.config.text
    prefix = released_prefix(embedder.prefix, embedder.path or embedder.name)
    weights, others = model.encoder and model.encoder.checksum, data.other_texts.learnt
    leading = ["openings"] if data.leading_features.size else []
    as_released = (text.html, text.columns, text.long) == (False, (), "start")
    return digest(
        [embedder.name, embedder.revision, prefix, *([weights] if weights else [])],
        [prior.kind, prior.words, prior.shortlist_mass, prior.shortlist_cap, *leading],
        [[example.text, example.label] for example in data.examples],
        *(others if any(others) else ()),
        *([] if as_released else [[text.html, text.columns, text.long, text.max_characters]]),
        *([] if model.reader == Reader() else [dump(Reader, model.reader)]),
        *([model.student.checksum] if model.student else []),
    )


def answers_fingerprint(prompts: str, examples: str, model: Model, llm: "FittedLlm | None") -> str:
    """`prompts` and `examples` are the two fingerprints above. `llm` may be one that is turned off."""
    end_token, penalty, policy = _scores(llm) if llm else _NO_SCORES
    lane, calibration = model.llm.policy.fast_lane if model.llm else 0.0, model.calibration
    temperature = [] if calibration.temperature == 1 else [calibration.temperature]
    return digest(
        [prompts, examples, end_token],
        penalty,
        [*policy, *([] if lane is None else [lane]), *temperature],
        model.head.bias[: len(model.labels)].tolist() + [0.0] * len(llm.prompts.check_names if llm else ()),
        *([[calibration.cutoff.threshold, calibration.cutoff.offsets]] if calibration.cutoff else []),
        *([model.student.threshold] if model.student else []),
    )


def _scores(llm: "FittedLlm") -> tuple[bool, list[object], list[object]]:
    penalty, policy = llm.scorer.penalty, llm.policy
    weights = (
        [each.prior, each.first, each.reflection, each.first_kappa, each.reflection_kappa, each.temperature]
        for each in (policy.first, policy.reflected)
    )
    return (
        llm.scorer.end_token,
        [penalty.form, penalty.alpha, penalty.counts_end],
        [*weights, policy.threshold],
    )
