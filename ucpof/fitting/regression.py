"""Multinomial logistic regression, in memory that does not grow with rows times labels."""

import math
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from ucpof.scoring.arrays import Floats, Ints, Vectors

_INVERSE_REGULARISATION = 30
# L-BFGS holds several arrays of rows by labels, and reads all rows at every step.
MAX_SCORES = 10_000_000
_BATCH, _STEPS, _RATE = 512, 1000, 0.02


def regress(features: Vectors, labels: Ints) -> tuple[Floats, Floats]:
    """The weights, with a row a label, and the biases. Every label from 0 up must occur."""
    solve = _at_once if len(labels) * (labels.max() + 1) <= MAX_SCORES else _in_batches
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")  # Usual with few examples.
        weights, bias = (each.astype(np.float64) for each in solve(features, labels))
    if len(bias) == 1:  # With two labels, scikit-learn keeps only the second one's logit.
        return np.concatenate([-weights, weights]) / 2, np.concatenate([-bias, bias]) / 2
    return weights, bias


def _at_once(features: Vectors, labels: Ints) -> tuple[Floats, Floats]:
    model = LogisticRegression(C=_INVERSE_REGULARISATION, max_iter=300).fit(features, labels)
    return model.coef_, model.intercept_


def _in_batches(features: Vectors, labels: Ints) -> tuple[Floats, Floats]:
    """A network with no hidden layer is the same model, and scikit-learn fits that with Adam."""
    count, classes = len(labels), np.unique(labels)
    batches = math.ceil(count / _BATCH)
    penalty = 1 / (batches * _INVERSE_REGULARISATION)
    model = MLPClassifier((), alpha=penalty, batch_size=_BATCH, learning_rate_init=_RATE, random_state=0)
    generator = np.random.default_rng(0)
    for _ in range(math.ceil(_STEPS / batches)):
        for rows in np.resize(generator.permutation(count), (batches, _BATCH)):
            model.partial_fit(features[rows], labels[rows], classes=classes)
    return model.coefs_[0].T, model.intercepts_[0]
