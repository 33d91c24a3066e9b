"""Cancellation, deadlines, overload and streams. A door in front of the model decides when calls go on."""

import asyncio
import gc
import itertools
import threading
import weakref
from contextlib import aclosing, suppress
from dataclasses import replace

import numpy as np
import pytest

from tests.sample_data import NEW_LABELS, NEW_TEXTS
from tests.scripted_model import asked
from ucpof import BackendError, Classifier, DeadlineError, InputError, OverloadedError
from ucpof.llm.audits.b_score import Verifier
from ucpof.llm.audits.calidist import CaliDist
from ucpof.llm.backends import open_backend
from ucpof.system.concurrency import in_order
from ucpof.system.scheduling import Batcher, FairSemaphore
from ucpof.training.fitted import Audits
from ucpof.training.saving import read_folder


class Door:
    def __init__(self, backend):
        self.open, self.inside, self._arrived = asyncio.Event(), 0, asyncio.Condition()
        self._score, backend.score = backend.score, self.score

    async def score(self, requests):
        async with self._arrived:
            self.inside += 1
            self._arrived.notify_all()
        await self.open.wait()
        return await self._score(requests)

    async def holds(self, count):
        async with self._arrived:
            await self._arrived.wait_for(lambda: self.inside >= count)


@pytest.fixture
async def guarded(tiny_folder):
    async with Classifier.load(
        tiny_folder, {"serving.concurrency": 2, "serving.max_pending": 5}
    ) as classifier:
        yield classifier, Door((await (await classifier._pipeline.get()).passes()).backend)


async def test_cancelling_calls_harms_no_other(guarded):
    classifier, door = guarded
    calls = [asyncio.create_task(classifier.classify(text)) for text in NEW_TEXTS[:5]]
    await door.holds(2)
    calls[0].cancel()
    calls[3].cancel()
    door.open.set()
    results = await asyncio.gather(*calls, return_exceptions=True)
    assert [call.cancelled() for call in calls] == [True, False, False, True, False]
    for at in (1, 2, 4):
        assert results[at].confidence == pytest.approx(
            (await classifier.classify(NEW_TEXTS[at])).confidence, abs=1e-4
        )


async def test_overload_raises_at_once_and_passes(guarded):
    classifier, door = guarded
    calls = [asyncio.create_task(classifier.classify(text)) for text in NEW_TEXTS[:5]]
    await door.holds(2)
    for excess in (classifier.classify("a"), classifier.classify_many(["a"])):
        with pytest.raises(OverloadedError, match=r"serving\.max_pending"):
            await excess
    assert door.inside == 2
    door.open.set()
    await asyncio.gather(*calls)
    assert len(await classifier.classify_many(NEW_TEXTS)) == len(NEW_TEXTS)


async def test_a_timeout_raises_a_named_error_and_frees_its_place(guarded):
    classifier, door = guarded
    for _ in range(6):
        with pytest.raises(DeadlineError):
            await classifier.classify("a", timeout=0.01)
        with pytest.raises(TimeoutError):
            await classifier.classify_many(["a", "b", "c"], timeout=0.01)
    with pytest.raises(DeadlineError):
        await anext(classifier.stream(["a"], timeout=0.01))
    door.open.set()
    assert (await classifier.classify("a", timeout=60)).tokens > 0


async def test_a_stream_keeps_order_and_reads_only_a_little_ahead(guarded):
    classifier, door = guarded
    door.open.set()
    expected, read = await classifier.classify_many(NEW_TEXTS), []
    endless = (read.append(text) or text for text in itertools.cycle(NEW_TEXTS))
    async with aclosing(classifier.stream(endless)) as stream:
        for done, prediction in enumerate(expected):
            assert (await anext(stream)).confidence == pytest.approx(prediction.confidence, abs=1e-4)
            assert len(read) <= done + 6
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_a_stream_answers_while_its_source_waits(classifier):
    answered = asyncio.Event()

    async def conversation():
        yield "first"
        await answered.wait()
        yield "second"

    count = 0
    async for _ in classifier.stream(conversation()):
        answered.set()
        count += 1
    assert count == 2


