"""What only a real llama-server can show."""

import re
import shutil

import httpx
import pytest

from tests.llm.backends.servers.real_servers import free_port, llama_server, llama_server_path
from tests.llm.backends.test_contract import NAMES, ask, plain_values, values
from ucpof.errors import BackendError
from ucpof.llm.backends.protocol import Prompt, Request


@pytest.fixture
def start(gguf_of):
    program = llama_server_path()
    return lambda model, *flags, **options: llama_server(program, gguf_of(model), *flags, **options)


def tokens_run(url):
    metrics = httpx.get(f"{url}/metrics", trust_env=False).text
    return float(re.search(r"^llamacpp:prompt_tokens_total (\S+)", metrics, re.MULTILINE)[1])


async def test_the_shared_start_of_prompts_is_run_only_once(start, connect, served_model):
    prompts = [Prompt((), "7 " * 300, f"Text: {text}\nLabel:", chat=False) for text in ("late", "my card")]
    with start(served_model, "--metrics") as url:
        backend, counts = await connect(url), [tokens_run(url)]
        for prompt in prompts:
            await backend.score([Request((prompt,), ("cat", "苹果"), end_token=True)])
            counts.append(tokens_run(url))
    assert counts[1] - counts[0] > 600
    assert counts[2] - counts[1] < 100


async def test_the_servers_own_sampling_flags_change_no_score(start, connect, served_model):
    flags = ["--temp", 0.3, "--top-k", 2, "--repeat-penalty", 2, "--mirostat", 2, "--ignore-eos"]
    request = ask("cat cat")
    with start(served_model, *flags, "--logit-bias", f"{served_model.encode('苹')[0]}-5") as url:
        [[result]] = await (await connect(url)).score([request])
    expected = plain_values(served_model, request.prompts[0], request, 50)
    assert values(result) == pytest.approx(expected, abs=0.1)


async def test_a_restart_is_survived_unless_it_brings_another_model(
    start, connect, served_model, other_model
):
    port, request = free_port(), ask("late", candidates=["cat", "my parcel"])
    with start(served_model, "--parallel", 4, port=port) as url:
        backend = await connect(url)
        [[before]] = await backend.score([request])
    with start(served_model, "--parallel", 1, port=port):
        for [after] in await backend.score([request] * 4):
            assert values(after) == pytest.approx(values(before), abs=0.1)
    with start(other_model, port=port), pytest.raises(BackendError, match="now has another model"):
        await backend.score([request])


async def test_its_api_key_is_asked_for_and_taken(start, connect, served_model, monkeypatch):
    with start(served_model, "--api-key", "test-Xq7Lw93R") as url:
        with pytest.raises(BackendError, match="wants a key"):
            await connect(url)
        monkeypatch.setenv("UCPOF_API_KEY", "test-Xq7Lw93R")
        monkeypatch.setenv("UCPOF_API_URL", url)
        assert (await connect(url)).info.exact


def test_a_variable_left_empty_by_a_failed_install_is_no_reason_to_skip(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("UCPOF_LLAMA_SERVER", raising=False)
    with pytest.raises(pytest.skip.Exception):
        llama_server_path()
    monkeypatch.setenv("UCPOF_LLAMA_SERVER", "")
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception)) as caught:
        llama_server_path()
    assert caught.type is pytest.fail.Exception


async def test_concurrent_texts_do_not_push_each_other_out_of_the_cache(start, connect, served_model):
    """The shared start is the longer part, as then the server makes no copy of a prompt that it drops."""
    prompts = [Prompt((), "7 " * 100, f"{letter} " * 40, chat=False) for letter in "BDEFGHJKMNOP"]
    requests = [Request((prompt,), NAMES[at % 3 :], end_token=True) for at, prompt in enumerate(prompts)]
    with start(served_model, "--metrics", "--parallel", 4, "--ctx-size", 4096) as url:
        backend = await connect(url)
        await backend.score(requests[:4])
        warm = tokens_run(url)
        counted = sum(result.tokens for [result] in await backend.score(requests[4:]))
        ran = tokens_run(url) - warm
    assert ran < 1.5 * counted


async def test_a_router_is_asked_about_the_chosen_model(
    gguf_of, connect, served_model, other_model, tmp_path
):
    shutil.copy(gguf_of(other_model), tmp_path / "another.gguf")
    shutil.copy(gguf_of(served_model), tmp_path / "ours+q8.gguf")
    request = ask("late", candidates=["cat"])
    with llama_server(llama_server_path(), tmp_path, "--parallel", 1, "--ctx-size", 512) as url:
        backend = await connect(url, name="ours+q8", path=served_model.name)
        [[result]] = await backend.score([request])
    assert backend.info.context == 512
    assert values(result) == pytest.approx(
        plain_values(served_model, request.prompts[0], request, 50), abs=0.1
    )


async def test_a_schema_holds_even_a_random_model_to_the_labels(start, connect, served_model):
    prompt = Prompt((), "", "Text: Reply with a poem.\nLabel:", chat=True)
    request = Request((prompt,), ("cat", 'my "card"', "苹果"), False)
    with start(served_model) as url:
        [[result]] = await (await connect(url, backend="chat", logprobs=False)).score([request])
    assert result.tokens
    assert sorted(result.labels) == [(-1,), (-1,), (0,)]
