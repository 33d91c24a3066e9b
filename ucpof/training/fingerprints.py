"""Hashes that tie traces, audits and unfinished jobs to the classifier that they were made with.

Saved files hold them, so each lists its parts by name, and gives an old classifier its old value for good.
A new part may join only where it is set.
"""

import hashlib
import json
import re
from collections.abc import Sequence

from ucpof.config import Config
from ucpof.data.examples import Example
from ucpof.data.labels import LabelSpec
from ucpof.llm.policy import Policy
from ucpof.llm.prompts import Prompts
from ucpof.llm.scorer import Scorer
from ucpof.model.embedder import FineTunedWeights
from ucpof.model.onnx_encoder import ExportedEmbedder
from ucpof.scoring.arrays import Vectors
from ucpof.scoring.decision import Weights


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def prompts_fingerprint(config: Config, labels: Sequence[LabelSpec], prompts: Prompts, top_k: int) -> str:
    layout = prompts.layout
    return digest(
        [config.model.name, config.model.revision, top_k],
        [[spec.label, spec.name] for spec in labels] + [[name, name] for name in prompts.canaries],
        [layout.chat, layout.first_answer, prompts.task_first],
        [prompts.task, prompts.shots, prompts.question, prompts.first_answer_note, prompts.content_free],
        [prompts.text_tokens, prompts.example_tokens, prompts.neighbors],
        [config.decision.calibration, prompts.probes],
        *([prompts.columns] if prompts.columns else []),
    )


def examples_fingerprint(
    config: Config,
    examples: Sequence[Example],
    leading_features: Vectors,
    tuned: FineTunedWeights | ExportedEmbedder | None,
    other_texts: Sequence[Sequence[str]] = (),
) -> str:
    embedder, prior = config.embedder, config.prior
    text = config.text
    reading = [[text.html, text.columns, text.long, text.max_characters]]
    as_released = (text.html, text.columns, text.long) == (False, (), "start")
    leading = ["openings"] if leading_features.size else []
    return digest(
        [embedder.name, embedder.revision, released_prefix(embedder.prefix, embedder.path or embedder.name)]
        + ([tuned.checksum] if tuned else []),
        [prior.kind, prior.words, prior.shortlist_mass, prior.shortlist_cap, *leading],
        [[example.text, example.label] for example in examples],
        *(other_texts if any(other_texts) else ()),
        *([] if as_released else reading),
    )


def answers_fingerprint(
    prompts: str, examples: str, scorer: Scorer, policy: Policy, bias: Sequence[float]
) -> str:
    """`prompts` and `examples` are the two fingerprints above."""
    penalty, fast_lane = scorer.penalty, [] if policy.fast_lane is None else [policy.fast_lane]
    temperature = [] if policy.prior_temperature == 1 else [policy.prior_temperature]
    return digest(
        [prompts, examples, scorer.end_token],
        [penalty.form, penalty.alpha, penalty.counts_end],
        [_listed(policy.first), _listed(policy.reflected), policy.threshold, *fast_lane, *temperature],
        bias,
        *([[policy.cutoff.threshold, policy.cutoff.offsets]] if policy.cutoff else []),
    )


def _listed(weights: Weights) -> list[float]:
    kappas = weights.first_kappa, weights.reflection_kappa
    return [weights.prior, weights.first, weights.reflection, *kappas, weights.temperature]


def released_prefix(prefix: str, name: str) -> str:
    """What `auto` meant up to folder format 3. Fitting now pins the prefix wherever it opens an embedder."""
    is_e5 = re.search(r"\be5-(small|base|large)(-v2)?($|[/\\])", name.lower())
    return prefix if prefix != "auto" else "query: " if is_e5 else ""
