"""The linear models behind a head. Each returns the weights, with a row a label, and the biases."""

import math
import warnings

import numpy as np
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier

from ucpof.scoring.arrays import Bools, Floats, Ints, Vectors

_INVERSE_REGULARISATION = 30
# L-BFGS holds several arrays of rows by labels, and reads all rows at every step.
MAX_SCORES = 10_000_000
_BATCH, _STEPS, _RATE = 512, 1000, 0.02
# Binary regressions are fitted so many at a time, until no step promises more than this in summed log loss.
_LABELS_AT_ONCE, _TOLERANCE, _MAX_ITERATIONS = 64, 1e-3, 300
# Without examples no temperature can be fitted. These suited spare training rows of eight sets.
_NAME_SHARPNESS, _PROTOTYPE_SHARPNESS = 9.0, 12.0
# The names' mean stands in for the mean of the texts with the weight of so many examples.
_NAMES_AS_EXAMPLES = 3
MIN_VARIANCE = 0.05
# Without examples, the prototype for fitting no label starts this far toward the marked texts.
_NO_LABEL_ORIGIN, _RIDGE = 0.7, 0.1


def regress(features: Vectors, labels: Ints | Bools) -> tuple[Floats, Floats]:
    """Logistic regression, in memory that does not grow with rows times labels. Every label must occur.

    A matrix of `labels`, with a column for each, gives one binary regression a label.
    """
    if labels.ndim > 1:
        return _binary_regressions(features, labels.astype(np.float32))
    count = int(labels.max()) + 1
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
    model = LogisticRegression(C=_INVERSE_REGULARISATION, max_iter=300).fit(features, labels)
    return model.coef_, model.intercept_


def _in_batches(features: Vectors, labels: Ints | Bools, count: int) -> tuple[Floats, Floats]:
    """scikit-learn fits a network with no hidden layer with Adam."""
    batches = math.ceil(len(labels) / _BATCH)
    penalty = 1 / (batches * _INVERSE_REGULARISATION)
    model = MLPClassifier((), alpha=penalty, batch_size=_BATCH, learning_rate_init=_RATE, random_state=0)
    generator = np.random.default_rng(0)
    for _ in range(math.ceil(_STEPS / batches)):
        for rows in np.resize(generator.permutation(len(labels)), (batches, _BATCH)):
            model.partial_fit(features[rows], labels[rows], classes=np.arange(count))
    return model.coefs_[0].T, model.intercepts_[0]


def _binary_regressions(features: Vectors, members: Vectors) -> tuple[Floats, Floats]:
    """scikit-learn reads all features once for each label, or finds one step size for all labels."""
    common = np.count_nonzero(features, axis=0) > len(features) / 10
    dense = np.insert(features[:, common], 0, 1, axis=1)
    sparse = csr_array(features)[:, ~common]
    blocks = np.array_split(members, math.ceil(members.shape[1] / _LABELS_AT_ONCE), axis=1)
    found = np.hstack([_conjugate_gradients(dense, sparse, block) for block in blocks]).astype(np.float64)
    return found[1:][np.argsort(np.argsort(~common, kind="stable"))].T, found[0]


