"""Checks a dataset against the settings and puts it in order, so that no model is opened for bad input."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ucpof.config import Config
from ucpof.data.examples import Example, given_shots
from ucpof.data.labels import LabelSpec, fits_no_label, members, resolve_labels
from ucpof.data.texts import normalize, text_hash
from ucpof.errors import ConfigError, InputError
from ucpof.reading.reader import Reader
from ucpof.tasks import Task
from ucpof.training.abstention import check_guarantee
from ucpof.training.data import OtherTexts, TrainingData
from ucpof.training.dataset import Dataset
from ucpof.training.head import has_few_examples
from ucpof.training.pool import MIN_TEXTS, draw
from ucpof.training.rules import check_fast_lane
from ucpof.training.sample import Measurable, Sample, as_examples, rows_to_calibrate

_MIN_FOR_SPARE, _MAX_SPARE = 100, 300


@dataclass(frozen=True)
class Checked:
    """`data` has no embeddings yet. `left_out` and `flaw` are those of a `TraceSet`."""

    task: Task
    labels: tuple[LabelSpec, ...] = ()
    data: TrainingData = field(default_factory=TrainingData)
    validation: Sequence[Example] = ()
    left_out: int = 0
    flaw: str = ""
    notes: Sequence[str] = ()
    needs_embedder: bool = False
    reader: Reader = field(default_factory=Reader)


def check_dataset(dataset: Dataset, config: Config) -> Checked:
    task, sample = type(dataset.task)(), dataset.validation.after(dataset.history)
    if not task.shares_labels:
        _check_choices(dataset, config)
        return Checked(task, flaw=sample.flaw)
    given = [row for row in dataset.rows if not fits_no_label(row.label)]
    same_file = [row for row in sample.rows if sample.origin == "split" and not fits_no_label(row.label)]
    seen = (label for row in (*given, *same_file) for label in members(row.label))
    labels = resolve_labels(dataset.declared, seen, config.labels.names, config.labels.descriptions)
    examples, notes = task.collapse(given, labels)
    given_shots(config.shots.texts, examples)
    others = _other_texts(dataset, examples, config, notes)
    if sample.rows:
        others = replace(others, sampled=sample.kept(others.sampled, labels))
    data = TrainingData(tuple(examples), other_texts=others)
    sample = sample if sample.rows else Sample.stored(data, labels)
    held_out = _measurable(sample, labels, data, config, notes)
    check_guarantee(config, bool(held_out.rows))
    _check_probe_texts(config, len(examples) + len(held_out.rows))
    counts = task.counts(examples, len(labels))
    check_fast_lane(config, counts + (config.fast_lane.head_stands_alone or has_few_examples(counts)))
    return Checked(
        task,
        labels,
        data,
        held_out.rows,
        held_out.left_out,
        sample.flaw,
        notes,
        needs_embedder=bool(examples) or config.prior.kind == "embedding" or not task.has_one_answer,
    )


def _measurable(
    sample: Sample, labels: Sequence[LabelSpec], data: TrainingData, config: Config, notes: list[str]
) -> Measurable:
    """It adds to `notes`. Rows from sheets were labelled to be measured, so they raise the limit."""
    rows, sampled = as_examples(sample.rows, labels), data.other_texts.sampled
    most = config.fitting.validation_traces + sum(each.origin == "sheet" for each in sampled)
    most = min(most, len(rows)) if config.fast_lane.needs_llm else len(rows)
    if most < len(rows):
        notes.append(f"Measured {most:,} of {len(rows):,} rows, as fitting.validation_traces says.")
    found = Measurable.of(random.Random(config.seed).sample(rows, most), data.learnt, sampled)
    if count := most - len(found.rows):
        notes.append(f"Left out {count:,} of {most:,} validation rows, which repeat an example.")
    if sample.flaw:
        notes.append(f"{sample.flaw} The figures may be too high, and no error rate can be guaranteed.")
    if sampled and not rows:
        notes.append(
            f"The {len(sampled):,} held-out rows are too few to calibrate on, so the examples did. They take "
            f"over at {rows_to_calibrate(sampled, len(data.examples)):,}."
        )
    return found


def _check_choices(dataset: Dataset, config: Config) -> None:
    if dataset.declared:
        raise InputError("Give either a list of labels or choices: a multiple-choice row has its own labels.")
    if dataset.other_texts.unlabelled:
        raise InputError("A multiple-choice classifier cannot learn from unlabelled texts.")
    if config.decision.method.probes == "batch":
        raise ConfigError(
            f"decision.calibration={config.decision.calibration} averages over texts that "
            "share their labels, which multiple-choice rows do not. Choose ncc."
        )
    if config.labels.names or config.labels.descriptions or config.prompt.label_list is True:
        raise ConfigError("A multiple-choice classifier has no labels to name, describe or list.")
    check_fast_lane(config, np.zeros(0, np.int64))
    check_guarantee(config, bool(dataset.validation.rows))
    _check_probe_texts(config, len(dataset.rows) + len(dataset.validation.rows))
    given_shots(config.shots.texts, [Example(row.text, 0) for row in dataset.rows])


def _check_probe_texts(config: Config, count: int) -> None:
    if not count and config.decision.method.probes in ("domain", "batch"):
        raise ConfigError(
            f"decision.calibration={config.decision.calibration} takes its probe texts from the examples or "
            "the validation rows, and there are none. Give some, or choose ncc or ngc."
        )


def _other_texts(
    dataset: Dataset, examples: Sequence[Example], config: Config, notes: list[str]
) -> OtherTexts:
    """No text with a label is self-trained on, least of all one that is measured. It adds to `notes`."""
    others, known = dataset.other_texts, {normalize(example.text) for example in examples}
    given = [*others.out_of_scope, *(row.text for row in dataset.rows if fits_no_label(row.label))]
    marked = tuple(
        text for key, text in {normalize(text): text for text in given}.items() if key not in known
    )
    if others.unlabelled and not (dataset.task.has_one_answer or config.fast_lane.needs_llm or others.taught):
        raise InputError(
            "A multi-label classifier cannot learn from unlabelled texts without a language model to label "
            "them. Fit with the chat preset. Or leave them out, and let it suggest the ones to label."
        )
    if config.prior.kind != "embedding" and (others.unlabelled or marked):
        raise ConfigError(
            "Only prior.kind=embedding can learn from unlabelled texts, or from texts that fit no label. "
            "Leave them out, or change that setting."
        )
    if marked:
        notes.append(f"Texts that are marked as fitting no label: {len(marked):,}.")
    labelled = [row.text for row in (*dataset.rows, *dataset.validation.rows)]
    labelled += [row.text for row in others.sampled]
    if others.taught or others.spare:
        others = others.without_model_labels(set(map(text_hash, [*labelled, *marked])))
    labelled += [each.text for each in others.taught if each.learnt]
    unlabelled = draw(others.unlabelled, [*labelled, *marked], config.seed) if others.unlabelled else ()
    if others.unlabelled and len(unlabelled) < MIN_TEXTS and not others.asked:
        notes.append(
            f"Self-training needs {MIN_TEXTS} different unlabelled texts, and has {len(unlabelled)}."
        )
        unlabelled = ()
    others, lane = replace(others, unlabelled=unlabelled, out_of_scope=marked), config.fast_lane
    sets_shares = lane.needs_llm and lane.model_share != 0 and len(dataset.validation.rows) < _MIN_FOR_SPARE
    return _with_spare(others, config.seed) if sets_shares and not (others.spare or others.asked) else others


def _with_spare(others: OtherTexts, seed: int) -> OtherTexts:
    """A classifier is surer of the texts that it learnt from, so a share of new ones is set on others."""
    texts = others.unlabelled
    count = min(len(texts) // 5, _MAX_SPARE) if len(texts) >= _MIN_FOR_SPARE else 0
    spare = dict.fromkeys(random.Random(seed).sample(texts, count))
    return replace(others, unlabelled=tuple(text for text in texts if text not in spare), spare=tuple(spare))
