"""What opening a server finds out about it, and what it refuses."""

import pytest

from tests.llm.backends.servers.apis import NOT_FOUND, OpenAi, SGLang, Vllm, refusal
from tests.llm.backends.servers.stand_in import Reply
from tests.llm.backends.test_contract import ask
from ucpof import Config
from ucpof.errors import BackendError, ConfigError


def with_routes(api, routes):
    return lambda path, body: routes[path] if path in routes else api(path, body)


def listing(*names, owner="vllm"):
    return {"/v1/models": {"data": [{"id": name, "owned_by": owner} for name in names]}}


@pytest.mark.parametrize("ending", ["/", "/v1", "/v1/"])
async def test_the_address_may_end_in_v1(serve, connect, served_model, ending):
    assert (await connect(serve(Vllm(served_model)).url + ending)).info.exact


async def test_a_server_that_is_still_loading_is_waited_for(serve, connect, served_model, waits):
    loading = ["503"] * 6
    server = serve(Vllm(served_model), lambda: loading and loading.pop())
    assert (await connect(server.url)).info.context == served_model.context
    assert len(waits) == 6


async def test_the_shorter_of_the_two_contexts_holds(serve, connect, served_model):
    url = serve(Vllm(served_model)).url
    assert [(await connect(url, context=n)).info.context for n in (100, 9000)] == [100, served_model.context]


async def test_a_model_with_another_vocabulary_is_refused(serve, connect, served_model):
    server = serve(with_routes(Vllm(served_model), {"/tokenize": {"tokens": [5, 6, 7]}}))
    with pytest.raises(BackendError, match="another vocabulary"):
        await connect(server.url)


async def test_a_vocabulary_that_cannot_be_checked_gets_a_warning(serve, connect, served_model, caplog):
    await connect(serve(with_routes(Vllm(served_model), {"/tokenize": NOT_FOUND})).url)
    assert "Could not check that the server's model is" in caplog.text


async def test_one_of_several_models_must_be_named(serve, connect, served_model):
    url = serve(with_routes(Vllm(served_model), listing("adapter", "served"))).url
    with pytest.raises(BackendError, match="It has adapter, served"):
        await connect(url)
    assert (await connect(url, name="served", path=served_model.name)).info.exact


async def test_an_unknown_server_is_never_taken_for_an_approximate_one(serve, connect, served_model):
    url = serve(with_routes(Vllm(served_model), listing("served", owner="gateway"))).url
    with pytest.raises(BackendError, match=r"Set model\.backend"):
        await connect(url)
    assert (await connect(url, backend="completions")).info.exact


@pytest.mark.parametrize("token_ids", [True, False])
async def test_prompts_are_echoed_only_where_tokens_cannot_be_named(
    serve, connect, served_model, caplog, token_ids
):
    server = serve(Vllm(served_model, token_ids=token_ids))
    await (await connect(server.url)).score([ask("a")])
    echoed = any(call.body and call.body.get("echo") for call in server.calls)
    assert echoed == ("which is slow" in caplog.text) == (not token_ids)


async def test_a_stricter_chat_server_gets_the_options_that_it_takes(serve, connect, served_model):
    def strict(path, body):
        if "max_tokens" in body:
            return refusal("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        if body["top_logprobs"] > 5:
            return refusal("Invalid value for 'top_logprobs': must be less than or equal to 5.")
        return OpenAi(served_model)(path, body)

    backend = await connect(serve(strict).url, backend="chat")
    [[result]] = await backend.score([ask("a")])
    assert len(result.top) == backend.info.top_k == 5


async def test_a_chat_model_that_refuses_log_probabilities_is_quoted(serve, connect):
    server = serve(lambda *_: refusal("This model does not support 'logprobs'."))
    with pytest.raises(BackendError, match="does not support 'logprobs'"):
        await connect(server.url, backend="chat")


async def test_ollama_is_asked_for_its_context(serve, connect, served_model):
    def ollama(path, body):
        if path == "/api/ps":
            return Reply({"models": [{"name": "tiny:latest", "context_length": 512}]})
        return OpenAi(served_model)(path, body) | {"system_fingerprint": "fp_ollama"}

    assert (await connect(serve(ollama).url, backend="chat", name="tiny")).info.context == 512


async def test_a_backend_and_an_address_that_disagree_are_refused(serve, connect, served_model):
    with pytest.raises(ConfigError, match=r"model\.url is not set"):
        await connect(None, backend="llama-cpp")
    with pytest.raises(ConfigError, match=r"model\.backend is local"):
        await connect(serve(Vllm(served_model)).url, backend="local")


@pytest.mark.parametrize("url", ["localhost:8080", "ftp://host", "http://", "http://host:port", "http://a b"])
def test_what_is_no_address_is_refused(url):
    with pytest.raises(ConfigError, match=r"model\.url.*such as http"):
        Config().updated({"model.url": url})


@pytest.mark.parametrize(
    ("given", "base", "misses"),
    [
        ("/v1beta/openai/", "/v1beta/openai", 0),
        ("/api/v4", "/api/v4", 0),
        ("/openai", "/openai/v1", 0),
        ("/inference", "/inference", 1),
        ("/v2/team", "/v2/team/v1", 1),
    ],
)
async def test_the_api_is_found_under_any_base(serve, connect, served_model, given, base, misses):
    api, route = OpenAi(served_model), f"{base}/chat/completions"
    server = serve(lambda path, body: api("/v1/chat/completions", body) if path == route else NOT_FOUND)
    await (await connect(server.url + given, backend="chat")).score([ask("a")])
    assert [call.path == route for call in server.calls] == [False] * misses + [True, True]


async def test_sglang_is_never_sent_the_option_that_can_kill_it_and_keeps_the_prompt_cached(
    serve, connect, served_model
):
    server, request = serve(SGLang(served_model)), ask("a")
    backend = await connect(server.url)
    await backend.score([request])
    assert not any("token_ids_logprob" in (call.body or {}) for call in server.calls)
    prompt = served_model.encode_chat(request.prompts[0].messages())
    assert server.calls[-1].body["logprob_start_len"] == len(prompt) - 1
