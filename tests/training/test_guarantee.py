"""The error guarantee through whole workflows, on a population whose true error rate can be counted."""

import asyncio
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binom

from ucpof import Classifier, Config, InputError, Traces
from ucpof.data.texts import Item, LabelledRow
from ucpof.labelling.applying import apply_edit
from ucpof.labelling.editing import plan_adding, plan_removing
from ucpof.labelling.refit import refit
from ucpof.labelling.sampled import plan_sheet
from ucpof.model.embedder import NO_VECTOR, Embedded, Embedder
from ucpof.model.model import _PROBE
from ucpof.model.queries import Query
from ucpof.scoring.decision import OneLabel
from ucpof.system.concurrency import Lazy
from ucpof.system.progress import quiet
from ucpof.tables.labels.random_slice import Draw, RandomRow
from ucpof.training.dataset import Dataset
from ucpof.training.fit import fit
from ucpof.training.tuning import tuned
from ucpof.training.validation import record

TEXTS, NAMES, MAX_ERROR = 1500, ("a", "b", "c"), 0.1
CONFIG = Config.load("fast", {"embedder.finetune": False, "prior.words": False})

_generator = np.random.default_rng(0)
_topics = _generator.integers(3, size=TEXTS)
VECTORS = np.eye(8)[_topics] + 0.4 * _generator.normal(size=(TEXTS, 8))
VECTORS = (VECTORS / np.linalg.norm(VECTORS, axis=1, keepdims=True)).astype(np.float32)
# Some texts look like another label, and no confidence tells them. A few texts are very common.
TRUTH = np.where(_generator.random(TEXTS) < 0.025, (_topics + 1) % 3, _topics)
SHARES = 1 / (np.arange(TEXTS) + 20)
SHARES /= SHARES.sum()


def name(at):
    """Unlike in its letters from every other, and so no near-duplicate."""
    return f"{at} {at * 2654435761 % 2**32:x}"


def rows(positions):
    return [LabelledRow(name(at), NAMES[TRUTH[at]], "") for at in positions]


class KnownVectors(Embedder):
    def __init__(self):
        super().__init__(SimpleNamespace(device="cpu"), None, "")
        self.texts = 1

    async def embed(self, texts, by_sentence=False):
        centres = dict(zip((*NAMES, _PROBE), np.eye(8, dtype=np.float32), strict=False))
        return [
            Embedded(centres[t] if t in centres else VECTORS[int(t.split()[0])], NO_VECTOR) for t in texts
        ]


@pytest.fixture(autouse=True)
def known_vectors(monkeypatch):
    monkeypatch.setattr(Embedder, "open", lambda *_, **__: asyncio.sleep(0, KnownVectors()))


def answers(fitted):
    """For every text of the population: whether it is answered wrongly, accepted, and how confidently."""
    queries = [Query.of(Item("x"), Embedded(vector), fitted.model.head, CONFIG) for vector in VECTORS]
    decision = OneLabel.decide(
        np.array([query.prior for query in queries]), fitted.model.calibration.temperature
    )
    wrong = np.array(fitted.model.scorer.labels)[decision.answers] != np.array(NAMES)[TRUTH]
    rule, similarity = (
        fitted.model.calibration.abstention,
        np.array([query.centroid_similarity for query in queries]),
    )
    return wrong, ~rule.abstains(decision.confidence, similarity) if rule else None, decision.confidence


async def fitted_on(dataset, config):
    return (await fit(dataset, config))[0]


async def refitted_on(fitted, validation):
    return (await refit(fitted, {}, validation, quiet))[0]


async def applied(fitted, edit):
    return (await apply_edit(fitted, edit, Lazy(fitted.open), quiet))[0]


def bound(fitted, traces=None, max_error=MAX_ERROR):
    return tuned(fitted, {"abstention": {"max_error": max_error}}, traces)


async def add(fitted, positions):
    return await applied(fitted, plan_adding(fitted, rows(positions)))


async def trace(fitted, positions):
    return Traces(await record(rows(positions), fitted, await fitted.open(), quiet), fitted.rules)


