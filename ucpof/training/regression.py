"""The linear models behind a head. Each returns the weights, with a row a label, and the biases."""

import math
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from ucpof.scoring.arrays import Bools, Floats, Ints, Vectors

_INVERSE_REGULARISATION = 30
# L-BFGS holds several arrays of rows by labels, and reads all rows at every step.
MAX_SCORES = 10_000_000
_BATCH, _STEPS, _RATE = 512, 1000, 0.02
# Without examples no temperature can be fitted. These suited spare training rows of eight sets.
_NAME_SHARPNESS, _PROTOTYPE_SHARPNESS = 9.0, 12.0
# The names' mean stands in for the mean of the texts with the weight of so many examples.
_NAMES_AS_EXAMPLES = 3
MIN_VARIANCE = 0.05
_NEVER = -1000.0


def regress(features: Vectors, labels: Ints | Bools) -> tuple[Floats, Floats]:
    """Logistic regression, in memory that does not grow with rows times labels. Every label must occur.

    A matrix of `labels`, with a column for each, gives one binary regression a label.
    """
    count = labels.shape[1] if labels.ndim > 1 else int(labels.max()) + 1
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")  # Usual with few examples.
        small = len(labels) * count <= MAX_SCORES
        found = _at_once(features, labels) if small else _in_batches(features, labels, count)
    weights, bias = (each.astype(np.float64) for each in found)
    if len(bias) == 1:  # With two labels, scikit-learn keeps only the second one's logit.
        return np.concatenate([-weights, weights]) / 2, np.concatenate([-bias, bias]) / 2
    return weights, bias


def _at_once(features: Vectors, labels: Ints | Bools) -> tuple[Floats, Floats]:
    if labels.ndim == 1:
        model = LogisticRegression(C=_INVERSE_REGULARISATION, max_iter=300).fit(features, labels)
        return model.coef_, model.intercept_
    # A network with no hidden layer is the same model, and fits all labels in one run.
    model = MLPClassifier((), alpha=1 / _INVERSE_REGULARISATION, solver="lbfgs", max_iter=300, random_state=0)
    return model.fit(features, labels).coefs_[0].T, model.intercepts_[0]


def _in_batches(features: Vectors, labels: Ints | Bools, count: int) -> tuple[Floats, Floats]:
    """scikit-learn fits a network with no hidden layer with Adam."""
    batches = math.ceil(len(labels) / _BATCH)
    penalty = 1 / (batches * _INVERSE_REGULARISATION)
    model = MLPClassifier((), alpha=penalty, batch_size=_BATCH, learning_rate_init=_RATE, random_state=0)
    generator = np.random.default_rng(0)
    if labels.ndim > 1:  # `partial_fit` takes no matrix of labels.
        model.set_params(max_iter=math.ceil(_STEPS / batches)).fit(features, labels)
        return model.coefs_[0].T, model.intercepts_[0]
    for _ in range(math.ceil(_STEPS / batches)):
        for rows in np.resize(generator.permutation(len(labels)), (batches, _BATCH)):
            model.partial_fit(features[rows], labels[rows], classes=np.arange(count))
    return model.coefs_[0].T, model.intercepts_[0]


def prototypes(vectors: Vectors, labels: Ints, named: Bools, count: int) -> tuple[Floats, Floats]:
    """Similarity to the sum of a label's name and examples. Rows that are `named` hold the names.

    Names lie apart from texts, so each kind is centred on its own mean. Texts that fit none of the `count`
    labels have no prototype, as they point every way, so their row never wins.
    """
    names, own = unit(label_sums(vectors[named], labels[named], count)), ~named & (labels < count)
    variance, texts = max(names.var(axis=0, ddof=1).sum(), MIN_VARIANCE), vectors[own]
    weights, bias = _NAME_SHARPNESS * (names - names.mean(0)) / variance, np.zeros(count)
    if len(texts):
        centre = (texts.sum(0) + _NAMES_AS_EXAMPLES * names.mean(0)) / (len(texts) + _NAMES_AS_EXAMPLES)
        sums = label_sums(unit(texts - centre), labels[own], count) + unit(names - names.mean(0))
        weights = _PROTOTYPE_SHARPNESS * unit(sums) / np.sqrt(variance)
        bias = -weights @ centre
    extra = int(labels.max()) + 1 - count
    return np.pad(weights, [(0, extra), (0, 0)]), np.append(bias, [_NEVER] * extra)


def discriminant(vectors: Floats, labels: Ints, count: int, shrinkage: float) -> tuple[Floats, Floats]:
    """Linear discriminant analysis with equal class priors: w = Σ⁻¹μ and b = -w·μ/2.

    scikit-learn's builds a covariance for each label, and warns of one with a single row.
    """
    means = label_sums(vectors, labels, count) / np.bincount(labels, minlength=count)[:, None]
    residuals, width = vectors - means[labels], vectors.shape[1]
    covariance = residuals.T @ residuals / len(labels)
    sphere = max(np.trace(covariance) / width, 1e-9) * np.eye(width)
    weights = np.linalg.solve((1 - shrinkage) * covariance + shrinkage * sphere, means.T).T
    return np.asarray(weights, np.float64), -(weights * means).sum(1) / 2


def label_sums(vectors: Floats | Vectors, labels: Ints, count: int) -> Floats:
    sums = np.zeros((count, vectors.shape[1]))
    np.add.at(sums, labels, vectors)
    return sums


def unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12))
