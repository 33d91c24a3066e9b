"""Length penalties: a label of T tokens scores log P(y) / f(T)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ucpof.scoring.arrays import Floats

Form = Literal["none", "mean", "power", "gnmt", "linear", "log", "piecewise"]

# The piecewise form is the mean up to this many tokens, and a power law from there.
_KNEE = 3
_EXPONENTS = tuple(tenths / 10 for tenths in range(21))

# Each form's f(T, α), and the values of α that fitting tries.
FORMS: dict[Form, tuple[Callable[[Floats, float], Floats], tuple[float, ...]]] = {
    "none": (lambda tokens, _: np.ones_like(tokens), ()),
    "mean": (lambda tokens, _: tokens, ()),
    "power": (lambda tokens, alpha: tokens**alpha, _EXPONENTS),
    "gnmt": (lambda tokens, alpha: ((5 + tokens) / 6) ** alpha, _EXPONENTS),
    "linear": (lambda tokens, alpha: alpha + tokens, (0, 0.25, 0.5, 1, 1.5, 2, 3, 5, 7, 10)),
    "log": (lambda tokens, alpha: np.log1p(tokens) ** alpha, _EXPONENTS),
    "piecewise": (
        lambda tokens, alpha: np.where(tokens <= _KNEE, tokens, _KNEE * (tokens / _KNEE) ** alpha),
        _EXPONENTS,
    ),
}


@dataclass(frozen=True)
class Penalty:
    """`counts_end` says whether an end token that is scored also counts in T."""

    form: Form = "mean"
    alpha: float = 1.0
    counts_end: bool = True

    def divisors(self, tokens: Floats) -> Floats:
        return FORMS[self.form][0](tokens, self.alpha)


MEAN, UNPENALISED = Penalty(), Penalty("none")
