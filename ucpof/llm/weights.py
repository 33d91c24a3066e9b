"""Fits one outcome's weights and κ by log loss, each shrunk toward a starting value."""

from dataclasses import astuple

import numpy as np
from scipy.optimize import minimize

from ucpof.llm.evidence import Evidence, Weights
from ucpof.scoring.arrays import Floats, Ints, log_sum_exp
from ucpof.scoring.decision import pick

# Beside a prior that has learnt from examples, a small model's scores deserve half their unfitted weight.
FIRST, REFLECTED = Weights(first=0.25, reflection=0.0), Weights(first=0.25, reflection=0.25)
# The chat prompt's reflection supersedes its first pass. A named answer scores 1 more than the others.
CHAT, NAMED = Weights(1.0, 0.0, 0.5, 1.0, 0.0), Weights(0.7, 0.0, 3.0, 1.0, 0.0)
# Each weight and κ has a Student's t prior. Near its start it acts as a Gaussian with a standard deviation
# of about 0.3, and its heavy tails let go of a model that proves much better or worse.
_SHRINKAGE, _TAILS = 5.0, 2.0
# κ = 0 spares every reflection five content-free texts, which is worth this much log loss a text.
_PRICE_OF_CONTENT_FREE = 0.03


def fit_weights(evidence: Evidence, truth: Ints, start: Weights) -> Weights:
    evidence, places = evidence.on_shortlist(truth)
    initial = np.array(astuple(start)[:5])
    true_terms = evidence.terms[np.arange(len(places)), places].sum(axis=0)

    def log_loss(values: Floats) -> tuple[float, Floats]:
        scores = evidence.scores(Weights(*values).coefficients())
        totals = log_sum_exp(scores)
        slope = np.tensordot(np.exp(scores - totals), evidence.terms, 2) - true_terms
        _, first, reflection, first_kappa, reflection_kappa = values
        gradient = [
            slope[0],
            slope[1] - first_kappa * slope[2],
            slope[3] - reflection_kappa * slope[4],
            -first * slope[2],
            -reflection * slope[4],
        ]
        return float(totals.sum() - pick(scores, places).sum()), np.array(gradient)

    def objective(values: Floats) -> tuple[float, Floats]:
        loss, gradient = log_loss(values)
        away = values - initial
        spread = 1 + _SHRINKAGE * away**2 / _TAILS
        return loss + _TAILS * float(np.log(spread).sum()), gradient + 2 * _SHRINKAGE * away / spread

    def solve(most_kappa: float) -> Floats:
        passes = [(0, None if weight else 0) for weight in (start.first, start.reflection)]
        bounds = [(0, None), *passes, (0, 1), (0, most_kappa)]
        return np.asarray(minimize(objective, initial, jac=True, bounds=bounds, method="L-BFGS-B").x)

    best = solve(1 if start.reflection_kappa else 0)
    if start.reflection and start.reflection_kappa:
        cheaper = solve(0)
        if log_loss(cheaper)[0] <= log_loss(best)[0] + _PRICE_OF_CONTENT_FREE * len(places):
            best = cheaper
    return Weights(*best.tolist())
