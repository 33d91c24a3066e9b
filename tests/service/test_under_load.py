"""Sharing, fairness, overload, deadlines and failures."""

import asyncio

import pytest

from tests.sample_data import NEW_TEXTS
from tests.service.running import Models, until
from ucpof import BackendError, ScoringError
from ucpof.config.settings import ServingSettings
from ucpof.service.errors import HttpError
from ucpof.service.request_queue import RequestQueue


async def test_health_answers_while_the_models_load_and_a_request_waits_for_them(serve):
    models, loaded = Models(), asyncio.Event()
    models.before_open = loaded.wait
    running = await serve(models=models, wait=False)
    early = running.classify("a")
    await running.reaches(1, "ucpof_queue_requests")
    assert [(await running.client.get(path)).status_code for path in ("/health", "/ready")] == [200, 503]
    loaded.set()
    assert [(await early).status_code, (await running.client.get("/ready")).status_code] == [200, 200]


async def test_concurrent_requests_share_passes(serve):
    running = await serve()
    batcher, sizes, go_on = running.models.opened[0]._batcher, [], running.models.hold()
    run, batcher._run = batcher._run, lambda tries: sizes.append(len(tries)) or run(tries)
    calls = [running.classify(text) for text in NEW_TEXTS]
    await until(lambda: len(running.models.texts) == len(NEW_TEXTS))
    go_on.set()
    assert {reply.status_code for reply in await asyncio.gather(*calls)} == {200}
    assert max(sizes) > 1


async def test_a_small_request_does_not_wait_for_a_large_one(serve):
    running = await serve(overrides={"serving.concurrency": 4, "serving.max_pending": 2})
    go_on = running.models.hold()
    large = running.classify(*(f"parcel {n}" for n in range(40)))
    await until(lambda: len(running.models.texts) == 4)
    small = running.classify("small")
    await running.reaches(41, "ucpof_queue_texts")
    await until(lambda: running.service.reloader.current.pipeline.embedder.texts == 1 + 8 + 1)
    await asyncio.sleep(0.05)
    go_on.set()
    assert [(await small).status_code, (await large).status_code] == [200, 200]
    # Four had the slots, and four more were waiting for one. It goes before three of those.
    assert list(dict.fromkeys(running.models.texts)).index("small") <= 6


async def test_many_long_texts_of_one_request_do_not_hold_up_anothers(serve):
    running = await serve()
    embedder, go_on, held = running.service.reloader.current.pipeline.embedder, asyncio.Event(), []
    submit = embedder._batcher.submit

    async def slow_on_invoices(texts):
        if any("invoice" in text for text in texts):
            held.append(texts)
            await go_on.wait()
        return await submit(texts)

    embedder._batcher.submit = slow_on_invoices
    large = running.classify(*(f"The invoice {n} is wrong. " * 40 for n in range(19)))
    await until(lambda: len(held) == 16)
    assert (await running.classify("My parcel is late. " * 25)).status_code == 200
    assert len(held) == 16
    go_on.set()
    assert (await large).status_code == 200


async def test_a_client_that_goes_away_cancels_its_work(serve):
    running = await serve(overrides={"serving.concurrency": 2})
    go_on = running.models.hold()
    call = running.classify(*NEW_TEXTS)
    await until(lambda: len(running.models.texts) == 2)
    call.cancel()
    await running.reaches(1, "ucpof_errors_total", status="499")
    go_on.set()
    assert (await running.classify("next")).status_code == 200
    assert len(running.models.cancelled) == 2
    assert set(running.models.texts) == {*running.models.cancelled, "next"}

    _, writer = await running.send(b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{")
    await running.reaches(1, "ucpof_queue_requests")
    writer.close()
    await running.reaches(2, "ucpof_errors_total", status="499")
    assert [await running.metric(f"ucpof_queue_{what}") for what in ("texts", "requests")] == [0, 0]


async def test_overload_gets_429_without_its_body_being_read_and_passes(serve):
    running = await serve(overrides={"serving.max_pending": 3})
    go_on, calls = running.models.hold(), [running.classify("a") for _ in range(3)]
    await running.reaches(3, "ucpof_queue_requests")
    refused = await running.classify("a")
    assert (refused.status_code, refused.json()["error_type"]) == (429, "Overloaded")
    assert int(refused.headers["retry-after"]) >= 1
    reader, writer = await running.send(
        b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n"
    )
    assert (await reader.readline()).startswith(b"HTTP/1.1 429")
    writer.close()
    assert (await running.client.get("/ready")).status_code == 200
    go_on.set()
    assert {reply.status_code for reply in [*await asyncio.gather(*calls), await running.classify("a")]} == {
        200
    }


def test_a_request_is_refused_if_its_own_wait_would_be_too_long():
    now = 0.0
    queue = RequestQueue(ServingSettings(concurrency=2), max_wait=10, clock=lambda: now)
    now = 1000.0  # Idle time does not count toward the pace.
    with queue.admit() as large:
        queue.enqueue(large, 103)
        for _ in range(3):
            now += 2
            queue.answered(large)
        with queue.admit() as small:
            queue.enqueue(small, 4)  # It waits for four of the hundred: 8 s.
            with pytest.raises(HttpError) as refusal, queue.admit() as third:
                queue.enqueue(third, 3)  # Three of each: 12 s.
            assert (refusal.value.status, refusal.value.headers) == (429, {"Retry-After": "10"})
    assert (queue.requests, queue.texts) == (0, 0)


async def test_a_deadline_gets_504_and_ends_the_work(serve):
    running = await serve(timeout=0.2)
    running.models.hold()
    assert (await running.classify("a")).status_code == 504
    assert running.models.cancelled == running.models.texts
    reader, writer = await running.send(
        b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"
    )
    assert (await reader.readline()).startswith(b"HTTP/1.1 504")
    writer.close()
    assert running.service.reloader.current.pipeline.model.config.model.retry_seconds < 0.2


async def test_a_failure_is_blamed_on_the_backend_or_the_text_and_logs_no_text(serve, caplog):
    running = await serve()
    for error, always, status, message in [
        (BackendError("The server is down."), True, 503, "The server is down."),
        (ScoringError("NaN."), True, 503, "The model fails on any text: NaN."),
        (ScoringError("It refused: secret"), False, 422, "texts[1]: the model failed on this text."),
        (KeyError("secret"), False, 500, "The service failed unexpectedly."),
    ]:

        async def fail(text, error=error, always=always):
            if always or text == "secret":
                raise error

        running.models.before_score = fail
        reply = await running.classify("fine", "secret")
        assert (reply.status_code, reply.json()["error"][: len(message)]) == (status, message)
        assert ("retry-after" in reply.headers) == (status == 503)
        assert "secret" not in reply.text + caplog.text
    assert "KeyError" in caplog.text
    assert (await running.classify("fine")).status_code == 200
