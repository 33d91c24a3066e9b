"""Which failures are tried again, after how long, and what is said when trying ends."""

import asyncio
import socket
import threading
from contextlib import aclosing
from datetime import UTC, datetime

import pytest
from pydantic import BaseModel

from tests.llm.backends.servers.stand_in import FAULTS, Reply
from ucpof.config.settings import ModelSettings
from ucpof.errors import BackendError, ScoringError
from ucpof.llm.backends.servers.connection import Connection, backoff
from ucpof.llm.backends.servers.replies import retry_after

GOOD = {"value": 7}


class Answer(BaseModel):
    value: int


def in_turn(*replies):
    """The last reply is given for ever."""
    left = iter(replies)
    return lambda *_: next(left, replies[-1])


async def call(url, **settings):
    async with aclosing(Connection(ModelSettings(url=url, **settings))) as connection:
        return (await connection.call("/route", Answer, {"asked": 1})).value


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_passing_fault_gets_the_same_request_again(serve, waits, fault):
    server = serve(in_turn(GOOD), in_turn(fault, fault, None))
    assert await call(server.url, timeout=0.5 if fault == "stall" else 60) == 7
    assert len(waits) >= 2
    assert [sent.body for sent in server.calls[:3]] == [{"asked": 1}] * 3


@pytest.mark.parametrize("status", [429, 500, 502, 503, 504])
async def test_waits_double_while_the_server_is_unwell(serve, waits, status):
    server = serve(in_turn(*[Reply(b"<html>", status)] * 4, GOOD))
    assert await call(server.url) == 7
    for wait, longest in zip(waits, [0.1, 0.2, 0.4, 0.8], strict=True):
        assert longest / 2 <= wait <= longest


def test_waits_are_spread_out_and_stop_growing():
    late = {backoff(10_000, 0) for _ in range(50)}
    assert len(late) == 50
    assert 5 <= min(late) < max(late) <= 10


@pytest.mark.parametrize("status", [429, 503])
async def test_retry_after_is_waited_out(serve, waits, status):
    server = serve(in_turn(Reply({}, status, {"Retry-After": "40"}), GOOD))
    assert await call(server.url) == 7
    assert waits == [pytest.approx(40.075, abs=0.025)]


async def test_a_retry_after_beyond_retry_seconds_ends_the_call_at_once(serve, waits):
    server = serve(in_turn(Reply({"error": {"message": "Quota"}}, 429, {"Retry-After": "3600"}), GOOD))
    with pytest.raises(BackendError, match=r"429.*Quota.*3600 seconds.*model\.retry_seconds"):
        await call(server.url)
    assert (len(server.calls), waits) == (1, [])


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("1.5", 1.5),
        ("Wed, 01 Jan 2025 12:01:30 GMT", 90),
        ("Wed Jan  1 12:00:05 2025", 5),
        ("Wed, 01 Jan 2025 11:00:00 GMT", 0),
        *((nonsense, 0) for nonsense in ("", "soon", "-3", "nan", "inf")),
    ],
)
def test_retry_after_holds_seconds_or_a_date(header, seconds):
    assert retry_after(header, now=datetime(2025, 1, 1, 12, tzinfo=UTC)) == seconds


@pytest.mark.parametrize(
    ("status", "error"),
    [
        *((status, ScoringError) for status in (400, 413, 422)),
        *((status, BackendError) for status in (401, 402, 403, 404, 405, 408, 409)),
    ],
)
async def test_no_other_4xx_is_tried_again(serve, waits, status, error):
    server = serve(in_turn(Reply({}, status, {"Retry-After": "1"}), GOOD))
    with pytest.raises(error, match=rf"{server.url} .*\b{status}\b"):
        await call(server.url)
    assert len(server.calls) == 1


async def test_a_request_that_always_breaks_the_server_fails_alone(serve, waits):
    server = serve(in_turn(Reply({"detail": "index out\nof \x1b[31mrange"}, 500)))
    with pytest.raises(ScoringError, match=r"\(index out of \[31mrange\)\. Gave up after 8 tries"):
        await call(server.url)
    assert len(server.calls) == 8


async def test_a_server_that_never_answers_runs_into_the_deadline(serve):
    with pytest.raises(BackendError, match=r"no answer within model\.timeout"):
        await call(serve(in_turn(GOOD), in_turn("stall")).url, timeout=0.05, retry_seconds=0)


async def test_an_address_where_nothing_ever_listened_is_not_waited_for(waits):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(BackendError, match=r"cannot be reached.*Start it, or set model\.url"):
            await call(f"http://127.0.0.1:{deaf.getsockname()[1]}")
    assert max(waits, default=0) <= 2


async def test_a_lasting_failure_is_reported_once_while_it_is_waited_out(serve, waits, caplog):
    server = serve(in_turn(*[Reply({"error": {"message": "Loading model"}}, 503)] * 9, GOOD))
    await call(server.url)
    [warning] = caplog.messages
    assert "Loading model" in warning


async def test_calls_share_as_many_connections_as_were_allowed(serve):
    three_at_once = threading.Barrier(3, timeout=60)

    def echo(path, body):
        three_at_once.wait()
        return body

    server = serve(echo)
    async with aclosing(Connection(ModelSettings(url=server.url, connections=3))) as connection:
        answers = await asyncio.gather(*(connection.call("/", Answer, {"value": n}) for n in range(30)))
    assert [answer.value for answer in answers] == list(range(30))
    assert server.connections == 3


async def test_an_account_out_of_credit_is_not_waited_for(serve, waits):
    said = {"message": "You exceeded your current quota", "code": "insufficient_quota"}
    server = serve(in_turn(Reply({"error": said}, 429), GOOD))
    with pytest.raises(BackendError, match=r"exceeded your current quota.*billing"):
        await call(server.url)
    assert (len(server.calls), waits) == (1, [])
