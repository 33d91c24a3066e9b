"""Says in plain words what a classifier is, how well it does on its measured rows, and what its fit tried."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ucpof.data.counting import ABSTAINING_COUNTS
from ucpof.data.examples import listing
from ucpof.data.labels import as_label
from ucpof.data.texts import excerpt
from ucpof.model.model import Model
from ucpof.model.queries import Case
from ucpof.model.scorer import Rules
from ucpof.scoring.calibration import MIN_TRACES
from ucpof.scoring.metrics import wilson
from ucpof.training.fitted import Fitted
from ucpof.training.student_share import describe_student

if TYPE_CHECKING:  # Tuning starts without scikit-learn.
    from ucpof.training.draft import Trial

# An example looks mislabelled where a head that never saw it is this sure of another label.
_OTHER_LABEL, _OWN_LABEL = 0.7, 0.05
# A heading with indented lines, and the quotation that such a line starts with.
_LISTING = re.compile(r"^(\S.*)((?:\n  .*)+)(\n?)", re.MULTILINE)
_QUOTE = re.compile(r"""  ((['"])(?:\\.|.)*?\2)""")


def summarise(fitted: Fitted, warnings: Sequence[str] = ()) -> str:
    lines = [
        *_setup(fitted),
        *_findings(fitted),
        *describe_student(fitted),
        fitted.untested_labels,
        *warnings,
        *fitted.notes,
    ]
    return "\n".join(filter(None, lines))


def without_quotes(fitted: Fitted, allowed: Iterable[str]) -> Fitted:
    """Its summary and notes then quote nothing but labels and the `allowed` texts."""
    quotes = {*map(excerpt, allowed), *(repr(spec.label) for spec in fitted.labels)}

    def shortened(found: re.Match[str]) -> str:
        lines = found[2].split("\n")[1:]
        kept = [line for line in lines if not (quote := _QUOTE.match(line)) or quote[1] in quotes]
        if kept != lines and not any(map(_QUOTE.match, kept)):
            return ""
        return "\n".join([found[1], *kept]) + found[3]

    summary, *notes = (_LISTING.sub(shortened, each).strip() for each in (fitted.summary, *fitted.notes))
    return replace(fitted, summary=summary, notes=tuple(filter(None, notes)))


def describe_trial(trial: "Trial") -> str:
    figures = "There are too few labelled texts to check that it helps."
    if change := trial.change:
        moved = f"{change.metric} went from {change.before:.0%} to {change.after:.0%}"
        if trial.kept and round(change.after, 2) < round(change.before, 2):
            by_log_loss = change.rows == "held-out examples"
            moved += ", but the probabilities improved" if by_log_loss else ", which is within chance"
        figures = f"On {change.count:,} {change.rows}, {moved}."
    if change and trial.step == "no fine-tuning":
        right = f"{change.metric} is {change.before:.0%} without it, on {change.count:,} {change.rows}"
        return f"Fine-tuning the embedder was skipped, since {right}."
    if trial.step == "fine-tuning":
        undone = "Fine-tuning the embedder did not help, and was undone."
        return f"{'The embedder was fine-tuned.' if trial.kept else undone} {figures}"
    lead = "Self-trained on" if trial.kept else "Self-training did not help, and was undone:"
    return f"{lead} {trial.texts:,} unlabelled texts. {figures}"


def mislabelled(cases: Collection[Case], model: Model) -> list[str]:
    """A note on the held-out examples that look mislabelled, the clearest first, if there are any."""
    found, task = [], model.task
    for case in cases:
        decision = task.kind.decide(np.array([case.query.prior]))
        own = decision.probability_of(task.kind.truth([case.label]))[0]
        if decision.confidence[0] >= _OTHER_LABEL and own <= _OWN_LABEL:
            codes = case.label, int(decision.answers[0])
            given, other = (as_label(task.target(model.scorer.labels, code)) for code in codes)
            text = excerpt(model.reader.words(case.query.text))
            found.append((own, f"{text}: {given!r}, but it reads like {other!r}"))
    heading = f"Of {len(cases):,} examples checked, these look mislabelled:"
    return [listing(heading, [line for _, line in sorted(found)])] if found else []


def _setup(fitted: Fitted) -> Iterator[str]:
    model, count = fitted.model, len(fitted.data.counted)
    name = model.config.model.name if model.llm else "no language model"
    yield f"Fitted {model.task.describe(len(model.labels), count)}, with {name}."
    is_taught = any(each.learnt for each in fitted.data.other_texts.taught)
    if model.labels and not (count or is_taught) and len(fitted.trace_set.traces) < MIN_TRACES:
        yield (
            "It knows the labels only by their names and descriptions, so many answers may be wrong. "
            "Let it suggest the texts to label first."
        )
    if model.head.leading_weights.size:
        yield "First words tell these labels apart, so it also reads leading-token features."
    if model.llm:
        from ucpof.llm.summary import setup

        yield from setup(model.llm, model.config, bool(count))
        if count and (
            bare := [repr(model.labels[at].label) for at in np.flatnonzero(model.head.counts == 0)]
        ):
            yield listing("These labels have no examples, so they are scored for every text:", bare)


def _findings(fitted: Fitted) -> Iterator[str]:
    model, trace_set, rules, count = (
        fitted.model,
        fitted.trace_set,
        fitted.rules,
        len(fitted.trace_set.traces),
    )
    if count < MIN_TRACES:
        lane = " and there is no fast lane" if model.config.fast_lane.allowed_loss else ""
        yield (
            f"It was measured on {count} rows and calibrating takes {MIN_TRACES}, so the confidence is not "
            f"calibrated{lane}. Add examples or validation rows."
        )
        if fitted.known_llm and model.config.fast_lane.model_share is not None:
            from ucpof.llm.summary import unmeasured_share

            yield unmeasured_share(rules, model.config)
        return
    table, right = trace_set.table, trace_set.table.right(rules)
    rows = (
        f"Cross-validated on {count:,} examples" if table.from_examples else f"On {count:,} validation rows"
    )
    low, high = wilson(int(right.sum()), count)
    interval = f"95% interval {low:.0%} to {high:.0%}"
    yield f"{rows}: {right.mean():.0%} right ({interval}), at {_cost(fitted, rules)}."
    if (f1 := table.decide(rules).micro_f1(table.truth)) is not None:
        yield (
            f"An answer is right if no label is missing and none is extra. Micro-F1 is {f1:.0%}, and a label "
            f"applies from a probability of {model.label_threshold:.0%}."
        )
    if unfit := int((table.truth < 0).sum()):
        yield f"That includes {unfit:,} that fit no label. {ABSTAINING_COUNTS}."
    if (abstains := table.abstains(rules)).any() or rules.calibration.abstention:
        errors = "" if abstains.all() else f", and {1 - right[~abstains].mean():.0%} of the others are wrong"
        yield f"{abstains.mean():.0%} of the answers abstain{errors}."
    if rules.calibration.abstention and not model.config.abstention.model_dump(exclude_none=True):
        yield "By default, texts unlike the examples abstain. A review rate of 0 turns that off."
    if (llm := fitted.known_llm) and (passes := trace_set.passes):
        from ucpof.llm.summary import reflection, shares, ways_to_serve

        if model.head_reads_texts and model.head.counts.all():
            by_share = model.config.fast_lane.needs_llm and model.config.fast_lane.model_share is not None
            ways = shares if by_share else ways_to_serve
            yield from ways(passes, llm.policy, rules, model.config, partial(_cost, fitted))
        if rules.policy and passes.can_reflect and passes.has_logprobs:
            yield from reflection(passes, rules.policy, rules.calibration)


def _cost(fitted: Fitted, rules: Rules) -> str:
    """The speed is that of the machine that fitted."""
    scorer, speeds = fitted.trace_set.scorer, fitted.speeds
    tokens = float(
        np.mean([scorer.tokens(*scorer.served(each, rules), rules) for each in fitted.trace_set.traces])
    )
    costs = [f"{tokens:.0f} tokens a text"] if tokens or not speeds else []
    student = fitted.model.student
    embedded = 1 - student.curve.percent / 100 if student else 1
    if speeds and (
        seconds := embedded * speeds.text + tokens * speeds.token + speeds.student * (embedded < 1)
    ):
        costs.insert(0, f"{float(f'{1 / seconds:.2g}'):,g} texts a second")
    return ", ".join(costs) or "no tokens"
