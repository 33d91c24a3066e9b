"""Traces from a made-up world whose true weights and error rates are known."""

from types import SimpleNamespace

import numpy as np

from ucpof.config.methods import MEAN
from ucpof.llm.evidence import Evidence, Weights
from ucpof.llm.policy import TraceTable
from ucpof.scoring.arrays import softmax

LABELS = 4
TRUE_WEIGHTS = Weights(1.0, 0.3, 1.2, first_kappa=1.0, reflection_kappa=0.0)


def simulate(seed, count, *, noise=0.0, ease=6.0, weights=TRUE_WEIGHTS):
    """A share `noise` of the labels is replaced by a wrong one."""
    generator = np.random.default_rng(seed)
    prior = softmax(generator.normal(size=(count, LABELS)) * ease)
    terms = np.dstack([np.log(prior), generator.normal(size=(count, LABELS, 4))])
    truth = (terms @ weights.coefficients() + generator.gumbel(size=(count, LABELS))).argmax(1)
    truth = (truth + (generator.random(count) < noise) * generator.integers(1, LABELS, count)) % LABELS
    candidates = np.tile(np.arange(LABELS), (count, 1))
    first, reflected = (
        Evidence(prior, candidates, terms * [1, 1, 1, 0, 0]),
        Evidence(prior, candidates, terms),
    )
    entropy, similarity = generator.uniform(1, 3, count), generator.uniform(0.5, 0.9, count)
    return TraceTable(
        truth,
        similarity,
        prior,
        entropy=entropy,
        first=first,
        reflected=reflected,
        asked=np.ones(count, bool),
        can_reflect=True,
    )


def as_trace_set(table):
    return SimpleNamespace(
        source="validation",
        table=table,
        scorer=SimpleNamespace(penalty=MEAN, table=lambda *_: table),
        traces=range(len(table)),
        hashes=[f"{at:06}" for at in range(len(table))],
        left_out=0,
        why_no_guarantee="",
    )
