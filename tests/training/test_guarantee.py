"""The error guarantee through whole workflows, on populations whose true error rate can be counted."""

import asyncio
from collections import Counter
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binom

from tests.sample_data import LABELS, TEXTS
from ucpof import NO_LABEL, Classifier, Config, InputError
from ucpof.data.texts import LabelledRow
from ucpof.model.embedder import NO_VECTOR, Embedded, Embedder
from ucpof.tables import Labelled
from ucpof.tables.labels.random_slice import Draw, RandomRow
from ucpof.training import trainer
from ucpof.training.head import CrossFit

pytestmark = pytest.mark.filterwarnings("ignore:.*no longer holds")

SIZE, MAX_ERROR = 1500, 0.1
NAMES = np.array([*dict.fromkeys(LABELS), NO_LABEL])
AUTO_REPLY = 0

_generator = np.random.default_rng(0)
TOPICS = _generator.integers(3, size=SIZE)
VECTORS = np.eye(8)[TOPICS] + 0.4 * _generator.normal(size=(SIZE, 8))
VECTORS[AUTO_REPLY] = np.eye(8)[0]
VECTORS = (VECTORS / np.linalg.norm(VECTORS, axis=1, keepdims=True)).astype(np.float32)
# Some texts look like another label or fit none, and no confidence tells them. A few texts are very common.
TRUTH = np.choose(_generator.choice(3, SIZE, p=[0.975, 0.015, 0.01]), [TOPICS, (TOPICS + 1) % 3, 3])
TRUTH[AUTO_REPLY] = 3
SHARES = 1 / (np.arange(SIZE) + 20)
SHARES /= SHARES.sum()


class KnownVectors(Embedder):
    def __init__(self):
        super().__init__(SimpleNamespace(device="cpu"), None, "")
        self.texts = 1

    async def embed(self, texts, by_sentence=False):
        numbers = [text.split()[0] for text in texts]
        others = np.eye(8, dtype=np.float32)[3:]
        return [Embedded(VECTORS[int(n)] if n.isdigit() else others[len(n) % 5], NO_VECTOR) for n in numbers]


@dataclass
class World:
    texts: np.ndarray
    config: Config

    def rows(self, positions):
        positions = np.array(positions, int)
        return self.texts[positions].tolist(), NAMES[TRUTH[positions]].tolist()

    def positions(self, texts):
        return [int(text.split()[0]) for text in texts]

    async def fit(self, examples, validation=None, **options):
        rows = None if validation is None else self.rows(validation)
        return await Classifier.fit(*self.rows(examples), validation=rows, config=self.config, **options)

    async def start(self, seed, count=500, examples=24):
        generator = np.random.default_rng(seed)
        validation = generator.choice(SIZE, count, p=SHARES)
        own = generator.choice(np.arange(1000, SIZE), examples, replace=False)
        validation = validation[~np.isin(validation, own)]
        return await self.fit(own, validation), validation

    async def answers(self, classifier):
        """For every text, as served: whether it is wrong, accepted, and how confident."""
        found = await classifier.classify_many(self.texts.tolist())
        labels, abstained, confidence = zip(
            *((p.label, p.abstained, p.confidence) for p in found), strict=True
        )
        return np.array(labels) != NAMES[TRUTH], ~np.array(abstained), np.array(confidence)

    async def true_error(self, classifier, shares=SHARES):
        wrong, accepted, _ = await self.answers(classifier)
        return np.average(wrong[accepted], weights=shares[accepted])

    def sheet(self, traffic, size, doubtful=(), blank=()):
        """Filled in, but for the `blank` texts. The same traffic gives the same sheet."""
        draw = Draw(size, 1, 0)
        for at in traffic:
            draw.offer(at, self.texts[at])

        def row(at, location):
            return LabelledRow(str(self.texts[at]), str(NAMES[TRUTH[at]]), location)

        drawn = [
            RandomRow(c, None if at in blank else row(at, c), NAMES[0], False, c) for at, c in draw.rows()
        ]
        rows = [*(row(at, "") for at in doubtful), *(each.labelled for each in drawn if each.labelled)]
        return Labelled(rows, ("text",), "correct_label", drawn, picked=True)


