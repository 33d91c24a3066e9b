"""Fine-tunes the embedder in folds, and keeps the result unless held-out examples speak against it."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ucpof.data.text_form import share_out, split_columns
from ucpof.data.texts import normalize
from ucpof.model.embedder import Embedder, FineTunedWeights
from ucpof.scoring.decision import NO_FIT
from ucpof.system.progress import Progress
from ucpof.system.threads import compute, release_memory
from ucpof.training.draft import Change, Draft, Trial
from ucpof.training.head import MAX_LAG, MIN_CASES, CrossFit, Fold, Training, best_features, has_few_examples
from ucpof.training.pool import MIN_TEXTS

if TYPE_CHECKING:
    from ucpof.training.trainer import Plan, Stage, Trainer

logger = logging.getLogger(__name__)

# With fewer in the median label, a fold would lack too much of what there is to learn.
MIN_EXAMPLES_A_LABEL = 3
# With this accuracy on so many held-out examples, no gain could be measured.
_NOTHING_TO_GAIN, _MIN_TO_SKIP = 0.99, 100
# On fewer held-out examples, one fold does not end the trial.
_MIN_TO_STOP = 30
# A token takes about this many times as long to train on as to embed.
_TRAINING_COST = 3.0
# About what training reads of a text.
_TRAINING_CHARACTERS = 260


@dataclass(frozen=True, eq=False)
class FineTuning:
    draft: Draft
    embedder: Embedder
    trainer: "Trainer"
    stages: "Plan"

    @classmethod
    async def plan(cls, draft: Draft, embedder: Embedder) -> "FineTuning | None":
        """None where there are too few examples, or the embedder has no layers to train."""
        from ucpof.training.trainer import Trainer, plan_stages  # Importing torch takes seconds.

        frozen, config, counts = draft.training, draft.config, draft.training.counts
        if (
            not (config.embedder.finetune and config.prior.kind == "embedding")
            or has_few_examples(counts)
            or np.median(counts[counts > 0]) < MIN_EXAMPLES_A_LABEL
            or not embedder.encoder.weights()
        ):
            return None
        normalized = [_start_of_each_column(text, len(embedder.text.columns)) for text in draft.texts]
        labels = np.where(frozen.labels == len(counts), NO_FIT, frozen.labels)
        labels, targets = (labels, labels) if draft.task.has_one_answer else (frozen.labels, frozen.targets)
        trainer = await compute(lambda: Trainer(embedder.encoder, normalized, targets, frozen.vectors))
        stages = plan_stages(labels, trainer.lengths, frozen.labelled, draft.near_duplicates, config.seed)
        enough = sum(len(stage.held_out) for stage in stages.folds) >= MIN_CASES
        if frozen.taught and not enough:  # A model's labels can measure nothing, and are worth learning.
            stages = plan_stages(labels, trainer.lengths, frozen.labelled, {}, config.seed)
        return cls(draft, embedder, trainer, stages) if enough or frozen.taught else None

    @property
    def seconds(self) -> float:
        """An estimate, from the time that embedding the examples and any unlabelled texts took."""
        embedder, stages = self.embedder, (*self.stages.folds, self.stages.final)
        tokens = sum(int(self.trainer.lengths[batch].sum()) for stage in stages for batch in stage.batches)
        return embedder.seconds * (_TRAINING_COST * tokens / max(embedder.encoder.tokens, 1) + len(stages))

    async def run(self, progress: Progress) -> Draft:
        """What a GPU has no room for is done on the CPU. What that has no room for is left undone."""
        device = self.embedder.encoder.device
        draft = await self._within_memory(progress)
        if not draft and device != "cpu":
            logger.warning(
                "The GPU ran out of memory, so fine-tuning starts again on the CPU, which is slower."
            )
            await compute(lambda: self.trainer.move("cpu"))
            draft = await self._within_memory(progress)
            await compute(lambda: self.trainer.move(device))
        if not draft:
            logger.warning("There is too little memory to fine-tune the embedder, so it stays as it was.")
        return draft or self.draft

    async def _within_memory(self, progress: Progress) -> Draft | None:
        from ucpof.system.devices import is_out_of_memory

        try:
            return await self._run(progress)
        except Exception as error:
            if not is_out_of_memory(error):
                raise
        await release_memory()  # Only now, since the error's traceback held the step's tensors.
        await compute(self.trainer.restore)
        return None

    async def _run(self, progress: Progress) -> Draft:
        """Where it does not help, the embedder gets its pretrained weights back."""
        draft, frozen, pool = self.draft, self.draft.training, self.draft.pool
        if not self.stages.folds:
            await self._train(self.stages.final, 0, progress)
            weights = FineTunedWeights(await compute(self.trainer.finish))
            pool = pool and await pool.embedded_again(self.embedder, progress)
            tuned = replace(draft, fine_tuned=weights, training=await self._embedded(progress), pool=pool)
            return draft.or_better(tuned, Trial("fine-tuning"))
        folds, pools, done = list[Fold](), [], 0
        splits = [
            (s.held_out.tolist(), np.isin(np.arange(frozen.labelled), s.rows)) for s in self.stages.folds
        ]
        _, before = await best_features(frozen, splits, progress)
        if len(before.truth) >= _MIN_TO_SKIP and before.accuracy >= _NOTHING_TO_GAIN and not frozen.taught:
            return draft.or_better(draft, Trial("no fine-tuning", False, Change.between(before, before)))
        # The folds share one pass over the unlabelled texts.
        step = min(len(self.stages.folds), len(pool.texts) // MIN_TEXTS) if pool else 1
        sample = pool and await asyncio.to_thread(pool.every, step)
        for stage, (held_out, kept) in zip(self.stages.folds, splits, strict=True):
            done = await self._train(stage, done, progress)
            training = await self._embedded(progress)
            folds.append(Fold(held_out, kept, training, await asyncio.to_thread(training.fit, kept)))
            after, trial = await asyncio.to_thread(_judged, frozen, folds, before)
            if not trial.kept:
                progress("Fine-tuning", self.stages.steps, self.stages.steps)
                await compute(self.trainer.restore)
                return draft.or_better(draft, trial)
            pools += [await sample.embedded_again(self.embedder, progress)] if sample else []

        await self._train(self.stages.final, done, progress)
        # Without a last stage, rounding the weights moves the only fold's vectors too little to embed again.
        tuned = replace(
            draft,
            fine_tuned=FineTunedWeights(await compute(self.trainer.finish)),
            training=folds[0].training,
            folds=after,
            pool=pools[0] if pools else None,
            fold_pools=pools,
        )
        if self.stages.final.batches:
            tuned = replace(
                tuned,
                pool=pool and await pool.embedded_again(self.embedder, progress),
                training=await self._embedded(progress),
                folds=replace(after, final_factor=after.fine_tuned_factor),
            )
        return draft.or_better(tuned, trial)

    async def _train(self, stage: "Stage", done: int, progress: Progress) -> int:
        """One step at a time, so that a cancelled fit stops within a step."""
        steps = self.trainer.train(stage)
        progress("Fine-tuning", done, self.stages.steps)
        while await compute(lambda: next(steps, None)) is not None:
            progress("Fine-tuning", done := done + 1, self.stages.steps)
        return done

    async def _embedded(self, progress: Progress) -> Training:
        embedded = await self.embedder.embed_all(
            self.draft.texts, progress, by_sentence=not self.draft.task.has_one_answer
        )
        vectors = np.array([each.vector for each in embedded])
        with_parts = {row: each for row, each in enumerate(embedded) if each.parts}
        return replace(self.draft.training, vectors=vectors, leading=vectors[:, :0], with_parts=with_parts)


def without_fine_tuning(draft: Draft, embedder: Embedder) -> Draft:
    """With a note on why there was no plan, unless the settings or a zero-shot start make that plain."""
    config = draft.config
    if not (config.embedder.finetune and config.prior.kind == "embedding" and draft.data.examples):
        return draft
    needs = f"it takes {MIN_EXAMPLES_A_LABEL} examples of most labels, and {MIN_CASES} different ones in all"
    why = needs if embedder.encoder.weights() else "it has no layers to train"
    return replace(draft, notes=(*draft.notes, f"Fine-tuning the embedder was skipped, since {why}."))


def _judged(frozen: Training, folds: Sequence[Fold], before: CrossFit) -> tuple[CrossFit, Trial]:
    """While folds are still to come, only a loss beyond chance ends the trial."""
    after, is_last = frozen.calibrated(folds), len(folds) == len(before.folds)
    before = before if is_last else frozen.calibrated(before.folds[: len(folds)])
    decides = is_last or (len(after.truth) >= _MIN_TO_STOP and after.lead(before) < -MAX_LAG)
    kept = not decides or after.is_no_worse(before)
    return after, Trial("fine-tuning", kept, Change.between(before, after))


def _start_of_each_column(text: str, columns: int) -> str:
    cells = [normalize(cell) for cell in split_columns(text, columns)]
    return normalize(" ".join(share_out(cells, _TRAINING_CHARACTERS))) if len(cells) > 1 else cells[0]
