"""Says in plain words what fitting found."""

from collections.abc import Sequence

import numpy as np

from ucpof.data.examples import listing
from ucpof.data.labels import LabelSpec
from ucpof.data.texts import excerpt
from ucpof.fitting.corpus import Corpus
from ucpof.fitting.policy import MIN_TRACES
from ucpof.scoring.calibration import FORMS
from ucpof.scoring.metrics import auroc
from ucpof.state.fitted import Fitted

# An example looks mislabelled where a prior that never saw it is this sure of another label.
_OTHER_LABEL = 0.7
_OWN_LABEL = 0.05
# Under this, LSFU ranks errors hardly better than chance.
_USEFUL_AUROC = 0.6


def summarise(fitted: Fitted, notes: Sequence[str]) -> str:
    count, config = len(fitted.examples), fitted.config
    kind = "gold shots" if config.shots.selection == "lowest" and count else "shots"
    lines = [
        f"Fitted {fitted.task.describe(len(fitted.labels), count)}, with {config.model.name}.",
        f"Prompt: {len(fitted.shots)} {kind}, {fitted.prompts.layout.describe()}.",
    ]
    if fitted.leading_features.size:
        lines.append("First words tell these labels apart, so the prior also has leading-token features.")
    if FORMS[(penalty := fitted.scorer.penalty).form][1]:
        lines.append(f"Length penalty: {penalty.form}, with α = {penalty.alpha:g}.")
    if not fitted.model.exact:
        lines.append("This server cannot score a given label, so the label scores are approximate.")
    if count and (bare := [repr(fitted.labels[at].label) for at in np.flatnonzero(fitted.prior.counts == 0)]):
        lines.append(listing("These labels have no examples, so they are scored for every text:", bare))
    return "\n".join([*lines, *_findings(fitted), *filter(None, [fitted.untested_labels]), *notes])


def _findings(fitted: Fitted) -> list[str]:
    trace_set, rates = fitted.trace_set, fitted.expected_rates
    if rates is None or rates.texts < MIN_TRACES:
        lane = " and there is no fast lane" if fitted.config.fast_lane.max_loss else ""
        return [
            f"There are {len(trace_set.traces)} traces and fitting the weights takes {MIN_TRACES}, so the "
            f"confidence is not calibrated{lane}. Add examples or a validation file."
        ]
    table = trace_set.table
    outcomes = table.outcomes(fitted.policy)
    served = outcomes.at(fitted.policy.threshold)
    answers = table.first.prior.argmax(1), outcomes.first.answers, served.answers
    prior, first, final = (float((each == table.truth).mean()) for each in answers)
    source = "examples, each hidden from itself" if trace_set.source == "examples" else "validation rows"
    parts = "" if not fitted.labels else f" (the prior alone {prior:.0%}, the first pass {first:.0%})"
    lines = [
        f"On {rates.texts:,} {source}: {final:.0%} right{parts}.",
        f"{rates.trigger_rate:.0%} of them reflect, and a text takes {rates.tokens_per_text:.0f} tokens.",
    ]
    if fitted.config.fast_lane.max_loss:
        lines.append(f"{rates.skip_rate:.0%} of them take the fast lane.")
    if fitted.policy.abstention:
        lines.append(f"{rates.abstention_rate:.0%} of them abstain.")
    if final <= prior and fitted.labels:
        lines.append("The language model adds nothing to the prior on this data.")
    if table.can_reflect:
        asked = ~outcomes.skipped
        ranking = auroc(outcomes.uncertainty[asked], (outcomes.first.answers != table.truth)[asked])
        if final <= first:
            lines.append("Reflection adds nothing on this data.")
        if ranking is not None and ranking < _USEFUL_AUROC:
            lines.append(f"The gate adds nothing here: LSFU hardly finds errors (AUROC {ranking:.2f}).")
    return lines


def suspects(corpus: Corpus, labels: Sequence[LabelSpec]) -> list[str]:
    """A note on the examples that look mislabelled, the clearest first; no note if there are none."""
    found = []
    for case in corpus.cases.values():
        prior = np.array(case.query.prior)
        if prior.max() >= _OTHER_LABEL and prior[case.label] <= _OWN_LABEL:
            given, other = labels[case.label].label, labels[int(prior.argmax())].label
            found.append(
                (prior[case.label], f"{excerpt(case.query.text)}: {given!r}, but it reads like {other!r}")
            )
    heading = f"Of {len(corpus.cases):,} examples checked, these look mislabelled:"
    return [listing(heading, [line for _, line in sorted(found)])] if found else []
