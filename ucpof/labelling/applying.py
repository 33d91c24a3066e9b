"""Applies an edit to a classifier that may be answering meanwhile. Its rules wait for a refit."""

import asyncio
from dataclasses import replace

from ucpof.config import Config
from ucpof.data.labels import LabelFinder
from ucpof.data.texts import text_hash
from ucpof.inference.pipeline import Pipeline
from ucpof.labelling.editing import Edit
from ucpof.model.embedder import Embedder
from ucpof.model.model import FittedEncoder, pin_embedder
from ucpof.model.passages import example_size
from ucpof.system.concurrency import Lazy
from ucpof.system.progress import Progress
from ucpof.training.data import OtherTexts
from ucpof.training.draft import embed, fit_head, has_chosen_features
from ucpof.training.fitted import Fitted
from ucpof.training.head import CrossFit
from ucpof.training.reading import reader_after_edit
from ucpof.training.sample import LOST_ROWS
from ucpof.training.self_training import learn, self_train


async def apply_edit(
    before: Fitted, edit: Edit, models: Lazy[Pipeline], progress: Progress
) -> tuple[Fitted, Pipeline | None]:
    """With a new pipeline, unless the model stays as it is. The language model opens only if prompts change.

    The old pipeline keeps working. The two share their models and their limit, so close only the new one.
    """
    before = edit.relabelled or before
    start = edit.erased or before
    after, rewords = _with_other_texts(start, edit.other_texts), _changes_prompts(edit, before)
    if not (rewords or edit.teaches(before)):
        return after, None
    old = await models.get()
    embedder = old.embedder or await before.model.open_embedder()
    after, language_model = await _with_new_head(after, edit, start, embedder, progress), None
    if (llm := after.model.llm) and not after.model.head.counts.all():
        # The head alone would hardly ever answer a label without examples.
        llm = replace(llm, policy=replace(llm.policy, fast_lane=None))
    if rewords:
        if llm:
            from ucpof.llm.fitting import LlmFitting

            language_model, task = (await old.passes()).model, llm.scorer.task
            fitting = LlmFitting(language_model, after.config, task, edit.labels, edit.examples, (), progress)
            llm = await fitting.reworded(llm, edit.shots)
        else:  # What an idle one measured does not hold for these labels.
            after = replace(after, idle_llm=None, data=replace(after.data, shots=()))
    after = after.with_model(llm=llm)
    new = await after.open(embedder=embedder, language_model=language_model)
    # With the same prompts, whichever needs the language model first opens it for both.
    return after, replace(
        new, limiter=old.limiter, language_model=(new if language_model else old).language_model
    )


def _changes_prompts(edit: Edit, before: Fitted) -> bool:
    lost_probes = bool(edit.erased and edit.erased.prompts_fingerprint != before.prompts_fingerprint)
    return lost_probes or (edit.labels, edit.shots) != (before.labels, before.data.shots)


async def _with_new_head(
    after: Fitted, edit: Edit, before: Fitted, embedder: Embedder, progress: Progress
) -> Fitted:
    model, config = before.model, without_what_is_gone(before.config, edit)
    config = config if model.encoder else pin_embedder(config, embedder)
    data = replace(after.data, examples=edit.examples, shots=edit.shots)
    reader = await asyncio.to_thread(reader_after_edit, before, edit.labels, data, embedder)
    draft = await embed(model.task, edit.labels, data, reader, embedder, config, progress, before)
    if model.fine_tuned:  # It knows its examples by heart, so it keeps the calibration from when it did not.
        folds = CrossFit(
            [], before.head_temperature, model.head.similarity_quantiles, offset=before.head_offset
        )
        draft = await fit_head(replace(draft, fine_tuned=model.fine_tuned, folds=folds), progress)
        if pool := draft.pool:
            draft = replace(
                draft, head=await asyncio.to_thread(learn, draft.head, draft.training, None, pool)
            )
        taught = (
            text_hash(each.text)
            for each in set(before.data.other_texts.taught) - set(data.other_texts.taught)
        )
        removed = tuple(sorted(before.data.learnt.union(before.history.removed, taught) - data.learnt))
        after = replace(after, history=replace(after.history, removed=removed))
    else:
        draft = await fit_head(draft, progress, choose_features=not has_chosen_features(before))
        draft = await self_train(draft, progress)
    if (cutoff := model.calibration.cutoff) and cutoff.offsets:
        known = dict(zip(model.scorer.labels, cutoff.offsets, strict=True))
        cutoff = replace(cutoff, offsets=tuple(known.get(spec.label, 0.0) for spec in edit.labels))
    return replace(after, data=draft.embedded_data).with_model(
        encoder=await FittedEncoder.of(embedder, model.fine_tuned, head := draft.final_head),
        head=head,
        student=None,
        calibration=replace(model.calibration, cutoff=cutoff),
        config=config,
        labels=edit.labels,
        reader=reader,
        example_size=await asyncio.to_thread(example_size, edit.examples, reader),
    )


def _with_other_texts(fitted: Fitted, others: OtherTexts) -> Fitted:
    """A sample that loses rows is no fair one, and traces no longer hold once their labels are corrected."""
    before, trace_set = fitted.data.other_texts.sampled, fitted.trace_set
    kept = {text_hash(each.text) for each in others.sampled}
    changed = {text_hash(each.text) for each in set(before).difference(others.sampled)}
    if spoilt := {each.origin for each in before if text_hash(each.text) not in kept}:
        sampled = (replace(each, fair=each.fair and each.origin not in spoilt) for each in others.sampled)
        others = replace(others, sampled=tuple(sampled))
    if trace_set.source != "examples" and not changed.isdisjoint(trace_set.hashes):
        traces = tuple(trace for trace in trace_set.traces if text_hash(trace.text) not in changed - kept)
        flaw = LOST_ROWS if len(traces) < len(trace_set.traces) else trace_set.flaw
        trace_set = replace(trace_set, traces=traces, examples="", flaw=flaw)
    return replace(fitted, data=replace(fitted.data, other_texts=others), trace_set=trace_set)


def without_what_is_gone(config: Config, edit: Edit) -> Config:
    """A refit would refuse settings that name a label or a shot that no longer exists."""
    finder, values = LabelFinder(edit.labels), config.model_dump()
    for field, table in values["labels"].items():
        values["labels"][field] = {
            label: words for label, words in table.items() if finder.find(label) is not None
        }
    if config.shots.texts:
        values["shots"]["texts"] = [shot.text for shot in edit.shots]
    return Config.model_validate(values)