async def add_sheet(fitted, traffic, size, doubtful=()):
    """With --hold-out. The same traffic gives the same sheet."""
    draw = Draw(size, 1, 0)
    for at in traffic:
        draw.offer(at, name(at))
    drawn = [
        RandomRow(code, rows([at])[0]._replace(location=code), "a", False, code) for at, code in draw.rows()
    ]
    edit = plan_sheet(fitted, [*rows(doubtful), *(row.labelled for row in drawn)], drawn, hold_out=True)
    return await applied(fitted, edit)


async def start(seed, count=500):
    generator = np.random.default_rng(seed)
    validation = generator.choice(TEXTS, count, p=SHARES)
    examples = generator.choice(np.arange(1000, TEXTS), 24, replace=False)
    validation = validation[~np.isin(validation, examples)]
    return await fitted_on(Dataset(rows(examples), rows(validation)), CONFIG), validation


async def test_granted_bounds_hold_at_their_confidence_through_random_workflows():
    broken = []
    for seed in range(12):
        generator, (fitted, validation) = np.random.default_rng(seed), await start(seed)
        for step in generator.choice(
            ["review", "mistakes", "refit", "same file", "new file", "merged fit"], 4
        ):
            traffic, (wrong, _, confidence) = generator.choice(TEXTS, 500, p=SHARES), answers(fitted)
            if step == "review":
                fitted = await add(fitted, traffic[np.argsort(confidence[traffic])[:10]])
            elif step == "mistakes":
                fitted = await add(fitted, validation[wrong[validation]])
            elif step == "merged fit":
                own = [int(example.text.split()[0]) for example in fitted.data.examples]
                fitted = await fitted_on(
                    Dataset(rows([*own, *validation[wrong[validation]]]), rows(validation)), CONFIG
                )
            validation = traffic if step == "new file" else validation
            if step in ("refit", "mistakes"):
                fitted = await refitted_on(fitted, None)
            try:
                granted = bound(fitted, await trace(fitted, validation) if "file" in step else None)
            except InputError:
                continue
            wrong, accepted, _ = answers(granted)
            broken.append(np.average(wrong[accepted], weights=SHARES[accepted]) > MAX_ERROR)
            fitted = granted.with_model(config=CONFIG)
    assert len(broken) >= 12
    assert sum(broken) <= binom.ppf(0.95, len(broken), 0.1)


async def test_slices_of_weekly_sheets_build_up_to_bounds_that_hold():
    broken = []
    for seed in range(6):
        generator, (fitted, _) = np.random.default_rng(seed), await start(seed, 0)
        for week in range(1, 5):
            traffic, (wrong, _, confidence) = generator.choice(TEXTS, 1000, p=SHARES), answers(fitted)
            doubtful = traffic[np.argsort(confidence[traffic])[:10]]
            for _ in range(generator.integers(1, 3)):
                fitted = await add_sheet(fitted, traffic, 150, doubtful)
            if generator.random() < 0.5:  # Somebody tries to teach it the held-out rows that it gets wrong.
                held = np.array([int(each.text.split()[0]) for each in fitted.data.other_texts.sampled])
                fitted = await add(fitted, held[wrong[held]])
            assert len(fitted.data.other_texts.sampled) == 150 * week
            if week % 2 == 0:
                fitted = await refitted_on(fitted, None)
        try:
            wrong, accepted, _ = answers(bound(fitted, max_error=0.15))
        except InputError:
            continue
        broken.append(np.average(wrong[accepted], weights=SHARES[accepted]) > 0.15)
    assert len(broken) >= 4
    assert sum(broken) <= binom.ppf(0.95, len(broken), 0.1)


async def test_refits_count_each_validation_row_and_each_held_out_row_once():
    fitted, validation = await start(1, 200)
    example, expected = int(fitted.data.examples[0].text.split()[0]), [*validation]
    for traffic in ([example, *range(30)], [*range(20, 50), 0, 0]):
        fitted, expected = await add_sheet(fitted, traffic, 100), expected + traffic
        for _ in range(2):
            fitted = await refitted_on(fitted, None)
            traced = Counter(trace.text for trace in fitted.trace_set.traces)
            given = Counter(name(at) for at in expected if at != example)
            assert set(traced) == set(given)
            assert traced <= given
            assert traced.total() >= given.total() - 2  # A text that is in both may lose a copy.
            assert fitted.trace_set.left_out == 1


