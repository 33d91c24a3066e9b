"""The metrics that `evaluate` prints and the report shows."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from typing import Any

import numpy as np
from sklearn.metrics import precision_recall_fscore_support

from ucpof.data.labels import NO_LABEL, Label, Target, as_label, members
from ucpof.data.prediction import answer_of
from ucpof.evaluation.automation import Automation, Bound, automation, supported_bounds
from ucpof.evaluation.label_set import GroupMetrics, Merge, by_group, merges
from ucpof.evaluation.results import Results, RowResult
from ucpof.scoring import metrics
from ucpof.scoring.arrays import Bools, Floats, Ints, to_mask
from ucpof.scoring.multi_label import to_matrix

Interval = tuple[float, float]


@dataclass(frozen=True, eq=False)
class ResultArrays:
    """Answers as arrays. `labels` has the classifier's, and then those that only the rows know.

    `prior`, `first` and `final` are the answers as they are counted. The confidence and the gate are about
    best guesses, abstained or not: `guess_right` and `first_guess_right`. `uncertainty` is -inf in the fast
    lane, whose texts no threshold triggers. A row that fits no label is not `labelled`. In multi-label, each
    of `labels` is a whole set, and `members` has a row for each with a column for each of `names`.
    """

    labels: list[Target]
    truth: Ints
    prior: Ints
    first: Ints
    final: Ints
    guess_right: Bools
    first_guess_right: Bools
    confidence: Floats
    uncertainty: Floats
    reflected: Bools
    abstained: Bools
    labelled: Bools
    names: list[Label]
    members: Bools | None

    @classmethod
    def of(cls, answers: Results) -> "ResultArrays":
        rows = answers.rows
        predictions = [row.prediction for row in rows]
        stages = [row.by_head for row in rows], [row.at_first for row in rows], predictions
        targets = [[row.truth for row in rows], *map(answers.counted, stages)]
        labels: list[Target] = list(dict.fromkeys(chain(answers.labels, *targets)))
        names = list(dict.fromkeys(name for each in labels for name in members(each)))
        at = {label: position for position, label in enumerate(labels)}
        truth, prior, first, final = (np.array([at[each] for each in column]) for column in targets)
        return cls(
            labels=labels,
            truth=truth,
            prior=prior,
            first=first,
            final=final,
            guess_right=np.array([row.answer == row.truth for row in rows]),
            first_guess_right=np.array([answer_of(row.at_first) == row.truth for row in rows]),
            confidence=np.array([each.confidence for each in predictions]),
            uncertainty=np.array([-np.inf if p.uncertainty is None else p.uncertainty for p in predictions]),
            reflected=np.array([each.reflected for each in predictions]),
            abstained=np.array([each.abstained for each in predictions]),
            labelled=np.array([row.truth != NO_LABEL for row in answers.rows]),
            names=names,
            members=None if predictions[0].labels is None else _indicators(labels, names),
        )

    @property
    def asked(self) -> Bools:
        """Whether the model saw each text."""
        return np.isfinite(self.uncertainty)

    @property
    def right(self) -> Bools:
        return np.asarray(self.final == self.truth)

    @property
    def confusions(self) -> Counter[tuple[int, int]]:
        """How often each true label got each wrong answer. Sets of labels have no such table."""
        wrong = ~self.right & (self.members is None)
        return Counter(zip(self.truth[wrong].tolist(), self.final[wrong].tolist(), strict=True))


def _indicators(sets: Sequence[Target], names: Sequence[Label]) -> Bools:
    at = {name: position for position, name in enumerate(names)}
    return to_matrix((to_mask(at[name] for name in members(each)) for each in sets), len(names))


@dataclass(frozen=True)
class Quality:
    """`micro_f1` and `exact_match` are for multi-label, where `accuracy` is `exact_match` too."""

    accuracy: float
    accuracy_interval: Interval
    macro_f1: float
    macro_f1_interval: Interval
    micro_f1: float | None
    micro_f1_interval: Interval | None
    exact_match: float | None

    @staticmethod
    def of(columns: ResultArrays, answers: Ints) -> "Quality":
        truth = columns.truth
        right = int((truth == answers).sum())
        accuracy = right / len(truth), metrics.wilson(right, len(truth))
        if columns.members is not None:
            (macro, macro_interval), (micro, micro_interval) = metrics.f1_of_sets(
                columns.members[truth], columns.members[answers]
            )
            return Quality(*accuracy, macro, macro_interval, micro, micro_interval, accuracy[0])
        f1 = metrics.macro_f1(truth, answers), metrics.macro_f1_interval(truth, answers)
        return Quality(*accuracy, *f1, None, None, None)


@dataclass(frozen=True)
class LabelMetrics:
    label: Label
    texts: int
    precision: float | None
    recall: float | None
    f1: float


@dataclass(frozen=True)
class Confusion:
    label: Label
    predicted_label: Label
    texts: int


@dataclass(frozen=True)
class Metrics(Quality):
    """docs/reference/output.md defines each. One that the rows leave undefined is None."""

    texts: int
    prior_alone: Quality
    first_pass_alone: Quality
    skip_rate: float
    trigger_rate: float
    error_coverage: float | None
    gate_auroc: float | None
    fixed: int
    broken: int
    ece: float
    brier: float
    abstention_rate: float
    accepted_error: float | None
    out_of_scope_auroc: float | None
    tokens_per_text: float
    texts_per_second: float | None
    overlap: int
    labels: tuple[LabelMetrics, ...]
    confusions: tuple[Confusion, ...]
    out_of_scope_texts: int
    out_of_scope_recall: float | None
    automation: tuple[Automation, ...]
    supported_bounds: tuple[Bound, ...]
    in_scope_accuracy: float | None
    calibrated: bool
    group_accuracy: float | None
    groups: tuple[GroupMetrics, ...]
    merges: tuple[Merge, ...]

    def to_dict(self) -> dict[str, Any]:
        """The same fields as plain JSON values."""
        return dict(json.loads(json.dumps(asdict(self))))


def compute_metrics(answers: Results) -> Metrics:
    columns, count = ResultArrays.of(answers), len(answers.rows)
    right, first_wrong = columns.right, ~columns.first_guess_right
    changes = metrics.Changes.between(columns.first == columns.truth, right)
    asked, labelled = columns.asked, columns.labelled
    in_scope = np.where([row.out_of_scope for row in answers.rows], 0, columns.confidence)
    truths, final = [row.truth for row in answers.rows], [columns.labels[at] for at in columns.final]
    group_accuracy, groups = by_group(truths, final, answers.groups)
    return Metrics(
        **vars(Quality.of(columns, columns.final)),
        texts=count,
        prior_alone=Quality.of(columns, columns.prior),
        first_pass_alone=Quality.of(columns, columns.first),
        skip_rate=float(1 - asked.mean()),
        trigger_rate=float(columns.reflected.mean()),
        error_coverage=_share(columns.reflected[first_wrong]),
        gate_auroc=metrics.auroc(columns.uncertainty[asked], first_wrong[asked]),
        fixed=changes.fixed,
        broken=changes.broken,
        ece=metrics.ece(columns.confidence, columns.guess_right),
        brier=float(np.mean([_brier(row) for row in answers.rows])),
        abstention_rate=float(columns.abstained.mean()),
        accepted_error=_share(~right[~columns.abstained]),
        out_of_scope_auroc=metrics.auroc(in_scope, columns.truth < len(answers.labels))
        if columns.members is None
        else None,
        tokens_per_text=float(np.mean([row.prediction.tokens for row in answers.rows])),
        texts_per_second=count / answers.seconds if answers.seconds else None,
        overlap=answers.overlap,
        labels=_by_label(columns) if answers.labels else (),
        confusions=tuple(
            Confusion(as_label(columns.labels[true]), as_label(columns.labels[answered]), texts)
            for (true, answered), texts in columns.confusions.most_common(15 if answers.labels else 0)
        ),
        out_of_scope_texts=int((~labelled).sum()),
        out_of_scope_recall=_share(columns.abstained[~labelled]),
        automation=automation(answers),
        supported_bounds=supported_bounds(answers),
        in_scope_accuracy=_share(right[labelled]),
        calibrated=answers.rows[0].prediction.calibrated,
        group_accuracy=group_accuracy,
        groups=groups,
        merges=merges(truths, [row.answer for row in answers.rows], answers.labels),
    )


def _brier(row: RowResult) -> float:
    """Σ_y (p(y) - [y is true])². A true class that the classifier lacks has p = 0."""
    probabilities = row.prediction.probabilities
    true = [as_label(row.truth)] if row.prediction.labels is None else members(row.truth)
    return sum(p**2 for p in probabilities.values()) + sum(1 - 2 * probabilities.get(y, 0) for y in true)


def _share(flags: Bools) -> float | None:
    return float(flags.mean()) if len(flags) else None


def _by_label(columns: ResultArrays) -> tuple[LabelMetrics, ...]:
    """The labels that are true or answered at least once, the worst first. To fit none is one of them."""
    pair: tuple[Any, Any] = columns.truth, columns.final
    seen, names = np.union1d(*pair), list(map(as_label, columns.labels))
    if columns.members is not None:
        pair, names = (columns.members[pair[0]], columns.members[pair[1]]), columns.names
        seen = np.flatnonzero((pair[0] | pair[1]).any(axis=0))
    if not len(seen):
        return ()
    scores = precision_recall_fscore_support(*pair, labels=seen, zero_division=np.nan)
    found = [
        LabelMetrics(names[at], int(texts), _defined(precision), _defined(recall), float(f1))
        for at, precision, recall, f1, texts in zip(seen, *scores, strict=True)
    ]
    return tuple(sorted(found, key=lambda each: (each.f1, -each.texts)))


def _defined(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
