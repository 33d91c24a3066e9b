"""How sure the prior must be to answer without the model."""

import numpy as np

from ucpof.scoring.arrays import Floats, Ints
from ucpof.scoring.decision import Decision, by_prior
from ucpof.scoring.thresholds import gains

# The floor stops just short of the losses that the traces happen to show, so new texts lose more than they.
_SHARE_SPENT = 0.5
# A prior that is likelier wrong than right is not sure, even where the traces show no gain from the model.
_LOWEST_FLOOR = 0.5


def lane_floor(prior: Floats, full: Decision, truth: Ints, max_loss: float) -> float | None:
    """The lowest floor on the prior's confidence above which the model never gains more than is allowed.

    `full` has the answers with the model. None where even the surest text needs it.
    """
    alone = by_prior(prior)
    order = np.argsort(-alone.confidence, kind="stable")
    sure, lost = alone.confidence[order], np.cumsum(gains(alone, full, truth)[order]) / len(truth)
    too_dear = np.flatnonzero(lost > _SHARE_SPENT * max_loss)
    if not len(too_dear):  # A little under the last, so that rounding cannot matter.
        return max(float(sure[-1]) - 1e-4, _LOWEST_FLOOR)
    surer = sure[sure > sure[too_dear[0]]]
    return max(float(surer[-1] + sure[too_dear[0]]) / 2, _LOWEST_FLOOR) if len(surer) else None