@pytest.fixture
def world(monkeypatch):
    """Each text is unlike every other in its letters, and so no near-duplicate."""
    monkeypatch.setattr(Embedder, "open", lambda *_, **__: asyncio.sleep(0, KnownVectors()))
    texts = [f"{at} {at * 2654435761 % 2**32:x}" for at in range(SIZE)]
    off = ("embedder.finetune", "prior.words", "text.own_words", "text.spelling", "text.check_language")
    return World(np.array(texts), Config.load("fast", dict.fromkeys(off, False)))


@pytest.fixture
def fine_tuned_world(tiny_config, monkeypatch):
    """Words of each text's topic among those of any, for a tiny real embedder that keeps its tuning."""
    monkeypatch.setattr(trainer, "PAIR_LEARNING_RATE", 0.01)
    monkeypatch.setattr(CrossFit, "is_no_worse", lambda *_: True)
    generator = np.random.default_rng(0)
    words = [set(" ".join(TEXTS[at : at + 10]).split()) for at in (0, 10, 20)]
    own = [sorted(words[at] - words[at - 1] - words[at - 2])[:6] for at in range(3)]
    anyone = sorted(set.union(*words))
    texts = [
        " ".join([str(at), *generator.choice(own[topic], 3), *generator.choice(anyone, 3)])
        for at, topic in enumerate(TOPICS)
    ]
    return World(
        np.array(texts), tiny_config.updated({"embedder.finetune": True, "fast_lane.max_loss": "all"})
    )


async def bound(classifier, traces=None, max_error=MAX_ERROR):
    await (tuned := copy(classifier)).tune(max_error=max_error, traces=traces)
    return tuned


STEPS = [
    "review",
    "mistakes",
    "refit",
    "same file",
    "new file",
    "merged fit",
    "split",
    "skipped",
    "auto-reply",
]


async def after_step(world, step, classifier, validation, generator):
    """The classifier and the validation rows after one thing that users do, fair or not."""
    traffic = generator.choice(SIZE, 500, p=SHARES)
    wrong, _, confidence = await world.answers(classifier)
    own, mistakes = world.positions(text for text, _ in classifier.examples), validation[wrong[validation]]
    if step == "merged fit":
        return await world.fit([*own, *mistakes], validation), validation
    if step == "split":
        return await world.fit(np.append(traffic, traffic[:100]), hold_out=0.7), validation
    if step == "skipped":
        await classifier.refit(validation=world.sheet(traffic, 500, blank=set(np.flatnonzero(wrong))))
    added = {"review": traffic[np.argsort(confidence[traffic])[:10]], "mistakes": mistakes, "auto-reply": [0]}
    if step in added:
        await classifier.add(*world.rows(added[step]))
    if step == "refit" or step in added:
        await classifier.refit()
    return classifier, traffic if step == "new file" else validation


@pytest.mark.parametrize(
    ("name", "seeds", "examples", "max_error"), [("world", 6, 60, 0.15), ("fine_tuned_world", 3, 30, 0.15)]
)
async def test_granted_bounds_hold_through_random_workflows(request, name, seeds, examples, max_error):
    world, broken, steps = request.getfixturevalue(name), [], np.random.default_rng(0).permutation(STEPS * 3)
    for seed in range(seeds):
        generator, (classifier, validation) = (
            np.random.default_rng(seed),
            await world.start(seed, 500, examples),
        )
        assert classifier.info.finetuned == world.config.embedder.finetune
        for step in steps[3 * seed : 3 * seed + 3]:
            classifier, validation = await after_step(world, step, classifier, validation, generator)
            with suppress(InputError):
                traces = await classifier.trace(*world.rows(validation)) if "file" in step else None
                broken.append(await world.true_error(await bound(classifier, traces, max_error)) > max_error)
    assert len(broken) >= seeds
    assert sum(broken) <= binom.ppf(0.95, len(broken), 0.1)