async def test_a_stream_gives_all_answers_before_a_bad_text_or_a_failing_source(classifier):
    def failing():
        yield "fine"
        raise OSError("disk")

    for source, error in ((["fine", None, "late"], InputError), (failing(), OSError)):
        stream = classifier.stream(source)
        assert (await anext(stream)).tokens > 0
        with pytest.raises(error):
            await anext(stream)


async def test_models_open_once_for_all_callers_and_again_after_a_failure(tiny_folder):
    tries = []

    async def flaky(settings):
        tries.append(settings)
        if len(tries) == 1:
            raise BackendError("not yet")
        return await open_backend(settings)

    classifier = Classifier.load(tiny_folder, open_backend=flaky)
    with pytest.raises(BackendError, match="not yet"):
        await classifier.classify("a")
    opener, *others = [asyncio.create_task(classifier.classify("a")) for _ in range(4)]
    await asyncio.sleep(0)
    opener.cancel()
    assert len(await asyncio.gather(*others)) == 3
    assert len(tries) == 2


def test_one_classifier_serves_one_event_loop_after_another(tiny_folder):
    classifier = Classifier.load(tiny_folder, {"serving.concurrency": 1})
    first, second = (asyncio.run(classifier.classify_many(NEW_TEXTS[:4])) for _ in range(2))
    for one, other in zip(first, second, strict=True):  # Timing decides the batches, and so the rounding.
        assert (one.label, one.reflected, one.tokens) == (other.label, other.reflected, other.tokens)
        assert one.probabilities == pytest.approx(other.probabilities, abs=1e-5)


async def test_in_a_batch_a_failing_or_cancelled_item_goes_alone():
    release, batches = threading.Event(), []

    def run(items):
        release.wait(60)
        batches.append(items)
        return [1 / item for item in items]

    batcher = Batcher(run, lambda _: 1, 10)
    calls = [asyncio.create_task(batcher.submit([item])) for item in (1, 2, 0, 4, 5)]
    await asyncio.sleep(0)
    calls[4].cancel()
    await asyncio.wait(calls[4:])
    release.set()
    one, half, failure, quarter = await asyncio.gather(*calls[:4], return_exceptions=True)
    assert (one, half, quarter) == ([1], [0.5], [0.25])
    assert isinstance(failure, ZeroDivisionError)
    assert max(map(len, batches)) > 1


async def test_streams_take_turns_in_a_batch():
    entered, release, batches, submitted = threading.Event(), threading.Event(), [], asyncio.Queue()

    def run(items):
        entered.set()
        release.wait(60)
        batches.append("".join(items))
        return items

    async def submit(_, item):
        submitted.put_nowait(item)
        return await batcher.submit([item])

    async def stream(items):
        return [each async for [each] in in_order(submit, items, 10)]

    batcher = Batcher(run, lambda _: 1, 4)
    calls = [asyncio.create_task(batcher.submit(["-"]))]
    await asyncio.to_thread(entered.wait, 60)
    for items in ("abcdefg", "XY"):
        calls.append(asyncio.create_task(stream(items)))
        for _ in items:
            await submitted.get()
    release.set()
    assert await asyncio.gather(*calls) == [["-"], list("abcdefg"), list("XY")]
    assert batches == ["-", "aXbY", "cdef", "g"]


@pytest.mark.parametrize("cancelled_after_its_turn_came", [False, True])
async def test_a_cancelled_waiter_passes_its_slot_on(cancelled_after_its_turn_came):
    semaphore = FairSemaphore(1)

    async def use():
        async with semaphore:
            return semaphore.free

    async with semaphore:
        first, second = asyncio.create_task(use()), asyncio.create_task(use())
        await asyncio.sleep(0)
        if not cancelled_after_its_turn_came:
            first.cancel()
    first.cancel()
    assert (await second, first.cancelled(), semaphore.free) == (0, True, 1)


async def test_classifiers_that_open_at_once_load_their_models_in_turn(tiny_folder):
    classifiers = [Classifier.load(tiny_folder) for _ in range(4)]
    predictions = await asyncio.gather(*(each.classify("my parcel has not arrived") for each in classifiers))
    assert [prediction.label for prediction in predictions] == ["shipping"] * 4


