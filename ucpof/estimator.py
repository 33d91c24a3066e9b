"""The blocking API: a classifier as a scikit-learn estimator."""

import os
import weakref
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import aclosing
from copy import copy
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from ucpof.classifier import Classifier
from ucpof.config import Config
from ucpof.data.counting import are_right
from ucpof.data.labels import NO_LABEL, Label, LabelSpec
from ucpof.data.prediction import Prediction
from ucpof.data.text_form import TextForm
from ucpof.data.texts import check_collection, check_text, check_texts
from ucpof.errors import InputError
from ucpof.evaluation.metrics import Metrics
from ucpof.inference.explanation import Explanation
from ucpof.labelling.comparison import Comparison
from ucpof.labelling.sheet import Sheet
from ucpof.labelling.suggestions import Suggestion
from ucpof.system import blocking
from ucpof.tables.table import is_blank
from ucpof.traffic.discovery import Discovery, discover
from ucpof.traffic.trends import Trends, trends
from ucpof.training.fitted import Fitted
from ucpof.training.tuning import Tuning

Value = TypeVar("Value")


class UcpofClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """`config` is a `Config`, a preset's name or a TOML file, and `overrides` go on top of it.

    `label_set` is as in `Classifier.fit`. X is texts, or a table whose columns are joined into texts.
    Where y is an indicator matrix or has a list of labels for each text, the classifier is multi-label.
    With `answer_blank`, a blank text is no error when predicting: it abstains, with the labels' base rates.
    """

    def __init__(
        self,
        config: Config | str | os.PathLike[str] | None = None,
        *,
        overrides: Mapping[str, Any] | None = None,
        label_set: Sequence[Label | LabelSpec] = (),
        answer_blank: bool = False,
    ) -> None:
        self.config = config
        self.overrides = overrides
        self.label_set = label_set
        self.answer_blank = answer_blank

    def fit(self, X: Any, y: Any, *, unlabelled: Any = ()) -> Self:
        """`unlabelled` are texts like those to come, in any form that X may have, to self-train on."""
        config = self._settings(X)
        form, (labels, several) = config.text.form(), _labels(y)
        texts, pool = _texts(X, form), _texts(unlabelled, form, "unlabelled")
        work = Classifier.fit(
            texts, labels, config=config, label_set=self.label_set, unlabelled=pool, multi_label=several
        )
        return self._adopt(blocking.wait(work))

    def predict(self, X: Any) -> NDArray[Any]:
        """The best guess for each text, also where the classifier would abstain. It may be `NO_LABEL`.

        A multi-label classifier gives an indicator matrix, with a column for each of `classes_`.
        """
        if not self._classifier.fitted.task.has_one_answer:
            classes = self.classes_.tolist()
            rows = self._answers(
                X, lambda each: np.array([label in (each.labels or ()) for label in classes])
            )
            return np.array(rows, np.int64).reshape(len(rows), len(classes))
        return np.array(self._answers(X, lambda each: each.label), self.classes_.dtype)

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """A row a text, and a column for each of `classes_`."""
        check_is_fitted(self)
        classes = self.classes_.tolist()
        rows = self._answers(
            X, lambda each: np.array([each.probabilities.get(label, 0.0) for label in classes])
        )
        return np.array(rows, np.float64).reshape(len(rows), len(classes))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy that `evaluate` gives. Where y has `NO_LABEL`, to abstain is to answer that."""
        truths, several = _labels(y)
        if several or not self._classifier.fitted.task.has_one_answer:
            return float(super().score(X, y, sample_weight))
        check_consistent_length(X, truths)
        guesses, abstained = zip(*self._answers(X, lambda each: (each.label, each.abstained)), strict=True)
        right = are_right(truths, guesses, abstained)
        return float(np.average(right, weights=sample_weight))

    def abstains(self, X: Any) -> NDArray[np.bool_]:
        """Whether a person should check each text's answer."""
        return np.array(self._answers(X, lambda each: each.abstained), bool)

    def classify(self, X: Any) -> list[Prediction]:
        """The label, the probabilities, the abstention and the rest, from one run of the model."""
        return self._answers(X, lambda each: each)

    def explain(self, text: str) -> Explanation:
        return blocking.wait(self._classifier.explain(text))

    def evaluate(self, X: Any, y: Any, *, report: str | os.PathLike[str] | None = None) -> Metrics:
        """`report` names an HTML file to write."""
        return blocking.wait(self._classifier.evaluate(_texts(X, self._form), _labels(y)[0], report=report))

    def suggest(
        self, X: Any, limit: int = 50, *, random_share: float = 0.0, seed: int = 0
    ) -> list[Suggestion]:
        """The texts that are most worth labelling next. Each has its position in X as `index`."""
        texts = _texts(X, self._form)
        return blocking.wait(self._classifier.suggest(texts, limit, random_share=random_share, seed=seed))

    def discover(self, X: Any, count: int | None = None) -> Discovery:
        """As `ucpof.discover`. It needs no fit, and after one it looks only at what that does not cover."""
        classifier, config = self._if_fitted(X)
        texts = _texts(X, (classifier.config if classifier else config).text.form())
        return blocking.wait(discover(texts, count, classifier=classifier, config=config))

    def trends(self, answers: str | os.PathLike[str], **options: Any) -> Trends:
        """As `ucpof.trends`. It needs a fit only to test for drift."""
        classifier, config = self._if_fitted(())
        return blocking.wait(trends(answers, classifier, config=config, **options))

    def add(self, X: Any, y: Any) -> Self:
        """Add or relabel examples without a new fit. That voids an error guarantee, with a warning."""
        self._change(self._classifier.add(_texts(X, self._form), _labels(y)[0]))
        return self

    def remove(self, X: Any) -> Self:
        self._change(self._classifier.remove(_texts(X, self._form)))
        return self

    def rename_label(self, old: Label, new: Label) -> Self:
        self._change(self._classifier.rename_label(old, new))
        return self

    def merge_labels(self, labels: Iterable[Label], into: Label) -> Self:
        self._change(self._classifier.merge_labels(labels, into))
        return self

    def remove_label(self, label: Label) -> Self:
        self._change(self._classifier.remove_label(label))
        return self

    def update_labels(self, labels: Iterable[LabelSpec]) -> Self:
        self._change(self._classifier.update_labels(labels))
        return self

    def split_label(self, label: Label, count: int | None = None) -> Sheet:
        return blocking.wait(self._classifier.split_label(label, count))

    def compare(self, before: "UcpofClassifier", X: Any, y: Any) -> Comparison:
        """Which answers it fixes and breaks against `before`, and whether that is within chance."""
        return blocking.wait(
            self._classifier.compare(before._classifier, _texts(X, self._form), _labels(y)[0])
        )

    def hold_out(self, X: Any, y: Any) -> Self:
        """Keep a complete random sample as validation rows for `refit`."""
        self._change(self._classifier.hold_out(_texts(X, self._form), _labels(y)[0]))
        return self

    def refit(
        self,
        *,
        config: Config | str | os.PathLike[str] | None = None,
        overrides: Mapping[str, Any] | None = None,
        validation: tuple[Any, Any] | None = None,
        unlabelled: Any = None,
    ) -> Self:
        """As `Classifier.refit`. `validation` is (X, y)."""
        rows = validation and (_texts(validation[0], self._form), _labels(validation[1])[0])
        pool = None if unlabelled is None else _texts(unlabelled, self._form, "unlabelled")
        self._change(
            self._classifier.refit(config=config, overrides=overrides, validation=rows, unlabelled=pool)
        )
        return self

    def tune(self, **rules: Any) -> Tuning:
        """As `Classifier.tune`."""
        return self._change(self._classifier.tune(**rules))

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """As `Classifier.save`."""
        self._classifier.save(path, overwrite=overwrite)

    @classmethod
    def load(cls, path: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None) -> Self:
        """A fitted estimator from a classifier's folder. `overrides` may change where the models run."""
        fitted = (classifier := Classifier.load(path, overrides)).fitted
        fitted.task.check_supports("used as an estimator")
        declared = tuple(spec for spec in fitted.labels if spec.label in fitted.declared)
        return cls(fitted.config, label_set=declared)._adopt(classifier)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def _classifier(self) -> Classifier:
        check_is_fitted(self)
        return self._held.classifier

    @property
    def _form(self) -> TextForm:
        return self._classifier.fitted.task.form

    def _settings(self, X: Any, preset: str | None = None) -> Config:
        source = self.config or preset
        config = source if isinstance(source, Config) else Config.load(source, self.overrides)
        if not config.text.columns and len(getattr(X, "columns", ())) > 1:
            config = config.updated({"text.columns": [str(name) for name in X.columns]})
        return config.updated(self.overrides or {})

    def _if_fitted(self, X: Any) -> tuple[Classifier | None, Config]:
        return self._classifier if hasattr(self, "_held") else None, self._settings(X, "fast")

    def _adopt(self, classifier: Classifier) -> Self:
        self._held = _Held(classifier)
        return self._describe()

    def _change(self, work: Coroutine[Any, Any, Value]) -> Value:
        try:
            return blocking.wait(work)
        finally:  # A warning may be raised as an error, after the change.
            self._describe()

    def _describe(self) -> Self:
        classifier = self._held.classifier
        self.summary_, self.error_guarantee_ = classifier.summary, classifier.error_guarantee
        labels = sorted(classifier.fitted.model.classes, key=lambda label: (isinstance(label, str), label))
        if not classifier.fitted.task.has_one_answer:  # They keep the order of y's columns.
            labels = list(classifier.labels)
        numbers = len(set(map(type, labels))) == 1 and not isinstance(labels[0], str)
        self.classes_ = np.array(labels, dtype=None if numbers else object)
        return self

    def _answers(self, X: Any, keep: Callable[[Prediction], Value]) -> list[Value]:
        """Only what `keep` takes of each prediction stays in memory."""
        classifier, check = self._classifier, _text_or_blank if self.answer_blank else check_text
        texts = [
            check(value, f"X[{row}]", self._form) for row, value in enumerate(_values(X, self._form, "X"))
        ]

        async def classify() -> list[Value]:
            async with aclosing(classifier.stream(filter(None, texts))) as predictions:
                return [keep(prediction) async for prediction in predictions]

        answers = blocking.wait(classify())
        if all(texts):
            return answers
        blank, answered = keep(_base_rates(classifier.fitted)), iter(answers)
        return [next(answered) if text else blank for text in texts]