async def test_slices_of_weekly_sheets_build_up_to_bounds_that_hold(world):
    broken = []
    for seed in range(4):
        generator, (classifier, _) = np.random.default_rng(seed), await world.start(seed, 0)
        for week in range(1, 5):
            traffic, (wrong, _, confidence) = (
                generator.choice(SIZE, 1000, p=SHARES),
                await world.answers(classifier),
            )
            for _ in range(generator.integers(1, 3)):
                await classifier.hold_out(
                    world.sheet(traffic, 150, traffic[np.argsort(confidence[traffic])[:10]])
                )
            if generator.random() < 0.5:  # Somebody tries to teach it the held-out rows that it gets wrong.
                held = np.array(
                    world.positions(each.text for each in classifier.fitted.data.other_texts.sampled)
                )
                await classifier.add(*world.rows(held[wrong[held]]))
            assert classifier.info.sampled == 150 * week
            if week % 2 == 0:
                await classifier.refit()
        with suppress(InputError):
            broken.append(await world.true_error(await bound(classifier, max_error=0.2)) > 0.2)
    assert len(broken) >= 3
    assert sum(broken) <= binom.ppf(0.95, len(broken), 0.1)


async def test_refits_count_each_validation_row_and_each_held_out_row_once(world):
    classifier, validation = await world.start(1, 200)
    example, expected = world.positions([classifier.examples[0][0]])[0], Counter(validation.tolist())
    for traffic in ([example, *range(30)], [*range(20, 50), 0, 0, example]):
        await classifier.hold_out(world.sheet(traffic, 100))
        expected += Counter(traffic)
        for _ in range(2):
            await classifier.refit()
            trace_set = classifier.fitted.trace_set
            assert Counter(world.positions(each.text for each in trace_set.traces)) == expected - Counter(
                [example]
            )
            assert trace_set.left_out == 1


async def test_every_row_of_a_common_text_that_was_learnt_counts_with_its_real_answer(world):
    """Among many look-alikes of another label, learning the auto-reply once does not change its answer."""
    shares = 0.8 * SHARES + 0.2 * (np.arange(SIZE) == AUTO_REPLY)
    validation = np.random.default_rng(0).choice(1000, 600, p=shares[:1000] / shares[:1000].sum())
    texts, labels = world.rows(range(1000, 1200))
    classifier = await Classifier.fit(
        [*texts, world.texts[AUTO_REPLY]],
        [*labels, NAMES[0]],
        validation=world.rows(validation),
        config=world.config,
    )
    traced = world.positions(trace.text for trace in classifier.fitted.trace_set.traces)
    assert traced.count(AUTO_REPLY) == (validation == AUTO_REPLY).sum() - 1 > 100
    with pytest.raises(InputError, match="more rows will not help"):
        await bound(classifier)


async def test_examples_guarantee_nothing_and_the_refusal_names_the_way_that_works(world):
    rows = np.random.default_rng(0).choice(SIZE, 1500, p=SHARES)
    with pytest.raises(InputError, match="--hold-out 20%"):
        await bound(await world.fit(rows))
    with pytest.raises(InputError, match="--hold-out 20%"):
        await Classifier.fit(*world.rows(rows), config=world.config.updated({"abstention.max_error": 0.1}))

    classifier = await world.fit(rows, hold_out=0.4)
    assert (classifier.info.sampled, classifier.info.traces) == (600, 600)
    assert await world.true_error(await bound(classifier, max_error=0.15)) <= 0.15
    before = classifier.examples
    await classifier.add(*world.rows(rows))
    await classifier.refit()
    assert (classifier.examples, (await bound(classifier, max_error=0.15)).info.traces) == (before, 600)


async def test_a_file_of_copies_proves_nothing_when_it_is_split(world):
    with pytest.raises(InputError, match="new to the classifier"):
        await bound(await world.fit([*range(200)] * 3, hold_out=0.3))


@pytest.mark.parametrize("share", [0, 1, 20, -0.1, "20%", 0.001])
async def test_a_share_to_hold_out_must_leave_rows_on_both_sides(world, share):
    with pytest.raises(InputError, match="hold out"):
        await world.fit(range(50), hold_out=share)


