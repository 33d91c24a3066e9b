"""Says in plain words what a classifier is, how well it does on its traces, and what else it could be."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ucpof.data.examples import listing
from ucpof.llm.calibration import FORMS
from ucpof.llm.gate import ALWAYS, NEVER
from ucpof.llm.policy import Policy
from ucpof.llm.policy_fitting import MIN_TRACES, set_rules
from ucpof.llm.thresholds import Changes
from ucpof.scoring.arrays import Bools
from ucpof.scoring.metrics import auroc, wilson
from ucpof.training.fitted import Fitted

# Under this, LSFU ranks errors hardly better than chance.
_USEFUL_AUROC = 0.6
_USUAL_FAST_LANE = 0.005


def summarise(fitted: Fitted, warnings: Sequence[str] = ()) -> str:
    lines = [*_setup(fitted), *_findings(fitted), fitted.untested_labels, *warnings, *fitted.notes]
    return "\n".join(filter(None, lines))


def _setup(fitted: Fitted) -> Iterator[str]:
    count, config = len(fitted.examples), fitted.config
    model = config.model.name if fitted.uses_language_model else "no language model"
    yield f"Fitted {fitted.task.describe(len(fitted.labels), count)}, with {model}."
    if fitted.labels and not count and len(fitted.trace_set.traces) < MIN_TRACES:
        yield (
            "It knows the labels only by their names and descriptions, so many answers may be wrong. "
            "`ucpof suggest` picks the texts to label first."
        )
    if fitted.leading_features.size:
        yield "First words tell these labels apart, so the prior also has leading-token features."
    if not (fitted.model and fitted.uses_language_model):
        return
    kind = "gold shots" if config.shots.selection == "lowest" and count else "shots"
    yield f"Prompt: {len(fitted.shots)} {kind}, {fitted.prompts.layout.describe()}."
    if FORMS[(penalty := fitted.scorer.penalty).form][1]:
        yield f"Length penalty: {penalty.form}, with α = {penalty.alpha:g}."
    if not fitted.model.exact:
        yield "This server cannot score a given label, so the label scores are approximate."
    if count and (bare := [repr(fitted.labels[at].label) for at in np.flatnonzero(fitted.prior.counts == 0)]):
        yield listing("These labels have no examples, so they are scored for every text:", bare)


def _findings(fitted: Fitted) -> Iterator[str]:
    trace_set, rates = fitted.trace_set, fitted.expected_rates
    if rates is None or rates.texts < MIN_TRACES:
        lane = " and there is no fast lane" if fitted.config.fast_lane.max_loss not in (0, "all") else ""
        yield (
            f"There are {len(trace_set.traces)} traces and calibrating takes {MIN_TRACES}, so the "
            f"confidence is not calibrated{lane}. Add examples or a validation file."
        )
        return
    source = "examples, each hidden from itself" if trace_set.source == "examples" else "validation rows"
    right = _right(fitted, fitted.policy)
    low, high = wilson(int(right.sum()), len(right))
    yield (
        f"On {rates.texts:,} {source}: {right.mean():.0%} right (95% interval {low:.0%} to {high:.0%}), "
        f"at {_cost(fitted, fitted.policy)}."
    )
    outcomes = trace_set.table.outcomes(fitted.policy)
    if (f1 := outcomes.at(fitted.policy.threshold).micro_f1(trace_set.table.truth)) is not None:
        threshold = fitted.task.evidence.threshold(fitted.policy.cutoff, len(fitted.labels))
        yield (
            f"An answer is right if no label is missing and none is extra. Micro-F1 is {f1:.0%}, and a label "
            f"applies from a probability of {threshold:.0%}."
        )
    if strays := int((trace_set.table.truth < 0).sum()):
        yield f"That includes {strays:,} that fit no label, where abstaining counts as right."
    if fitted.policy.abstention:
        yield f"{rates.abstention_rate:.0%} of them abstain."
    if fitted.model and trace_set.has_passes:
        yield from _alternatives(fitted)
    if fitted.uses_language_model and trace_set.table.can_reflect:
        yield from _reflection(fitted, rates.trigger_rate)


def _alternatives(fitted: Fitted) -> Iterator[str]:
    """The three ways to serve, where the prior can answer alone."""
    config, table, own = fitted.config, fitted.trace_set.table, fitted.config.fast_lane.max_loss
    if not (fitted.uses_embedder and config.prior.kind == "embedding" and fitted.prior.counts.all()):
        return
    lane = _USUAL_FAST_LANE if own in (0, "all") else own
    rights = {}
    for name, max_loss in {"prior alone": "all", "fast lane": lane, "whole pipeline": 0}.items():
        changed = config.updated({"fast_lane.max_loss": max_loss})
        policy = fitted.policy if max_loss == own else set_rules(table, fitted.policy, changed)
        rights[name] = _right(fitted, policy)
        command = f"ucpof tune DIR --fast-lane {max_loss}{' (as it is now)' * (max_loss == own)}"
        yield f"  {name:<15}{rights[name].mean():>5.0%} right, {_cost(fitted, policy) + ':':<44} {command}"
    if not Changes.between(rights["fast lane"], rights["whole pipeline"]).gains:
        yield "The fast lane loses nothing beyond chance."
    changes = Changes.between(rights["prior alone"], rights["whole pipeline"])
    counts = f"it fixes {changes.fixed:,} of the prior's answers and breaks {changes.broken:,}"
    if changes.gains:
        yield f"The language model helps on this data: {counts}."
    elif changes.fixed > changes.broken:
        yield f"The language model's gain is within chance: {counts}."
    else:
        chance = "" if Changes(changes.broken, changes.fixed).gains else ", which is within chance"
        yield f"The language model adds nothing on this data: {counts}{chance}."


def _reflection(fitted: Fitted, trigger_rate: float) -> Iterator[str]:
    table, policy = fitted.trace_set.table, fitted.policy
    outcomes = table.outcomes(policy)
    first_right = _right(fitted, replace(policy, threshold=NEVER))
    changes = Changes.between(
        first_right, _right(fitted, policy if trigger_rate else replace(policy, threshold=ALWAYS))
    )
    counts = (
        f"{changes.fixed:,} of the answers and {'breaks' if trigger_rate else 'break'} {changes.broken:,}"
    )
    chance = "" if changes.gains else " Reflection adds nothing beyond chance."
    if not trigger_rate:
        yield f"No text reflects. On all of them, that would fix {counts}.{chance}"
        return
    yield f"{trigger_rate:.0%} of the texts reflect, which fixes {counts}.{chance}"
    ranking = auroc(outcomes.uncertainty[~outcomes.skipped], ~first_right[~outcomes.skipped])
    if ranking is not None and ranking < _USEFUL_AUROC:
        yield f"The gate adds nothing here: LSFU hardly finds errors (AUROC {ranking:.2f})."


def _right(fitted: Fitted, policy: Policy) -> Bools:
    """For a text that fits no label, abstaining is right."""
    table = fitted.trace_set.table
    decision = table.outcomes(policy).at(policy.threshold)
    abstains = policy.abstains(decision.confidence, table.centroid_similarity)
    return np.where(table.truth < 0, abstains, decision.answers == table.truth)


def _cost(fitted: Fitted, policy: Policy) -> str:
    """The speed is that of the machine that fitted."""
    trace_set, speeds = fitted.trace_set, fitted.speeds
    tokens = float(
        np.mean(
            [trace_set.scorer.tokens(*trace_set.served(each, policy), policy) for each in trace_set.traces]
        )
    )
    costs = [f"{tokens:.0f} tokens a text"] if tokens or not speeds else []
    if speeds and (seconds := speeds.text + tokens * speeds.token):
        costs.insert(0, f"{float(f'{1 / seconds:.2g}'):,g} texts a second")
    return ", ".join(costs) or "no tokens"
