"""Proposes labels for texts that have none."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ucpof.classifier import Classifier
from ucpof.config import Config
from ucpof.data.labels import NO_LABEL, Label, LabelSpec, as_label, derive_name, fits_no_label, label_key
from ucpof.data.prediction import answer_of
from ucpof.data.texts import Item, check_collection, check_texts
from ucpof.errors import ConfigError, InputError
from ucpof.labelling.clusters import MAX_COUNT, find_clusters
from ucpof.model.queries import QueryMaker
from ucpof.system.bill import Bill
from ucpof.system.progress import Progress, in_chunks, quiet
from ucpof.system.threads import fork_unsafe
from ucpof.tables.options import Notify, ignore
from ucpof.traffic.novelty import novelty
from ucpof.traffic.survey import Survey, Surveyor
from ucpof.training.fitted import Fitted

_SHOWN = 10  # Of a topic's more typical half, to a language model.


@dataclass(frozen=True)
class Topic:
    """A proposed label. Its `size` counts repeats too."""

    name: str
    description: str
    size: int
    typical_texts: tuple[str, ...]


@dataclass(frozen=True)
class Discovery:
    """The `topics`, the largest first, and for each text the name of its own in `assignments`.

    The texts that a classifier has `covered` have its answer there, and `small_talk` has `NO_LABEL`.
    """

    topics: tuple[Topic, ...]
    assignments: tuple[Label, ...]
    covered: int = 0
    small_talk: int = 0

    @property
    def label_set(self) -> list[LabelSpec]:
        """As `Classifier.fit` takes it."""
        return [LabelSpec(each.name, description=each.description) for each in self.topics]

    def to_rows(self) -> list[dict[str, Any]]:
        """A labels file."""
        return [
            {"label": each.name, "description": each.description, "size": each.size}
            | {f"typical_text_{at}": text for at, text in enumerate(each.typical_texts, 1)}
            for each in self.topics
        ]


async def discover(
    texts: Iterable[str],
    count: int | None = None,
    *,
    classifier: Classifier | None = None,
    config: Config | None = None,
    progress: Progress | None = None,
    notify: Notify = ignore,
) -> Discovery:
    """Sorts the texts into `count` topics, or into as many as a person can review.

    With a `classifier`, it sorts only those on which that abstains, or which lie far from its examples.
    `config` has the seed, any language model to name the topics, and without a classifier the embedder. It is
    the `fast` preset if left out.
    """
    whole = isinstance(count, int | np.integer) and not isinstance(count, bool)
    if count is not None and not (whole and 1 <= count <= MAX_COUNT):
        raise InputError(f"count must be a whole number from 1 to {MAX_COUNT}, not {count!r}.")
    if not isinstance(config, Config | None):
        raise ConfigError('config must be a Config, such as Config.load("fast").')
    config, progress = config or Config.load("fast"), progress or quiet
    if fitted := classifier and classifier.fitted:
        check_comparable(fitted)
    listed, form = list(check_collection(texts, "texts")), (fitted.config if fitted else config).text.form()
    if not (given := await asyncio.to_thread(check_texts, listed, "texts", form)):
        raise InputError("There are no texts to find labels for.")
    with fork_unsafe():
        surveyor = await (Surveyor.for_classifier(fitted) if fitted else Surveyor.for_texts(given, config))
    for note in surveyor.notes:
        notify(note)
    survey = await surveyor.survey(given, progress)
    answers = await _covered(fitted, surveyor, survey, progress) if fitted else {}
    covered = np.isin(np.arange(len(survey.texts)), list(answers))
    small_talk, copies = survey.set_aside & ~covered, survey.copies
    topics, left = list[Topic](), np.flatnonzero(~covered & ~small_talk)
    if len(left):
        progress("Clustering", 0, 1)
        read, own = ([each[at] for at in left.tolist()] for each in (survey.read, survey.texts))
        clusters = await asyncio.to_thread(find_clusters, survey.vectors[left], read, count, config.seed)
        progress("Clustering", 1, 1)
        clusters.sort(key=lambda each: -copies[left[each.rows]].sum())
        for each in clusters:
            size = int(copies[left[each.rows]].sum())
            topics.append(Topic(each.name, ", ".join(each.phrases), size, surveyor.typical(each, own)))
        if config.fast_lane.needs_llm:
            spread = [each.rows[:: 1 + len(each.rows) // (2 * _SHOWN)][:_SHOWN] for each in clusters]
            shown = [[surveyor.reader.words(own[at]) for at in rows] for rows in spread]
            topics = await _named_by_model(topics, shown, config, progress, notify)
        topics = _named_apart(topics, fitted.labels if fitted else ())
        answers |= {
            at: topic.name for each, topic in zip(clusters, topics, strict=True) for at in left[each.rows]
        }
    assignments = tuple(answers.get(at, NO_LABEL) for at in survey.of_row)
    return Discovery(tuple(topics), assignments, int(copies[covered].sum()), int(copies[small_talk].sum()))


def check_comparable(fitted: Fitted) -> None:
    if not fitted.task.shares_labels:
        raise InputError("A multiple-choice classifier has no labels of its own to compare texts with.")
    if fitted.model.exported:
        raise InputError("An export lacks the texts of its fit. Use the folder that it was exported from.")


async def _covered(
    fitted: Fitted, surveyor: Surveyor, survey: Survey, progress: Progress
) -> dict[int, Label]:
    """The answers, without the language model, for the texts that are near its examples and accepted."""
    model, known = fitted.model, await surveyor.known(fitted, progress)
    if not model.head_reads_texts:
        raise InputError("Only a classifier with prior.kind=embedding can tell which texts it covers.")
    near = np.flatnonzero(await asyncio.to_thread(novelty, survey.vectors, known.examples) <= 1).tolist()
    maker = QueryMaker.of(model, await model.open_embedder(None if model.fine_tuned else surveyor.embedder))

    async def answer(some: Sequence[int]) -> list[Label]:
        queries = await maker([Item(survey.texts[at]) for at in some])
        predict = partial(model.scorer.predict, reflection=None, rules=model.rules)
        found = await asyncio.to_thread(list, (predict(each.alone()) for each in queries))
        return [NO_LABEL if each.abstained else as_label(answer_of(each)) for each in found]

    answers = zip(near, await in_chunks("Classifying", near, answer, progress, 256), strict=True)
    return {at: label for at, label in answers if not fits_no_label(label)}


async def _named_by_model(
    topics: Sequence[Topic],
    shown: Sequence[Sequence[str]],
    config: Config,
    progress: Progress,
    notify: Notify,
) -> list[Topic]:
    from ucpof.llm.naming import name_groups

    names = await name_groups(shown, config, bill := Bill(config.fitting.max_calls), progress)
    if config.model.is_billed:
        notify(bill.describe())
    if failed := names.count(None):
        notify(
            f"The language model gave no name for {failed:,} of the topics, so they keep their key phrases."
        )
    return [
        replace(topic, name=own[0], description=own[1]) if own else topic
        for topic, own in zip(topics, names, strict=True)
    ]


def _named_apart(topics: Sequence[Topic], labels: Sequence[LabelSpec]) -> list[Topic]:
    """A name that is taken gets a number."""
    taken = {label_key(derive_name(name)) for spec in labels for name in (spec.label, spec.name)}
    named = []
    for topic in topics:
        name, number = topic.name, 1
        while (key := label_key(derive_name(name))) in taken or fits_no_label(name):
            name = f"{topic.name} {(number := number + 1)}"
        taken.add(key)
        named.append(replace(topic, name=name))
    return named