def _conjugate_gradients(dense: Vectors, sparse: csr_array, members: Vectors) -> Vectors:
    """Minimises Σ log loss + ‖w‖²/2C for each column of `members`. The first feature is the bias's 1.

    Polak-Ribière directions, scaled by the Hessian's diagonal. Along each, Newton's step t is cut to
    ln(1 + t·m)/m, where m is the most that a score moves. The log loss falls for certain then.
    """
    weights = np.zeros((dense.shape[1] + sparse.shape[1], members.shape[1]), np.float32)
    penalty = np.full_like(weights[:, :1], 1 / _INVERSE_REGULARISATION)
    penalty[0], weights[0] = 0, np.log((members.sum(0) + 0.5) / ((1 - members).sum(0) + 0.5))
    scores = np.tile(weights[0], (len(members), 1))
    direction, last_gradient, last_gain = np.zeros_like(weights), np.zeros_like(weights), 1.0
    for iteration in range(_MAX_ITERATIONS):
        probabilities = 0.5 + 0.5 * np.tanh(scores / 2)
        errors, curvature = probabilities - members, probabilities * (1 - probabilities)
        gradient = np.vstack([dense.T @ errors, sparse.T @ errors]) + penalty * weights
        if iteration % 10 == 0:
            diagonal = np.vstack([(dense**2).T @ curvature, (sparse**2).T @ curvature]) + penalty + 1e-3
        scaled = gradient / diagonal
        if (gain := (gradient * scaled).sum(0) + 1e-20).max() < _TOLERANCE:
            break
        direction = direction * np.maximum(gain - (last_gradient * scaled).sum(0), 0) / last_gain - scaled
        last_gradient, last_gain = gradient, gain
        moves = dense @ direction[: dense.shape[1]] + sparse @ direction[dense.shape[1] :]
        bend = (curvature * moves**2).sum(0) + (penalty * direction**2).sum(0)
        step = -(gradient * direction).sum(0) / (bend + 1e-20)
        reach = np.abs(step) * np.abs(moves).max(0) + 1e-6
        step *= np.log1p(reach) / reach
        weights += step * direction
        scores += step * moves
    return weights


def prototypes(vectors: Vectors, labels: Ints, named: Bools, count: int) -> tuple[Floats, Floats]:
    """Similarity to the sum of a label's name and examples. Rows that are `named` hold the names.

    Names lie apart from texts, so each kind is centred on its own mean. A class after the `count` labels is
    for texts that fit none. It has no name, and a bias for its size.
    """
    classes, texts, own = int(labels.max()) + 1, vectors[~named], labels[~named]
    names = unit(label_sums(vectors[named], labels[named], classes))[:count]
    variance, by_name = max(names.var(axis=0, ddof=1).sum(), MIN_VARIANCE), names - names.mean(0)
    if not len(texts):
        return _NAME_SHARPNESS * by_name / variance, np.zeros(count)
    # Until examples show what the texts that do fit look like, the marked ones cannot stand for all.
    marked, sharpness = own == count, _PROTOTYPE_SHARPNESS / np.sqrt(variance)
    lacking = _NAMES_AS_EXAMPLES / ((~marked).sum() + _NAMES_AS_EXAMPLES)
    shares = 1 - lacking * marked
    centre = (shares @ texts + _NAMES_AS_EXAMPLES * names.mean(0)) / (shares.sum() + _NAMES_AS_EXAMPLES)
    sums = label_sums(unit(texts - centre), own, classes)
    sums[:count] += unit(by_name)
    weights = sharpness * unit(sums)
    bias = -weights @ centre
    if marked.any():
        origin = centre + lacking * _NO_LABEL_ORIGIN * (texts[marked].mean(0) - centre)
        bias[count] = (1 - lacking) * no_label_odds(own, count) - weights[count] @ origin
        correction = _correction(texts - origin, texts @ weights.T + bias, marked)
        weights[count], bias[count] = weights[count] + correction, bias[count] - correction @ origin
    return weights, bias


def _correction(texts: Floats, scores: Floats, marked: Bools) -> Floats:
    """A ridge regression on what the last class lacks to win the `marked` texts by 1 and lose the others.

    Such texts point every way, so their prototype alone would miss many of them.
    """
    lead = scores[:, -1] - scores[:, :-1].max(1)
    lacks = np.where(marked, np.maximum(1 - lead, 0), -np.maximum(1 + lead, 0))
    penalty = _RIDGE * max(np.square(texts).sum(1).mean(), 1e-9)
    return np.asarray(Ridge(penalty, fit_intercept=False).fit(texts, lacks).coef_)


def no_label_odds(labels: Ints, count: int) -> float:
    """The log of how much commoner the class after the `count` labels is than the average one, if it is."""
    marked = int((labels == count).sum())
    return math.log(max(marked / max((len(labels) - marked) / count, 1), 1))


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