async def test_a_sheet_is_a_sample_only_by_its_whole_random_slice(world):
    classifier, _ = await world.start(1, 0)
    for sheet in (world.sheet(range(600), 600, blank={5}), world.sheet([], 1, range(600))):
        await classifier.refit(validation=sheet)
        for _ in range(2):
            with pytest.raises(InputError, match="no fair sample"):
                await bound(classifier, max_error=0.3)
            await classifier.refit()
    await classifier.refit(validation=world.sheet(range(600), 600, range(600, 700)))
    assert (await bound(classifier, max_error=0.3)).info.traces == 600


async def test_held_out_rows_that_lost_their_mistakes_support_no_bound_until_there_are_new_ones(world):
    classifier, _ = await world.start(1, 0)
    await classifier.hold_out(world.sheet(range(600), 600))
    await classifier.refit()
    assert (await bound(classifier, max_error=0.2)).error_guarantee == 0.2
    await classifier.remove(world.texts[:600][(await world.answers(classifier))[0][:600]].tolist())
    await classifier.refit()
    with pytest.raises(InputError, match="no fair sample"):
        await bound(classifier, max_error=0.2)
    await classifier.hold_out(world.sheet(range(600, 900), 300))
    await classifier.refit()
    assert (await bound(classifier, max_error=0.2)).info.traces == 300


async def test_a_validation_set_whose_mistakes_were_learnt_supports_no_better_bound_by_any_way(world):
    classifier, _ = await world.start(1, 0)
    validation = np.arange(800)
    await classifier.refit(validation=world.rows(validation))
    wrong, others = (await world.answers(classifier))[0][validation], np.arange(800, 1000)
    await classifier.tune(traces=await classifier.trace(*world.rows(others)))
    texts, labels = world.rows(validation[wrong])
    await classifier.add([f"{text.upper()}." for text in texts], labels)
    merged = await world.fit([*range(1000, 1024), *validation[wrong]], validation)
    for each, traces in ((merged, None), (classifier, await classifier.trace(*world.rows(validation)))):
        with pytest.raises(InputError, match=rf"learnt from \({wrong.sum()}\) count as errors"):
            await bound(each, traces, 0.05)

    rest = world.rows([*validation[~wrong], *range(1100, 1500)])
    with pytest.raises(InputError, match="no fair sample"):
        await bound(classifier, await classifier.trace(*rest))
    await classifier.refit(validation=rest)
    with pytest.raises(InputError, match="no fair sample"):
        await bound(classifier)
    assert (await bound(classifier, await classifier.trace(*world.rows(others)), 0.4)).error_guarantee == 0.4


async def test_two_samples_of_traffic_with_few_different_texts_are_not_taken_for_one(world):
    generator = np.random.default_rng(0)
    classifier = await world.fit(range(1000, 1024), generator.choice(300, 900))
    await classifier.refit(validation=world.rows(generator.choice(300, 900)))
    assert (await bound(classifier, max_error=0.25)).error_guarantee == 0.25


async def test_the_bound_is_about_rows_and_copies_prove_nothing(world):
    classifier, _ = await world.start(1, 0)
    wrong, _, confidence = await world.answers(classifier)
    right, worst = np.flatnonzero(~wrong[:1000]), np.argmax(confidence[:1000] * wrong[:1000])
    traces = await classifier.trace(*world.rows([*right[:300], worst]))
    assert (await bound(classifier, traces)).error_guarantee == MAX_ERROR
    for repeats in ([*right[:300], *[worst] * 120], [*right[:10]] * 50):
        with pytest.raises(InputError, match="guarantee"):
            await bound(classifier, await classifier.trace(*world.rows(repeats)))


async def test_python_callers_see_whether_a_bound_is_in_force(world):
    classifier, _ = await world.start(1, 800)
    granted, edited = await bound(classifier, max_error=0.15), await bound(classifier, max_error=0.15)
    await edited.add(*world.rows([1499]))
    assert [each.error_guarantee for each in (classifier, granted, edited)] == [None, 0.15, None]
    claims = ["at most 15% of accepted answers" in each.summary for each in (classifier, granted, edited)]
    assert claims == [False, True, False]
    assert "no longer holds" in edited.summary