async def test_held_out_rows_that_lost_their_mistakes_support_no_bound():
    fitted, _ = await start(1, 0)
    fitted = await add_sheet(fitted, range(600), 600)
    assert bound(await refitted_on(fitted, None), max_error=0.2).error_guarantee == 0.2
    edit = plan_removing(fitted, [name(at) for at in np.flatnonzero(answers(fitted)[0][:600])])
    fitted = await applied(fitted, edit)
    with pytest.raises(InputError, match="no fair sample"):
        bound(await refitted_on(fitted, None), max_error=0.2)


async def test_a_validation_set_that_lost_its_mistakes_supports_no_bound_by_any_way():
    fitted, validation = await start(1, 800)
    wrong = answers(fitted)[0][validation]
    edited = await add(bound(fitted), validation[wrong])
    assert "needs new validation rows" in Classifier(edited).summary
    edited = edited.with_model(config=CONFIG)
    refitted = await refitted_on(edited, None)
    for classifier, traces in (
        (refitted, None),
        (await refitted_on(refitted, rows(validation[~wrong])), None),
        (edited, await trace(edited, validation)),
    ):
        with pytest.raises(InputError, match="no fair sample"):
            bound(classifier, traces)

    new = np.setdiff1d(np.arange(TEXTS), validation)
    assert bound(refitted, await trace(refitted, new), 0.2).error_guarantee == 0.2


async def test_rows_that_a_new_fit_has_as_examples_too_count_as_errors():
    fitted, validation = await start(1, 800)
    own = [int(example.text.split()[0]) for example in fitted.data.examples]
    merged = await fitted_on(
        Dataset(rows([*own, *validation[answers(fitted)[0][validation]]]), rows(validation)), CONFIG
    )
    with pytest.raises(InputError, match=r"left out \(\d+\) count as errors"):
        bound(merged, max_error=0.03)


async def test_the_bound_is_about_rows_and_copies_prove_nothing():
    fitted, _ = await start(1)
    wrong, _, confidence = answers(fitted)
    right, worst = np.flatnonzero(~wrong[:1000]), np.argmax(confidence[:1000] * wrong[:1000])
    assert bound(fitted, await trace(fitted, [*right[:300], worst])).error_guarantee == MAX_ERROR
    for repeats in ([*right[:300], *[worst] * 120], [*right[:10]] * 50):
        with pytest.raises(InputError, match="guarantee"):
            bound(fitted, await trace(fitted, repeats))


async def test_rows_that_fitted_the_weights_stay_known_when_other_traces_replace_them():
    fitted, validation = await start(1)
    other = await trace(fitted, np.setdiff1d(np.arange(1000), validation))
    assert other._trace_set.source == "recorded"
    assert (await trace(tuned(fitted, {}, other), validation))._trace_set.source == "validation"


async def test_python_callers_see_whether_a_bound_is_in_force():
    fitted, _ = await start(1, 800)
    granted = bound(fitted)
    states = [Classifier(each) for each in (fitted, granted, await add(granted, [1499]))]
    assert [each.error_guarantee for each in states] == [None, MAX_ERROR, None]
    assert ["at most 10% of accepted answers" in each.summary for each in states[:2]] == [False, True]
    assert "no longer holds" in states[2].summary
    assert "at most 10% of accepted answers" not in states[2].summary


async def test_a_set_is_remembered_after_other_traces_replace_it_and_its_rows_are_known_in_other_case():
    fitted, validation = await start(1, 800)
    wrong, others = answers(fitted)[0][validation], np.setdiff1d(np.arange(1000), validation)
    replaced = tuned(fitted, {}, await trace(fitted, others))
    retyped = [row._replace(text=f"{row.text.upper()}.") for row in rows(validation[wrong])]
    edited = await applied(replaced, plan_adding(replaced, retyped))
    with pytest.raises(InputError, match="no fair sample"):
        bound(await refitted_on(edited, rows(validation[~wrong])))


async def test_a_few_rows_that_fitted_the_weights_leave_the_others_fresh():
    fitted, validation = await start(1, 30)
    assert (await trace(fitted, [*validation, *range(500, 900)]))._trace_set.source == "recorded"
