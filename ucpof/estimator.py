"""The blocking API: a classifier as a scikit-learn estimator."""

import os
import weakref
from collections.abc import Iterable, Mapping, Sequence
from contextlib import aclosing
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from ucpof.classifier import Classifier
from ucpof.config import Config
from ucpof.data.labels import Label, LabelSpec
from ucpof.data.texts import check_texts
from ucpof.errors import InputError
from ucpof.state.fitted import Fitted
from ucpof.storage.folder import read_folder
from ucpof.system import blocking
from ucpof.tables.table import is_blank


class UcpofClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """`config` is a `Config`, a preset's name or a TOML file, and `overrides` go on top of it.

    `label_set` is as in `Classifier.fit`. X is texts, or a table whose columns are joined into texts.
    """

    def __init__(
        self,
        config: Config | str | os.PathLike[str] | None = None,
        *,
        overrides: Mapping[str, Any] | None = None,
        label_set: Sequence[Label | LabelSpec] = (),
    ) -> None:
        self.config = config
        self.overrides = overrides
        self.label_set = label_set

    def fit(self, X: Any, y: Any) -> Self:
        texts, labels = _texts(X), _one_column(y)
        config = self.config if isinstance(self.config, Config) else Config.load(self.config)
        config = config.updated(self.overrides or {})
        return self._adopt(
            blocking.wait(Classifier.fit(texts, labels, config=config, label_set=self.label_set))
        )

    def predict(self, X: Any) -> NDArray[Any]:
        """The best guess for each text, also where the classifier would abstain."""
        return self._classify(X)[0]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """A row a text, and a column for each of `classes_`."""
        return self._classify(X)[1]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the same folder as `ucpof fit`."""
        check_is_fitted(self)
        self._held.classifier.save(path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None) -> Self:
        """A fitted estimator from a classifier's folder. `overrides` may change where the models run."""
        fitted = read_folder(path).with_overrides(overrides or {})
        fitted.task.check_supports("used as an estimator")
        declared = tuple(spec for spec in fitted.labels if spec.label in fitted.declared)
        return cls(fitted.config, label_set=declared)._adopt(Classifier(fitted))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        return tags

    def _adopt(self, classifier: Classifier) -> Self:
        self._held = _Held(classifier)
        labels = sorted(classifier.labels, key=lambda label: (isinstance(label, str), label))
        numbers = len(set(map(type, labels))) == 1 and not isinstance(labels[0], str)
        self.classes_ = np.array(labels, dtype=None if numbers else object)
        return self

    def _classify(self, X: Any) -> tuple[NDArray[Any], NDArray[np.float64]]:
        check_is_fitted(self)
        texts, classes = _texts(X), self.classes_.tolist()
        labels = np.empty(len(texts), self.classes_.dtype)
        probabilities = np.empty((len(texts), len(classes)))

        async def fill() -> None:
            row = 0
            async with aclosing(self._held.classifier.stream(texts)) as predictions:
                async for prediction in predictions:
                    labels[row] = prediction.label
                    probabilities[row] = [prediction.probabilities[label] for label in classes]
                    row += 1

        blocking.wait(fill())
        return labels, probabilities


class _Held:
    """Estimators have no `close`, so this lets go of the models with its owner. It travels without them."""

    def __init__(self, classifier: Classifier | Fitted) -> None:
        held = self.classifier = Classifier(classifier) if isinstance(classifier, Fitted) else classifier
        weakref.finalize(self, lambda: blocking.start(held.aclose())).atexit = False

    def __reduce__(self) -> tuple[type, tuple[Fitted]]:
        return _Held, (self.classifier._fitted,)


def _texts(X: Any) -> list[str]:
    if hasattr(X, "toarray"):
        raise InputError("X must be the texts themselves, not vectors. Leave the vectorizer out.")
    return check_texts(map(_joined, _rows(X)) if _is_table(X) else X, "X")


def _joined(cells: Sequence[Any]) -> Any:
    """One line a column. A cell that is not text is handed on as it is, to be refused with its place."""
    filled = [cell for cell in cells if repr(cell) != "<NA>" and not is_blank(cell)]
    odd = [cell for cell in filled if not isinstance(cell, str)]
    return odd[0] if odd else "\n".join(filled)


def _one_column(y: Any) -> Iterable[Any]:
    if not _is_table(y):
        return y  # type: ignore[no-any-return]
    rows = _rows(y)
    if any(len(row) != 1 for row in rows):
        raise InputError("y must have one label a text, and so one column.")
    return [row[0] for row in rows]


def _is_table(values: Any) -> bool:
    nested = isinstance(values, list | tuple) and all(isinstance(row, list | tuple) for row in values)
    return nested or len(getattr(values, "shape", ())) == 2


def _rows(table: Any) -> Sequence[Sequence[Any]]:
    return table if isinstance(table, list | tuple) else list(np.asarray(table, dtype=object).tolist())