class _Held:
    """Estimators have no `close`, so this lets go of the models with its owner. It travels without them."""

    def __init__(self, classifier: Classifier) -> None:
        self.classifier = classifier
        weakref.finalize(self, lambda: blocking.start(classifier.aclose())).atexit = False

    def __reduce__(self) -> tuple[type, tuple[Classifier]]:
        return _Held, (copy(self.classifier),)


def _texts(X: Any, form: TextForm, name: str = "X") -> list[str]:
    return check_texts(_values(X, form, name), name, form)


def _values(X: Any, form: TextForm, name: str) -> Iterable[Any]:
    if hasattr(X, "toarray"):
        raise InputError(f"{name} must be the texts themselves, not vectors. Leave the vectorizer out.")
    return (_joined(cells, form) for cells in _rows(X)) if _is_table(X) else check_collection(X, name)


def _text_or_blank(value: Any, location: str, form: TextForm) -> str:
    try:
        return check_text(value, location, form)
    except InputError:
        if isinstance(value, str) or _is_missing(value):
            return ""
        raise


def _base_rates(fitted: Fitted) -> Prediction:
    """The answer to a text that says nothing: each label's share of the examples, with one more of each."""
    labels, task = fitted.model.scorer.labels, fitted.task
    counts, total = (
        task.counts(fitted.data.counted, len(labels)).tolist(),
        len(fitted.data.counted) + len(labels),
    )
    shares = {label: (count + 1) / total for label, count in zip(labels, counts, strict=True)}
    best = max(shares, key=shares.__getitem__)
    return Prediction(
        label=best if task.has_one_answer else NO_LABEL,
        confidence=shares[best],
        probabilities=shares,
        uncertainty=None,
        reflected=False,
        first_label=best if task.has_one_answer else NO_LABEL,
        neighbors=(),
        abstained=True,
        abstention_reason="unreadable",
        truncated=False,
        tokens=0,
        labels=None if task.has_one_answer else (),
    )


