"""From what was measured to predictions. Serving, fitting and replay all decide here, so none can differ."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from ucpof.data.counting import counted_right
from ucpof.data.labels import NO_LABEL, Label
from ucpof.data.measurements import FirstPass, HeadResult, Reflection, Trace
from ucpof.data.prediction import Prediction, Reason
from ucpof.scoring.arrays import Bools, Floats, Ints
from ucpof.scoring.calibration import MIN_TRACES, Abstention, Calibration, fit_temperature
from ucpof.scoring.decision import NO_FIT, Decision, OneLabel
from ucpof.tasks import SINGLE_LABEL, SavedTask

if TYPE_CHECKING:
    from ucpof.llm.policy import Policy


@dataclass(frozen=True)
class Rules:
    """All that tuning sets. Without a `policy`, the head answers every text."""

    calibration: Calibration = field(default_factory=Calibration)
    policy: "Policy | None" = None

    def abstaining(self, abstention: Abstention | None) -> "Rules":
        return replace(self, calibration=replace(self.calibration, abstention=abstention))


@dataclass(frozen=True, eq=False)
class Table:
    """Labelled rows with the head's output, as arrays. `truth` is `NO_FIT` for a text that fits no label."""

    truth: Ints
    centroid_similarity: Floats
    prior: Floats
    kind: type[OneLabel] = OneLabel
    from_examples: bool = False
    unreadable: Bools | None = None

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, rows: Bools | Ints) -> Self:
        columns = {name: each[rows] for name, each in vars(self).items() if hasattr(each, "__getitem__")}
        return replace(self, **columns)

    def decide(self, rules: Rules) -> Decision:
        return self.kind.decide(self.prior, rules.calibration.temperature, rules.calibration.cutoff)

    def reasons(self, rules: Rules) -> NDArray[np.str_]:
        """Each row's `abstention_reason`, or "" where it is accepted."""
        unreadable = np.zeros(len(self), bool) if self.unreadable is None else self.unreadable
        return rules.calibration.reasons(self.decide(rules), self.centroid_similarity, unreadable)

    def abstains(self, rules: Rules) -> Bools:
        return np.asarray(self.reasons(rules) != "")

    def ruled_out(self, rules: Rules) -> Bools:
        """The rows that abstain under any thresholds: they fit no label, or are unreadable."""
        return self.abstains(rules.abstaining(None))

    def right(self, rules: Rules) -> Bools:
        """As every command counts."""
        return counted_right(
            self.truth.tolist(), self.decide(rules).answers.tolist(), self.abstains(rules), NO_FIT
        )

    def rules_for_head(self) -> Rules:
        """The head has a temperature from the examples already, so only other rows can correct it."""
        corrects = len(self) >= MIN_TRACES and not self.from_examples
        scores = self.kind.temperature_scores(self.prior, self.truth)
        return self.with_cutoff(Rules(Calibration(fit_temperature(*scores) if corrects else 1.0)))

    def with_cutoff(self, rules: Rules) -> Rules:
        """`rules` have none yet. It is the last step of calibrating on these rows."""
        cutoff = self.kind.fit_cutoff(self.decide(rules), self.truth, self.from_examples)
        calibration = replace(rules.calibration, cutoff=cutoff, measured=len(self) >= MIN_TRACES)
        return replace(rules, calibration=calibration)


@dataclass(frozen=True)
class Scorer:
    """Decides by the head alone. `llm.scorer.LlmScorer` adds the language model's passes."""

    labels: tuple[Label, ...]
    task: SavedTask = SINGLE_LABEL

    def labels_of(self, first: HeadResult) -> Sequence[Label]:
        return self.task.candidates(self.labels, first.choices if isinstance(first, FirstPass) else ())

    def by_head(self, first: HeadResult, calibration: Calibration) -> Decision:
        return self.task.kind.decide(np.array([first.prior]), calibration.temperature, calibration.cutoff)

    def table(self, traces: Sequence[Trace], from_examples: bool = False) -> Table:
        prior = np.zeros((len(traces), max(len(trace.first.prior) for trace in traces)))
        for row, trace in zip(prior, traces, strict=True):  # Questions differ in their number of choices.
            row[: len(trace.first.prior)] = trace.first.prior
        similarity = np.array([trace.first.centroid_similarity for trace in traces])
        truth = self.task.kind.truth([trace.label for trace in traces])
        unreadable = np.array([trace.first.unreadable for trace in traces])
        return Table(truth, similarity, prior, self.task.kind, from_examples, unreadable)

    def served(self, trace: Trace, rules: Rules) -> tuple[HeadResult, Reflection | None]:
        """The part of a trace that serving would measure."""
        return trace.first.alone(), None

    def tokens(self, first: HeadResult, reflection: Reflection | None, rules: Rules) -> int:
        """What serving gives the language model to run."""
        return 0

    def predict(self, first: HeadResult, reflection: Reflection | None, rules: Rules) -> Prediction:
        return self.predict_by_head([first], rules.calibration)[0]

    def predict_by_head(self, texts: Sequence[HeadResult], calibration: Calibration) -> list[Prediction]:
        """For texts with as many labels each. Together they take far less time than one by one."""
        prior = np.array([each.prior for each in texts])
        decision = self.task.kind.decide(prior, calibration.temperature, calibration.cutoff)
        return self.predictions(texts, decision, calibration)

    def label_of(self, first: HeadResult, answer: int, best: int) -> Label:
        """The `best` label, or `NO_LABEL` where the `answer` has none."""
        return self.labels_of(first)[best] if self.task.positions(int(answer)) else NO_LABEL

    def predictions(
        self, texts: Sequence[HeadResult], decision: Decision, calibration: Calibration
    ) -> list[Prediction]:
        one_answer = self.task.has_one_answer

        def prediction(
            first: HeadResult,
            answer: int,
            best: int,
            probabilities: list[float],
            rest: float,
            confidence: float,
            reason: Reason,
        ) -> Prediction:
            labels, label = self.labels_of(first), self.label_of(first, answer, best)
            ranked = sorted(self.task.positions(answer), key=lambda at: -probabilities[at])
            by_label = dict(zip(labels, probabilities, strict=True))
            if one_answer and rest:
                by_label[NO_LABEL] = rest
            return Prediction(
                label=label,
                labels=None if one_answer else tuple(labels[at] for at in ranked),
                confidence=confidence,
                probabilities=by_label,
                uncertainty=None,
                reflected=False,
                first_label=label,
                neighbors=(),
                abstained=bool(reason),
                abstention_reason=reason or None,
                truncated=first.truncated,
                tokens=0,
                calibrated=calibration.measured,
            )

        similarity = np.array([each.centroid_similarity for each in texts])
        reasons = calibration.reasons(decision, similarity, np.array([each.unreadable for each in texts]))
        answers = decision.answers, decision.best, decision.probabilities, decision.no_label
        columns = (each.tolist() for each in (*answers, decision.confidence, reasons))
        return list(map(prediction, texts, *columns))
