"""vLLM can lose the likeliest tokens of a call that shares a batch with one that names tokens."""

import asyncio
import time
from collections import Counter

import pytest

from tests.llm.backends.servers.apis import Vllm
from tests.llm.backends.test_contract import ask, plain_values, values
from ucpof.llm.backends.servers.vllm import PhaseLock


def kind_of(body):
    return "named" if body.get("logprob_token_ids") else "echo" if body.get("echo") else "likeliest"


async def test_the_two_kinds_take_turns_once_a_list_was_lost(serve, connect, served_model):
    server = serve(api := Vllm(served_model))
    backend, running, kinds, company = await connect(server.url), [], Counter(), []

    def batching(path, body):
        running.append(kind := kind_of(body))
        kinds[kind] += 1
        time.sleep(0.01)
        company.append(set(running))
        running.remove(kind)
        return api(path, body | {"logprobs": 1} if len(company) == 1 else body)

    server.api = batching
    await backend.score([ask("the first list is lost")])
    request = ask(*"abcdefgh")
    replies = await asyncio.gather(*(backend.score([ask(text, "x")]) for text in "abcdefgh"))
    for prompt, [[result, _]] in zip(request.prompts, replies, strict=True):
        assert values(result) == pytest.approx(plain_values(served_model, prompt, request, 20), abs=2e-3)
    assert set(kinds) == {"named", "likeliest"}
    assert max(map(len, company)) == 1


async def test_lists_that_another_client_keeps_spoiling_are_read_by_echo(serve, connect, served_model):
    api, request = Vllm(served_model), ask("where is it")
    server = serve(api)
    backend = await connect(server.url)
    server.api = lambda path, body: api(
        path, body | {"logprobs": 1} if kind_of(body) == "likeliest" else body
    )
    [[result]] = await backend.score([request])
    expected = plain_values(served_model, request.prompts[0], request, 20)
    assert values(result) == pytest.approx(expected, abs=2e-3)


async def test_a_waiting_kind_goes_before_latecomers_and_outlives_a_cancelled_call():
    phases, order, leave = PhaseLock(), [], asyncio.Event()

    async def call(name):
        async with phases.join(name[0]):
            order.append(name)
            await leave.wait()

    calls = {name: asyncio.create_task(call(name)) for name in ("a1", "a2", "b1", "a3", "b2", "b3")}
    await asyncio.sleep(0)
    assert order == ["a1", "a2"]
    calls["b1"].cancel()
    leave.set()
    await asyncio.wait(calls.values())
    assert order == ["a1", "a2", "b2", "b3", "a3"]
