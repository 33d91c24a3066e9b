"""What a summary says about the language model: its prompt, and what it and reflection bring."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from ucpof.config import Config
from ucpof.config.methods import FORMS_WITH_ALPHA
from ucpof.llm.fitted import FittedLlm
from ucpof.llm.gate import ALWAYS, NEVER
from ucpof.llm.policy import Policy, TraceTable
from ucpof.llm.policy_fitting import by_share, set_thresholds, share_in_force
from ucpof.model.scorer import Rules
from ucpof.scoring.arrays import Bools
from ucpof.scoring.calibration import Calibration
from ucpof.scoring.metrics import Changes, auroc

# Under this, LSFU ranks errors hardly better than chance.
_USEFUL_AUROC = 0.6
_USUAL_FAST_LANE = 0.005


def setup(llm: FittedLlm, config: Config, has_examples: bool) -> Iterator[str]:
    kind = "gold shots" if config.shots.selection == "lowest" and has_examples else "shots"
    yield f"Prompt: {len(llm.prompts.shots)} {kind}, {llm.prompts.layout.describe()}."
    if (penalty := llm.scorer.penalty).form in FORMS_WITH_ALPHA:
        yield f"Length penalty: {penalty.form}, with α = {penalty.alpha:g}."
    if not llm.info.has_logprobs:
        yield "The server gives no log-probabilities, so the model is asked once and names its answer."
    elif not llm.info.exact:
        yield "This server cannot score a given label, so the label scores are approximate."


def ways_to_serve(
    table: TraceTable, weights: Policy, rules: Rules, config: Config, cost: Callable[[Rules], str]
) -> Iterator[str]:
    """Without the language model, with a fast lane, and with it for every text. `rules` are in force."""
    lane, rights = config.fast_lane.allowed_loss or _USUAL_FAST_LANE, []
    for name, max_loss in {"no language model": "all", "fast lane": lane, "whole pipeline": 0}.items():
        changed = config.updated({"fast_lane": {"max_loss": max_loss, "model_share": None}})
        if now := changed.fast_lane.max_loss == config.fast_lane.max_loss:
            own = rules
        else:
            own = (
                set_thresholds(table, weights, changed)
                if changed.fast_lane.needs_llm
                else table.rules_for_head()
            )
        rights.append(table.right(own.abstaining(rules.calibration.abstention)))
        how = f"tune with fast lane {max_loss}{' (as it is now)' * now}"
        yield f"  {name:<18}{rights[-1].mean():>5.0%} right, {cost(own) + ':':<44} {how}"
    alone, with_lane, whole = rights
    if not Changes.between(with_lane, whole).gains:
        yield "The fast lane loses nothing beyond chance."
    changes = Changes.between(alone, whole)
    counts = f"it fixes {changes.fixed:,} answers and breaks {changes.broken:,}"
    if changes.gains:
        yield f"The language model helps on this data: {counts}."
    elif changes.fixed > changes.broken:
        yield f"The language model's gain is within chance: {counts}."
    else:
        chance = "" if Changes(changes.broken, changes.fixed).gains else ", which is within chance"
        yield f"The language model adds nothing on this data: {counts}{chance}."


def shares(
    table: TraceTable, weights: Policy, rules: Rules, config: Config, cost: Callable[[Rules], str]
) -> Iterator[str]:
    """Accuracy against the share of the texts that the model gets. `rules` are in force."""
    now, curve = share_in_force(rules, config), by_share(table, weights, rules, config)
    yield "By the share of texts, the least sure, that go to the language model (tune with a model share):"
    for share, own in curve.items():
        mark = " (as it is now)" * (share == now)
        yield f"  {share:>4.0%}: {table.right(own).mean():.0%} right, {cost(own)}{mark}"
    if config.fast_lane.model_share == "auto" and not now:
        yield "The language model is not clearly better on the doubtful rows, so no text goes to it."


def unmeasured_share(rules: Rules, config: Config) -> str:
    if not rules.policy:
        return "No text goes to the language model."
    if rules.policy.fast_lane is None:
        why = " To send it only a share, fit with 100 unlabelled texts or more."
        return "Every text goes to the language model." + why * (share_in_force(rules, config) < 1)
    return (
        f"The least sure {share_in_force(rules, config):.0%} of the texts go to the language model, which "
        "is trusted without having been measured."
    )


def reflection(table: TraceTable, policy: Policy, calibration: Calibration) -> Iterator[str]:
    def right(threshold: float) -> Bools:
        return table.right(Rules(calibration, replace(policy, threshold=threshold)))

    outcomes = table.outcomes(Rules(calibration, policy))
    rate, first_right = outcomes.triggered(policy.threshold).mean(), right(NEVER)
    changes = Changes.between(first_right, right(policy.threshold if rate else ALWAYS))
    counts = f"{changes.fixed:,} of the answers and {'breaks' if rate else 'break'} {changes.broken:,}"
    chance = "" if changes.gains else " Reflection adds nothing beyond chance."
    if not rate:
        yield f"No text reflects. On all of them, that would fix {counts}.{chance}"
        return
    yield f"{rate:.0%} of the texts reflect, which fixes {counts}.{chance}"
    ranking = auroc(outcomes.uncertainty[~outcomes.skipped], ~first_right[~outcomes.skipped])
    if ranking is not None and ranking < _USEFUL_AUROC:
        yield f"The gate adds nothing here: LSFU hardly finds errors (AUROC {ranking:.2f})."
