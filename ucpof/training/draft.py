"""A head in the making. Each step of a fit takes a draft, and gives a better one or the same back."""

import asyncio
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from ucpof.config import Config
from ucpof.data.examples import Example
from ucpof.data.labels import NO_LABEL, LabelSpec
from ucpof.data.texts import Item, normalize, text_hash
from ucpof.model.embedder import Embedded, Embedder, FineTunedWeights
from ucpof.model.head import Head, hash_terms, uniform_head, vocabulary
from ucpof.model.neighbors import ExampleIndex
from ucpof.model.passages import example_size
from ucpof.model.queries import Case, Query, QueryMaker, Reading
from ucpof.reading.reader import Reader
from ucpof.scoring.arrays import NO_VECTORS
from ucpof.scoring.decision import NO_FIT
from ucpof.system.progress import Progress, in_chunks
from ucpof.tasks import Task
from ucpof.training.data import TrainingData
from ucpof.training.fitted import Fitted
from ucpof.training.head import (
    MAX_TERMS,
    CrossFit,
    Training,
    best_features,
    cross_fit,
    has_few_examples,
    split,
)
from ucpof.training.multi_label_head import MultiLabelTraining
from ucpof.training.near_duplicates import near_duplicates
from ucpof.training.pool import MIN_TEXTS, Pool
from ucpof.training.regression import label_sums, unit

# A frozen embedder's head gets its temperature from this many examples.
_SAMPLE = 2000
# After an edit in multi-label, where each example tells of every label and each fold costs more.
_EDIT_SAMPLE = 500
# Leading-token features double the memory of the vectors and the time of the head.
MAX_FOR_LEADING_FEATURES = 20_000


@dataclass(frozen=True)
class Change:
    """What a step did to a metric, on `count` `rows`."""

    count: int
    rows: str
    before: float
    after: float
    metric: str = "accuracy"

    @classmethod
    def between(cls, before: CrossFit, after: CrossFit) -> "Change":
        return cls(len(after.truth), "held-out examples", before.accuracy, after.accuracy, after.metric)


@dataclass(frozen=True)
class Trial:
    """How a step turned out. Self-training had `texts`."""

    step: Literal["fine-tuning", "no fine-tuning", "self-training"]
    kept: bool = True
    change: Change | None = None
    texts: int = 0


@dataclass(frozen=True, eq=False)
class Draft:
    """`readings` are of the rows of `training`. `order` is a seeded shuffle of the labelled ones.

    `folds` measure and calibrate `head`. After fine-tuning, `fold_pools` has the unlabelled texts as each
    fold's own embedder sees them.
    """

    config: Config
    task: Task
    labels: Sequence[LabelSpec]
    data: TrainingData
    readings: Sequence[Reading]
    training: Training
    truncated: Sequence[bool]
    order: list[int]
    near_duplicates: Mapping[int, frozenset[int]]
    pool: Pool | None
    head: Head
    folds: CrossFit = field(default_factory=lambda: CrossFit([]))
    fine_tuned: FineTunedWeights | None = None
    fold_pools: Sequence[Pool] = ()
    trials: tuple[Trial, ...] = ()
    notes: tuple[str, ...] = ()

    def or_better(self, other: "Draft", trial: Trial) -> "Draft":
        """Keeps or undoes a step, and notes which."""
        return replace(other if trial.kept else self, trials=(*self.trials, trial))

    @property
    def texts(self) -> list[str]:
        """What the embedder and the head learn from."""
        return [each.text for each in self.readings]

    @property
    def example_order(self) -> list[int]:
        return [at for at in self.order if at < len(self.data.examples)]

    @property
    def final_head(self) -> Head:
        return self.folds.final(self.head)

    @property
    def embedded_data(self) -> TrainingData:
        training, pool = (
            self.training,
            self.pool or Pool((), (), NO_VECTORS, NO_VECTORS, np.zeros((0, 0), np.int64)),
        )
        may_need_leading = training.leading.size or has_few_examples(training.counts)
        return replace(
            self.data,
            vectors=training.vectors[: len(self.data.examples)],
            leading_features=training.leading[: len(self.data.examples)],
            unlabelled_vectors=pool.vectors,
            unlabelled_leading=pool.leading if may_need_leading else pool.leading[:, :0],
            unlabelled_neighbors=pool.neighbors,
        )

    @property
    def embedded_texts(self) -> dict[str, Embedded]:
        """Of the examples and the pool. In multi-label the pool lacks its sentences' embeddings."""
        rows, pool = self.training, self.pool if self.task.has_one_answer else None
        found = dict(zip(pool.texts, map(Embedded, pool.vectors, pool.leading), strict=True)) if pool else {}
        for at, example in enumerate(self.data.examples):
            own = Embedded(rows.vectors[at], rows.leading[at], self.truncated[at])
            found[example.text] = rows.with_parts.get(at) or own
        return found

    def cases(self, index: ExampleIndex) -> dict[int, Case]:
        """The held-out rows in `order`, each as a head that never saw it does. It blocks."""
        examples, cases = self.data.examples, {}
        marked = (Example(text, NO_FIT) for text in self.data.other_texts.out_of_scope)
        labelled = dict([*enumerate(examples), *enumerate(marked, self.training.examples)])
        for fold in self.folds.applied():
            rows = fold.training  # A fold of fine-tuning has its own embedder, and so its own neighbors.
            own = index if rows is self.training else ExampleIndex(examples, rows.vectors[: len(examples)])
            for at in fold.held_out:
                embedded = rows.with_parts.get(at) or Embedded(
                    rows.vectors[at], rows.leading[at], self.truncated[at]
                )
                query = Query.of(Item(labelled[at].text), embedded, fold.head, self.config, self.readings[at])
                cases[at] = Case(query, labelled[at].label, own, self.near_duplicates[at])
        return {at: cases[at] for at in self.order if at in cases}


