"""Teaches the student: a ridge regression on the fitted head's probabilities for the unlabelled texts.

Leaving out one text at a time says how often the student then differs from the head, and at what cost.
"""

import asyncio
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.linalg.lapack import spotri
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_array

from ucpof.data.measurements import StudentResult
from ucpof.data.texts import Item, normalize
from ucpof.model.embedder import Embedder
from ucpof.model.head import Head, hash_terms, vocabulary
from ucpof.model.passages import example_size
from ucpof.model.queries import QueryMaker
from ucpof.model.student import Curve, Features, Student, as_results, buckets
from ucpof.reading.reader import Reader
from ucpof.scoring.arrays import Floats, Ints, Vectors, softmax
from ucpof.scoring.calibration import least_usual
from ucpof.scoring.decision import pick, with_no_label
from ucpof.system.progress import Progress, in_chunks
from ucpof.training.draft import Draft
from ucpof.training.head import MIN_CASES, Fold
from ucpof.training.pool import Pool
from ucpof.training.student_share import MIN_TEXTS

# These bound the time and the weights' size: every two rows are compared.
_MAX_LABELLED, _MAX_FEATURES, _MAX_WEIGHTS = 2500, 40_000, 4_000_000
# The targets are the probabilities to this power, which also teaches the runners-up.
_POWER, _PENALTY, _STEP = 0.3, 1.5, 256
# By the head's probabilities the student is the one that errs. On spare rows it lost about half that.
_REAL_LOSS = 0.5


@dataclass(frozen=True)
class Taught:
    """The student, and for each held-out row what a student says that has not learnt from it in any way."""

    student: Student
    held_out: dict[int, StudentResult]
    seconds: float  # For a text.


async def teach_student(
    draft: Draft, pool: Pool | None, reader: Reader, embedder: Embedder, progress: Progress
) -> Taught | None:
    """None where the settings or the texts allow none.

    An uncalibrated head could not say what a student costs, so there one must be asked for.
    """
    config, share = draft.config, draft.config.student.share
    if not (share and pool and len(pool.texts) >= MIN_TEXTS and draft.task.has_one_answer):
        return None
    if config.fast_lane.needs_llm or (share == "auto" and len(draft.folds.truth) < MIN_CASES):
        return None
    progress("Teaching the student", 0, 1)
    size = await asyncio.to_thread(example_size, draft.data.examples, reader)
    maker = QueryMaker(draft.task, embedder, draft.head, config, size, reader)
    lesson = await asyncio.to_thread(_Lesson.of, draft, pool, maker)
    student, temperature = await asyncio.to_thread(lesson.student)
    folds = draft.folds.applied()

    async def measure(some: Sequence[tuple[Fold, Pool]]) -> list[dict[int, StudentResult]]:
        return [await asyncio.to_thread(lesson.held_out, *pair, temperature) for pair in some]

    pairs = list(zip(folds, draft.fold_pools or [pool] * len(folds), strict=True))
    found = await in_chunks("Teaching the student", pairs, measure, progress, 1)
    seconds = await asyncio.to_thread(_seconds, replace(maker, student=student), pool.texts[:MIN_TEXTS])
    return Taught(student, {row: each for some in found for row, each in some.items()}, seconds)


def _seconds(maker: QueryMaker, texts: Sequence[str]) -> float:
    began = time.perf_counter()
    maker.by_student(list(map(Item, texts)))
    return (time.perf_counter() - began) / len(texts)


