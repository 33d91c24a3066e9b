"""Chat models that think before they answer, or take no temperature."""

import math

import pytest

from tests.llm.backends.servers.apis import OpenAi, refusal
from tests.llm.backends.servers.stand_in import Reply
from tests.llm.backends.test_contract import ask
from ucpof.errors import BackendError, ScoringError
from ucpof.llm.backends.servers.drift import drifted

NO_TEMPERATURE = refusal("Unsupported value: 'temperature' does not support 0 with this model.")
THOUGHTS = {
    "ollama": {"content": "", "reasoning": "Okay, the"},
    "vllm": {"content": None, "reasoning_content": "Okay, the"},
    "no parser": {"content": "<think>\nOkay, a cat"},
    "hidden": {"content": ""},
}


def thinker(model, message, switch=None):
    """Its log-probabilities are those of its thought, unless the request holds `switch`."""

    def api(path, body):
        reply = OpenAi(model)(path, body)
        if not (switch and switch.items() <= body.items()):
            reply["choices"][0] |= {"message": message, "finish_reason": "length"}
        return reply

    return api


@pytest.mark.parametrize(
    ("kind", "switch"),
    [
        ("ollama", {"reasoning_effort": "none"}),
        ("vllm", {"chat_template_kwargs": {"enable_thinking": False}}),
    ],
)
async def test_thinking_is_turned_off_only_for_a_model_that_thinks(
    serve, connect, served_model, kind, switch
):
    plain, thinking = serve(OpenAi(served_model)), serve(thinker(served_model, THOUGHTS[kind], switch))
    expected, backend = [await connect(server.url, backend="chat") for server in (plain, thinking)]
    assert await backend.score([ask("a")]) == await expected.score([ask("a")])
    assert thinking.calls[-1].body == plain.calls[-1].body | switch != plain.calls[-1].body
    assert backend.info.repeatable


@pytest.mark.parametrize("kind", THOUGHTS)
async def test_a_thought_never_becomes_a_score(serve, connect, served_model, kind):
    server = serve(OpenAi(served_model))
    backends = [await connect(server.url, backend=name) for name in ("chat", "stated")]
    server.api = thinker(served_model, THOUGHTS[kind])
    for backend in backends:
        with pytest.raises(ScoringError, match="tokens on thinking"):
            await backend.score([ask("a", candidates=["cat", "dog"])])
    with pytest.raises(BackendError, match=r"tokens on thinking.*chat preset"):
        await connect(server.url, backend="chat")


async def test_a_model_that_gives_log_probabilities_only_without_reasoning_is_scored(
    serve, connect, served_model
):
    def api(path, body):
        if body.get("reasoning_effort") != "none":
            return Reply({"error": {"message": "You are not allowed to request logprobs"}}, 403)
        return NO_TEMPERATURE if "temperature" in body else OpenAi(served_model)(path, body)

    [[result]] = await (await connect(serve(api).url, backend="chat")).score([ask("a")])
    assert len(result.top) == 20


@pytest.mark.parametrize("style", ["hidden", "refusing", "inline"])
async def test_a_model_that_must_think_gets_room_to_state_its_confidence(serve, connect, caplog, style):
    def api(path, body):
        if style != "inline" and "temperature" in body:
            return NO_TEMPERATURE
        if style != "inline" and {"reasoning_effort", "chat_template_kwargs"} & set(body):
            return refusal("Unsupported value.")
        if body["max_tokens"] < 500:
            cut = {"choices": [{"message": {"content": ""}, "finish_reason": "length"}]}
            return refusal("The model output limit was reached.") if style == "refusing" else cut
        answer = "80%" if "percentage" in body["messages"][-1]["content"] else "dog"
        thought = "<think>A cat? Only 10%.</think>" if style == "inline" else ""
        return {"choices": [{"message": {"content": thought + answer}, "finish_reason": "stop"}]}

    backend = await connect(serve(api).url, backend="stated")
    [one], [other] = await backend.score(
        [ask("a", candidates=names) for names in (["cat", "dog"], ["dog", "cat"])]
    )
    assert [math.exp(value) for (value,) in one.labels] == pytest.approx([0.2, 0.8])
    assert not drifted(backend.info, [one], [other])
    assert "its answers can vary" in caplog.text