@pytest.mark.parametrize("method", ["calidist_confidence", "verify", "prompt", "trace", "classify_many"])
async def test_every_kind_of_call_keeps_to_the_serving_limits(tiny_folder, method):
    fitted = read_folder(tiny_folder).with_overrides({"serving.concurrency": 2, "serving.max_pending": 5})
    fitted = fitted.with_model(config=fitted.config.updated({"decision.calibration": "nbc"}))
    calidist = CaliDist.fit(np.array([0.9, 0.6]), np.array([2.0, 1.0]), np.array([True, False]))
    audits = Audits(fitted.answers_fingerprint, vars(calidist), vars(Verifier(0, 1)))
    arguments = {"trace": (NEW_TEXTS[:9], NEW_LABELS[:9]), "classify_many": (NEW_TEXTS,)}.get(method, ["a"])
    async with Classifier(replace(fitted, audits=audits)) as classifier:
        pipeline = await classifier._pipeline.get()
        backend, limiter, loads, open_door = (
            (await pipeline.passes()).backend,
            pipeline.limiter,
            [],
            asyncio.Event(),
        )
        score, waiting, inside = backend.score, asyncio.Event(), []

        async def counting(requests):
            """A text's requests for both passes count once."""
            inside.append(texts := len({asked(request.prompts[0]) for request in requests}))
            loads.append((sum(inside), 2 - limiter.slot().free))
            waiting.set()
            await open_door.wait()
            try:
                return await score(requests)
            finally:
                inside.remove(texts)

        backend.score, call = counting, getattr(classifier, method)
        calls = [asyncio.create_task(call(*arguments)) for _ in range(5)]
        await waiting.wait()
        excess = asyncio.create_task(call(*arguments))
        open_door.set()
        with pytest.raises(OverloadedError):
            await excess
        await asyncio.gather(*calls)
    assert max(texts for texts, _ in loads) == 2
    assert all(texts <= slots for texts, slots in loads)


async def test_checking_many_texts_lets_other_tasks_run_and_ends_at_the_timeout(tiny_folder):
    classifier, texts = Classifier.load(tiny_folder), itertools.repeat("a text", 3_000_000)
    with pytest.raises(DeadlineError):
        await classifier.classify_many(texts, timeout=0)
    assert next(texts, None)

    for call in (classifier.classify_many(texts), classifier.trace(texts, [])):
        task = asyncio.create_task(call)
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        assert next(texts, None)


async def test_a_patient_batcher_waits_for_as_many_items_as_were_under_way():
    batches = []
    batcher = Batcher(lambda items: batches.append(items) or items, lambda _: 1, 8)
    batcher.patience = 1e9
    await batcher.submit(["a"])
    await batcher.submit(["b", "c"])
    early = asyncio.create_task(batcher.submit(["d"]))
    await asyncio.sleep(0.05)
    await asyncio.gather(early, batcher.submit(["e"]))
    assert batches == [["a"], ["b", "c"], ["d", "e"]]


@pytest.mark.parametrize("used", ["fitted", "opened", "classified", "failed"])
async def test_closing_frees_the_models_at_once(tiny_config, tiny_folder, used):
    from transformers import PreTrainedModel

    def models():
        return weakref.WeakSet(each for each in gc.get_objects() if issubclass(type(each), PreTrainedModel))

    async def fail(settings):
        raise BackendError("The embedder is open by now.")

    others = models()
    if used == "fitted":
        classifier = await Classifier.fit(NEW_TEXTS[::3], NEW_LABELS[::3], config=tiny_config)
    else:
        classifier = Classifier.load(tiny_folder, open_backend=fail if used == "failed" else open_backend)
        with suppress(BackendError):
            await (classifier.classify("a") if used == "classified" else classifier.__aenter__())
    own = models() - others
    assert own
    await classifier.aclose()
    # After a failure nothing is open to be closed. The loop and the threads may hold the model for a moment.
    for _ in range(100 * (used == "failed")):
        await asyncio.sleep(0.05)
        gc.collect()
        if not own:
            break
    assert not own
