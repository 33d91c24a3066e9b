"""Cross-validates a classifier's examples, to find the mislabelled ones and the labels that get confused.

The validation rows stay out of it. Correcting only those that the classifier disputes would flatter it.
"""

import asyncio
from dataclasses import dataclass

from ucpof.data.labels import Target
from ucpof.data.texts import LabelledRow
from ucpof.errors import InputError
from ucpof.evaluation.metrics import Metrics, compute_metrics
from ucpof.evaluation.results import replayed
from ucpof.labelling.editing import check_editable
from ucpof.system.progress import Progress
from ucpof.training.changes import learnt_labels
from ucpof.training.dataset import Dataset
from ucpof.training.fit import fit
from ucpof.training.fitted import Fitted

# A fine-tuned embedder knows its examples by heart, wrong labels and all.
_HEAD_ALONE = {
    "embedder.finetune": False,
    "prior.kind": "embedding",
    "fast_lane": {"max_loss": "all", "model_share": None},
    "abstention": {"review_rate": 0},
}


@dataclass(frozen=True)
class Dispute:
    """An example that gets another answer, with this `confidence`, from a head that never saw it."""

    text: str
    label: Target
    answer: Target
    confidence: float


@dataclass(frozen=True)
class Checkup:
    """The `disputes`, the surest first, and the `metrics` of the examples that could be held out."""

    disputes: tuple[Dispute, ...]
    metrics: Metrics


async def check_examples(fitted: Fitted, progress: Progress) -> Checkup:
    check_editable(fitted, "checked")
    rows = [LabelledRow(text, label, "examples") for text, label in learnt_labels(fitted)]
    dataset = Dataset(rows, declared=fitted.labels, task=fitted.task)
    plain, pipeline = await fit(dataset, fitted.config.updated(_HEAD_ALONE), progress)
    await pipeline.aclose()
    if not plain.trace_set.traces:
        raise InputError("There are too few examples to check. That takes at least two of a label.")

    def checkup() -> Checkup:
        results = replayed(plain)
        disputes = [
            Dispute(row.text, row.truth, row.answer, row.prediction.confidence)
            for row in results.rows
            if row.answer != row.truth
        ]
        return Checkup(tuple(sorted(disputes, key=lambda each: -each.confidence)), compute_metrics(results))

    return await asyncio.to_thread(checkup)