def _is_missing(cell: Any) -> bool:
    return repr(cell) == "<NA>" or is_blank(cell)


def _joined(cells: Sequence[Any], form: TextForm) -> Any:
    """One line a column. A cell that is not text is handed on as it is, to be refused with its place."""
    filled = ["" if _is_missing(cell) else cell for cell in cells]
    odd = [cell for cell in filled if not isinstance(cell, str)]
    return odd[0] if odd else form.join(filled)


def _labels(y: Any) -> tuple[Any, bool]:
    """As `Classifier` takes them, and whether a text can have several."""
    if len(getattr(y, "shape", ())) == 2:
        return (y, True) if y.shape[1] != 1 else ([row[0] for row in _rows(y)], False)
    rows = list(check_collection(y, "labels"))
    lists = [row for row in rows if isinstance(row, list | tuple | set | frozenset | np.ndarray)]
    if len(lists) == len(rows) and all(len(row) == 1 for row in lists):
        return [next(iter(row)) for row in lists], False
    return rows, bool(lists)


def _is_table(values: Any) -> bool:
    nested = isinstance(values, list | tuple) and all(isinstance(row, list | tuple) for row in values)
    return nested or len(getattr(values, "shape", ())) == 2


def _rows(table: Any) -> Sequence[Sequence[Any]]:
    return table if isinstance(table, list | tuple) else list(np.asarray(table, dtype=object).tolist())
