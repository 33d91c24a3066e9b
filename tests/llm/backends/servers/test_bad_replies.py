"""A reply that says 200 and lacks a value never becomes a score."""

import math

import pytest

from tests.llm.backends.servers.apis import OpenAi, SGLang, Vllm
from tests.llm.backends.servers.stand_in import Reply
from tests.llm.backends.test_contract import ask
from ucpof.errors import BackendError, ScoringError

SERVERS = {
    "vllm": (Vllm, {}),
    "older vllm": (lambda model: Vllm(model, token_ids=False), {}),
    "sglang": (SGLang, {}),
    "chat": (OpenAi, {"backend": "chat"}),
}
NO_VALUES = [None, math.nan, -math.inf, -9999.0, 3.5, False]
UNUSABLE = "without usable log-probabilities"


def replaced(reply, change):
    """`reply` with `change` applied to each of its floats, which are its log-probabilities."""
    if isinstance(reply, dict):
        return {key: replaced(value, change) for key, value in reply.items()}
    if isinstance(reply, list):
        return [replaced(value, change) for value in reply]
    return change(reply) if isinstance(reply, float) else reply


def edit(server, change):
    sound = server.api
    server.api = lambda path, body: change(sound(path, body))


@pytest.mark.parametrize("kind", SERVERS)
async def test_one_spoilt_value_fails_its_text_and_not_the_next(serve, connect, served_model, kind):
    api, settings = SERVERS[kind]
    server = serve(sound := api(served_model))
    backend = await connect(server.url, **settings)
    request = ask("where is it", candidates=["cat", "苹果"])
    [[expected]] = await backend.score([request])

    for target in {expected.top[0]} | (
        {expected.labels[1][-1], expected.top[5]} if kind != "chat" else set()
    ):
        for bad in NO_VALUES:
            edit(server, lambda reply, t=target, b=bad: replaced(reply, lambda v: b if v == t else v))
            with pytest.raises(ScoringError, match=UNUSABLE):
                await backend.score([request])
            server.api = sound
    assert await backend.score([request]) == [(expected,)]


@pytest.mark.parametrize("bad", [None, math.nan, 3.5])
async def test_a_chat_runner_up_that_is_no_number_fails_its_text(serve, connect, served_model, bad):
    server = serve(OpenAi(served_model))
    backend = await connect(server.url, backend="chat")
    [[sound]] = await backend.score([ask("a")])
    edit(server, lambda reply: replaced(reply, lambda value: bad if value == sound.top[5] else value))
    with pytest.raises(ScoringError, match=UNUSABLE):
        await backend.score([ask("a")])


async def test_a_chat_runner_up_at_minus_9999_counts_as_not_listed(serve, connect, served_model):
    server = serve(OpenAi(served_model))
    backend = await connect(server.url, backend="chat")
    [[sound]] = await backend.score([ask("a")])
    edit(server, lambda reply: replaced(reply, lambda value: -9999.0 if value == sound.top[-1] else value))
    [[result]] = await backend.score([ask("a")])
    assert result.top == sound.top[:-1]
    assert min(result.labels) > (-100,)


@pytest.mark.parametrize("kind", SERVERS)
async def test_a_server_that_ignores_the_log_probability_options_is_refused(
    serve, connect, served_model, kind
):
    def bare(reply):
        if isinstance(reply, dict) and {"choices", "meta_info"} & set(reply):
            return {"choices": [{"index": 0, "text": "yes", "logprobs": None}], "meta_info": {}}
        return reply

    api, settings = SERVERS[kind]
    edit(server := serve(api(served_model)), bare)
    with pytest.raises(BackendError, match=f"{server.url} answered, but {UNUSABLE}"):
        await connect(server.url, **settings)


async def test_a_chat_server_that_lists_no_runners_up_is_refused(serve, connect, served_model):
    api = OpenAi(served_model)
    server = serve(lambda path, body: api(path, body | {"top_logprobs": 1}))
    with pytest.raises(BackendError, match="top_logprobs has no runner-up"):
        await connect(server.url, backend="chat")


async def test_an_empty_chat_answer_fails_its_text(serve, connect, served_model):
    server = serve(OpenAi(served_model))
    backend = await connect(server.url, backend="chat")
    server.api = lambda *_: {"choices": [{"message": {"content": ""}, "finish_reason": "stop"}]}
    with pytest.raises(ScoringError, match="the model's answer was empty"):
        await backend.score([ask("a")])


async def test_a_reply_that_leaves_out_a_prompt_fails_its_text(serve, connect, served_model):
    server = serve(Vllm(served_model))
    backend = await connect(server.url)
    edit(server, lambda reply: {"choices": reply["choices"][:1]})
    with pytest.raises(ScoringError, match="1 choices for"):
        await backend.score([ask("a")])


async def test_a_chat_server_that_truncated_the_prompt_fails_that_text(serve, connect, served_model):
    server = serve(OpenAi(served_model))
    backend = await connect(server.url, backend="chat")
    edit(server, lambda reply: reply | {"usage": {"prompt_tokens": 30}})
    with pytest.raises(ScoringError, match="truncated the prompt, to 30 tokens"):
        await backend.score([ask("my parcel " * 30)])


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Reply(b"<html>", headers={"Content-Type": "text/html"}), "not as a model server does"),
        ({"status": "ok"}, "no list of models"),
        (Reply(b"", 404), "answered 404 to /v1/models"),
    ],
)
async def test_something_else_at_the_address_is_named_as_such(serve, connect, reply, message):
    with pytest.raises(BackendError, match=rf"{message}.*model\.url"):
        await connect(serve(lambda *_: reply).url)