@dataclass(frozen=True, eq=False)
class _Lesson:
    """`rows` has the features of the pool's texts, and then of all labelled ones. It blocks.

    `gram` is that of the rows that are `learnt`, with 1 added for the bias.
    """

    draft: Draft
    pool: Pool
    texts: Sequence[str]
    hard: Sequence[bool]
    features: Features
    rows: csr_array
    learnt: Ints
    gram: Vectors

    @classmethod
    def of(cls, draft: Draft, pool: Pool, maker: QueryMaker) -> Self:
        count, labelled = len(pool.read), range(draft.training.labelled)
        sample = sorted(random.Random(draft.config.seed).sample(labelled, min(len(labelled), _MAX_LABELLED)))
        learnt = np.append(np.arange(count), count + np.array(sample, np.int64))
        texts = [*pool.read, *draft.texts[: len(labelled)]]
        needed = {*learnt.tolist(), *(count + row for fold in draft.folds.folds for row in fold.held_out)}
        features = _features([texts[at] for at in learnt], _MAX_WEIGHTS // len(draft.head.bias))
        rows = features([text if at in needed else "" for at, text in enumerate(texts)])
        hard = [*map(maker.searches, pool.read), *(bool(each.passages) for each in draft.readings)]
        some = rows[learnt]
        gram = np.ones((len(learnt), len(learnt)), np.float32)
        for at in range(0, len(learnt), _STEP):
            gram[:, at : at + _STEP] += some @ some[at : at + _STEP].T.toarray()
        return cls(draft, pool, texts, hard, features, rows, learnt, gram)

    def student(self) -> tuple[Student, float]:
        """With the temperature that its weights have been divided by."""
        head, count = self.draft.final_head, len(self.pool.texts)
        teacher = _probabilities(head, self.pool)
        targets = np.vstack([teacher**_POWER, self._truth(self.learnt[count:])]).astype(np.float32)
        factor = self._factor(np.arange(len(self.gram)))
        duals = cho_solve(factor, targets)
        diagonal = spotri(factor[0], overwrite_c=True)[0].diagonal()  # Of the inverse.
        left_out = (targets - duals / diagonal[:, None])[:count].astype(np.float64)
        temperature = _temperature(left_out, teacher)
        results = self._results(left_out / temperature, range(count))
        # The embedder would notice a text that is unlike all examples, and the student cannot.
        far = (self.pool.vectors @ head.centroids.T).max(axis=1) < least_usual(*head.similarity_quantiles)
        losses = np.where(far, 1, teacher.max(axis=1)) - pick(teacher, left_out.argmax(axis=1))
        duals /= np.float32(temperature)
        weights = np.ascontiguousarray(self.rows[self.learnt].T @ duals)
        curve = _curve(np.array([each.sureness for each in results]), _REAL_LOSS * losses)
        return Student(self.features, weights, duals.sum(axis=0), len(head.counts), curve), temperature

    def held_out(self, fold: Fold, pool: Pool, temperature: float) -> dict[int, StudentResult]:
        """`pool` is some of the texts, as the fold's own embedder sees them."""
        count, place = len(self.pool.texts), {text: at for at, text in enumerate(self.pool.texts)}
        kept = count + np.flatnonzero(fold.kept[self.learnt[count:] - count])
        some = np.append([place[text] for text in pool.texts], kept)
        targets = np.vstack([_probabilities(fold.head, pool) ** _POWER, self._truth(self.learnt[kept])])
        duals = cho_solve(self._factor(some), targets.astype(np.float32))
        asked = count + np.array(fold.held_out)
        scores = ((self.rows[asked] @ self.rows[self.learnt[some]].T).toarray() + 1) @ duals / temperature
        return dict(zip(fold.held_out, self._results(scores, asked.tolist()), strict=True))

    def _factor(self, rows: Ints) -> tuple[Vectors, bool]:
        """Cholesky's, with the penalty. Transposed, the matrix is in the order that LAPACK works on."""
        gram = self.gram[np.ix_(rows, rows)]
        gram[np.diag_indices_from(gram)] += _PENALTY
        return cho_factor(gram.T, overwrite_a=True)[0], False

    def _truth(self, rows: Ints) -> Floats:
        return np.eye(len(self.draft.head.bias))[self.draft.training.labels[rows - len(self.pool.texts)]]

    def _results(self, scores: Floats, rows: Sequence[int]) -> list[StudentResult]:
        texts, hard = [self.texts[at] for at in rows], [self.hard[at] for at in rows]
        return as_results(scores, len(self.draft.labels), texts, hard)


def _features(texts: Sequence[str], most: int) -> Features:
    """An unknown bucket has the idf of one that a single text has."""
    rows, own = buckets(texts)
    known, idf = vocabulary(np.split(own, rows.searchsorted(range(1, len(texts)))), min(most, _MAX_FEATURES))
    return Features(known, np.append(idf, 1 + np.log((1 + len(texts)) / 2)).astype(np.float32))


def _probabilities(head: Head, pool: Pool) -> Floats:
    terms = (hash_terms(normalize(text)) for text in pool.read)
    prior = np.array(list(map(head.probabilities, pool.vectors, pool.leading, terms)))
    return with_no_label(prior) if head.answers_no_label else prior


def _temperature(scores: Floats, teacher: Floats) -> float:
    """The T at which the student's confidence best foretells the teacher's probability of its answer."""
    right = pick(teacher, scores.argmax(axis=1))

    def loss(log_temperature: float) -> float:
        return float(np.square(softmax(scores / np.exp(log_temperature)).max(axis=1) - right).mean())

    return float(np.exp(minimize_scalar(loss, bounds=(-5, 1), method="bounded").x))


def _curve(sureness: Floats, losses: Floats) -> Curve:
    """Short of all texts, it never takes one that is too long for it."""
    thresholds = np.maximum(np.quantile(sureness, np.linspace(1, 0, 101)), 1e-9)
    thresholds[-1] = 0
    costs = (sureness >= thresholds[:, None]) @ losses / len(losses)
    return Curve(tuple(thresholds.tolist()), tuple(costs.tolist()))