async def embed(
    task: Task,
    labels: Sequence[LabelSpec],
    data: TrainingData,
    reader: Reader,
    embedder: Embedder,
    config: Config,
    progress: Progress,
    before: Fitted | None = None,
    untaught: Draft | None = None,
) -> Draft:
    """An edit passes the classifier from `before`, which keeps its vectors and its choice of features.

    Teaching passes the `untaught` draft, for its vectors and what is left of its pool. What a language model
    has taught follows the examples and the marked texts, and is never held out.
    """
    others, people = data.other_texts, len(data.examples)
    lessons, unfitting = others.lessons(labels) if config.prior.kind == "embedding" else ([], [])
    examples = [*data.examples, *lessons]
    names = [
        (words, at) for at, spec in enumerate(labels) for words in (spec.name, spec.description) if words
    ]
    marked = (*others.out_of_scope, *unfitting) if config.prior.kind == "embedding" else ()
    names += [(NO_LABEL.strip("()"), len(labels))] * bool(marked)
    labelled = [*(example.text for example in examples), *marked]
    texts = [*labelled, *(words for words, _ in names)]
    known, with_leading = untaught.embedded_texts if untaught else {}, len(texts) <= MAX_FOR_LEADING_FEATURES
    if before and has_chosen_features(before):
        rows = zip(before.data.examples, before.data.vectors, before.data.leading_features, strict=True)
        known = {example.text: Embedded(vector, features) for example, vector, features in rows}
        with_leading = before.model.head.leading_weights.size > 0
    elif untaught:
        with_leading = untaught.training.leading.size > 0 or has_few_examples(untaught.training.counts)
    codes = [example.label for example in examples]
    first = [min(task.positions(code), default=0) for code in codes]
    size = await asyncio.to_thread(example_size, data.examples, reader)
    maker = QueryMaker(task, embedder, uniform_head(len(labels)), config, size, reader)
    readings, embedded = await _embed(
        texts, first, [at for _, at in names], maker, embedder, progress, known, with_leading
    )
    texts = [each.text for each in readings]
    vectors, leading = (np.array([each[part] for each in embedded]) for part in (0, 1))
    training = Training(
        config.prior,
        len(examples),
        vectors,
        leading,
        terms=await asyncio.to_thread(lambda: [hash_terms(normalize(text)) for text in texts]),
        labels=np.array(first + [len(labels)] * len(marked) + [at for _, at in names]),
        out_of_scope=len(marked),
        trusts_names=config.fast_lane.head_stands_alone,
        taught=frozenset(
            [*range(people, len(examples)), *range(len(labelled) - len(unfitting), len(labelled))]
        ),
        with_parts={row: each for row, each in enumerate(embedded) if each.parts},
    )
    if not task.has_one_answer:
        training = MultiLabelTraining.of(training, codes, len(labels))

    pool = await asyncio.to_thread(Pool.saved_in, before.data, reader) if before else None
    if untaught:
        pool = untaught.pool and await asyncio.to_thread(untaught.pool.only, others.unlabelled)
    elif (
        len(others.unlabelled) >= MIN_TEXTS
        and not before
        and (task.has_one_answer or config.fast_lane.needs_llm)
    ):
        pool = await Pool.embed(others.unlabelled, reader, embedder, progress)
    if has_few_examples(training.counts) or (pool and not pool.leading.size):
        training = replace(training, leading=leading[:, :0])

    # Where few examples can be held out, the marked texts would be most of what is measured.
    few = has_few_examples(task.counts(data.examples, len(labels)))
    count = len(examples) if few else len(labelled)
    own = [at for at in range(count) if at not in training.taught]
    order = random.Random(config.seed).sample(own, len(own))
    copies = Counter(normalize(labelled[at]) for at in own)  # A text with two labels has no truth.
    sample = [at for at in order if copies[normalize(labelled[at])] == 1]
    most = _EDIT_SAMPLE if before and not task.has_one_answer else max(_SAMPLE, 2 * config.fitting.traces)
    sample = [] if before and before.model.fine_tuned else sample[:most]
    groups = await near_duplicates(texts[:count], vectors[:count], sample, progress)
    near, truncated = dict(zip(sample, groups, strict=True)), [each.truncated for each in embedded]
    if lessons or unfitting:
        shown = set(others.shown)
        seen = {at for at in own if text_hash(labelled[at]) in shown}
        near = {at: group for at, group in near.items() if seen.isdisjoint(group)}
    return Draft(
        config,
        task,
        labels,
        data,
        readings,
        training,
        truncated,
        order,
        near,
        pool,
        uniform_head(len(labels)),
    )


