"""Fine-tunes the embedder in folds, and keeps the result unless held-out examples speak against it."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ucpof.data.text_form import share_out, split_columns
from ucpof.data.texts import normalize
from ucpof.model.embedder import Embedder, FineTunedWeights
from ucpof.system.progress import Progress
from ucpof.system.threads import compute
from ucpof.training.head import (
    MIN_CASES,
    CrossFit,
    Fold,
    Training,
    best_features,
    change_in_accuracy,
    has_few_examples,
)
from ucpof.training.self_training import MIN_TEXTS, Pool

if TYPE_CHECKING:
    from ucpof.training.trainer import Plan, Stage, Trainer

# With fewer in the median label, a fold would lack too much of what there is to learn.
MIN_EXAMPLES_A_LABEL = 3
# A token takes about this many times as long to train on as to embed.
_TRAINING_COST = 3.5
# About what training reads of a text.
_TRAINING_CHARACTERS = 260


class Tuned(NamedTuple):
    """Without `weights`, the embedder is the pretrained one again.

    With them, `pools` has the unlabelled texts as each fold's embedder sees them, and as the final one does.
    """

    weights: FineTunedWeights | None
    training: Training
    cross_fit: CrossFit
    note: str
    pools: Sequence[Pool] = ()


@dataclass(frozen=True, eq=False)
class FineTuning:
    """`frozen` has the vectors of `texts` from before."""

    embedder: Embedder
    texts: Sequence[str]
    frozen: Training
    trainer: "Trainer"
    stages: "Plan"

    @classmethod
    async def plan(
        cls,
        embedder: Embedder,
        texts: Sequence[str],
        frozen: Training,
        near_duplicates: Mapping[int, frozenset[int]],
        seed: int,
    ) -> "FineTuning | None":
        """None where there are too few examples, or the embedder has no layers to train."""
        from ucpof.training.trainer import Trainer, plan_stages  # Importing torch takes seconds.

        counts = frozen.counts
        if (
            has_few_examples(frozen.counts)
            or np.median(counts[counts > 0]) < MIN_EXAMPLES_A_LABEL
            or not embedder.encoder.weights()
        ):
            return None
        normalized = [_start_of_each_column(text, len(embedder.text.columns)) for text in texts]
        trainer = await compute(lambda: Trainer(embedder.encoder, normalized, frozen.targets, frozen.vectors))
        stages = plan_stages(frozen.labels, trainer.lengths, frozen.examples, near_duplicates, seed)
        enough = sum(len(stage.held_out) for stage in stages.folds) >= MIN_CASES
        return cls(embedder, texts, frozen, trainer, stages) if enough else None

    @property
    def seconds(self) -> float:
        """An estimate, from the time that embedding the examples and any unlabelled texts took."""
        embedder, stages = self.embedder, (*self.stages.folds, self.stages.final)
        tokens = sum(int(self.trainer.lengths[batch].sum()) for stage in stages for batch in stage.batches)
        return embedder.seconds * (_TRAINING_COST * tokens / max(embedder.encoder.tokens, 1) + len(stages))

    async def run(self, progress: Progress, pool: Pool | None = None) -> Tuned:
        folds, splits, pools, done = list[Fold](), [], [], 0
        # The folds share one pass over the unlabelled texts.
        step = min(len(self.stages.folds), len(pool.texts) // MIN_TEXTS) if pool else 1
        sample = pool and await asyncio.to_thread(pool.every, step)
        for stage in self.stages.folds:
            done = await self._train(stage, done, progress)
            splits.append((stage.held_out.tolist(), np.isin(np.arange(self.frozen.examples), stage.rows)))
            training = await self._embedded(progress)
            folds.append(Fold(*splits[-1], training, await asyncio.to_thread(training.fit, splits[-1][1])))
            pools += [await sample.embedded_again(self.embedder, progress)] if sample else []
        tuned = await asyncio.to_thread(self.frozen.calibrated, folds)
        _, frozen = await best_features(self.frozen, splits, progress)
        measured = change_in_accuracy(
            len(tuned.truth), "held-out examples", frozen.accuracy, tuned.accuracy, tuned.metric
        )
        if not await asyncio.to_thread(tuned.is_no_worse, frozen):
            progress("Fine-tuning", self.stages.steps, self.stages.steps)
            await compute(self.trainer.restore)
            return Tuned(
                None,
                self.frozen,
                frozen,
                f"Fine-tuning the embedder did not help, and was undone. {measured}",
            )
        await self._train(self.stages.final, done, progress)
        weights, note = (
            FineTunedWeights(await compute(self.trainer.finish)),
            f"The embedder was fine-tuned. {measured}",
        )
        if not self.stages.final.batches:  # Rounding the weights moves the vectors too little to embed again.
            return Tuned(weights, folds[0].training, tuned, note, pools * 2)
        pools += [await pool.embedded_again(self.embedder, progress)] if pool else []
        return Tuned(
            weights,
            await self._embedded(progress),
            replace(tuned, final_factor=tuned.tuned_factor),
            note,
            pools,
        )

    async def _train(self, stage: "Stage", done: int, progress: Progress) -> int:
        """One step at a time, so that a cancelled fit stops within a step."""
        steps = self.trainer.train(stage)
        progress("Fine-tuning", done, self.stages.steps)
        while await compute(lambda: next(steps, None)) is not None:
            progress("Fine-tuning", done := done + 1, self.stages.steps)
        return done

    async def _embedded(self, progress: Progress) -> Training:
        embedded = await self.embedder.embed_all(
            self.texts, progress, by_sentence=self.frozen.targets.ndim > 1
        )
        vectors = np.array([each.vector for each in embedded])
        with_parts = {row: each for row, each in enumerate(embedded) if each.parts}
        return replace(self.frozen, vectors=vectors, leading=vectors[:, :0], with_parts=with_parts)


def _start_of_each_column(text: str, columns: int) -> str:
    cells = [normalize(cell) for cell in split_columns(text, columns)]
    return normalize(" ".join(share_out(cells, _TRAINING_CHARACTERS))) if len(cells) > 1 else cells[0]