async def fit_head(draft: Draft, progress: Progress, *, choose_features: bool = True) -> Draft:
    """Fine-tuning brings folds of its own, since its embedder knows all other examples by heart."""
    training, folds = draft.training, draft.folds
    if not draft.fine_tuned:
        splits = split(training, draft.near_duplicates)
        if choose_features:
            training, folds = await best_features(training, splits, progress)
        else:
            folds = await cross_fit(training, splits, progress)
    return replace(draft, training=training, folds=folds, head=await asyncio.to_thread(training.fit))


def has_chosen_features(fitted: Fitted) -> bool:
    """Whether it had enough examples to."""
    lessons, _ = fitted.data.other_texts.lessons(fitted.labels)
    counts = fitted.task.counts([*fitted.data.examples, *lessons], len(fitted.labels))
    return bool(fitted.model.fine_tuned) or not has_few_examples(counts)


async def _embed(
    texts: Sequence[str],
    labels: Sequence[int],
    named: Sequence[int],
    maker: QueryMaker,
    embedder: Embedder,
    progress: Progress,
    saved: Mapping[str, Embedded],
    leading: bool,
) -> tuple[list[Reading], list[Embedded]]:
    """Reads the texts as serving will. `labels` are the examples', and `named` the names' at the end.

    The texts that are read whole say which passages of the others are relevant, so no label decides that.
    """
    readings = await asyncio.to_thread(list, map(maker.whole, texts))
    names = range(len(texts) - len(named), len(texts))
    long = [at for at, each in enumerate(readings) if at not in names and maker.searches(each.text)]
    whole = sorted(set(range(len(texts))).difference(long))
    width = None if leading else 0
    saved = {
        text: each._replace(leading=each.leading[:width])
        for text, each in saved.items()
        if each.leading.size or not leading
    }
    embedded = {readings[at].text: saved[texts[at]] for at in whole if texts[at] in saved}

    async def embed_new(rows: Sequence[int]) -> None:
        new = [text for text in dict.fromkeys(readings[at].text for at in rows) if text not in embedded]
        by_sentence = not maker.task.has_one_answer
        found = await embedder.embed_all(new, progress, leading=leading, by_sentence=by_sentence)
        embedded.update(zip(new, found, strict=True))

    def rough_head() -> Head:
        head, count = maker.head, len(maker.head.counts)
        codes = np.array([*labels, *[count] * (names.start - len(labels)), *named])
        own = {at: readings[at].text for at in whole if codes[at] < count}
        vectors = np.array([embedded[text].vector for text in own.values()])
        centroids = unit(label_sums(vectors, codes[list(own)], count))
        terms, _ = vocabulary([hash_terms(normalize(text)) for text in own.values()], MAX_TERMS)
        return replace(head, centroids=centroids, terms=terms if maker.config.prior.words else head.terms)

    await embed_new(whole)
    if long:
        cut = replace(maker, head=await asyncio.to_thread(rough_head)).cut
        found = await in_chunks(
            "Embedding", long, lambda some: asyncio.gather(*(cut(readings[at]) for at in some)), progress, 8
        )
        for at, reading in zip(long, found, strict=True):
            readings[at] = reading
        await embed_new(long)
    return readings, [embedded[each.text] for each in readings]
