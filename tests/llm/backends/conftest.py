"""Every backend, on one tiny model. Real vLLM and Ollama join where a variable names their program."""

import os
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest

from tests.llm.backends.servers import real_servers
from tests.llm.backends.servers.apis import OpenAi, PlainModel, SGLang, Vllm
from tests.llm.backends.servers.gguf_file import write_gguf
from tests.llm.backends.servers.stand_in import StandIn
from tests.sample_data import LABELS, TEXTS
from tests.tiny_models import save_language_model, save_taught_model

# Real servers' attention kernels want heads of this width at least.
_SHAPE = {"hidden_size": 64, "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 32}


@pytest.fixture(autouse=True)
def _no_keys(monkeypatch):
    for variable in ("UCPOF_API_KEY", "UCPOF_API_URL", "OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(variable, raising=False)


@pytest.fixture(scope="session")
def served_model(tmp_path_factory):
    return PlainModel(save_language_model(tmp_path_factory.mktemp("served"), **_SHAPE))


@pytest.fixture(scope="session")
def other_model(tmp_path_factory):
    """The same tokenizer with other weights."""
    folder = tmp_path_factory.mktemp("other")
    return PlainModel(save_language_model(folder, seed=1, initializer_range=0.5, **_SHAPE))


@pytest.fixture(scope="session")
def gguf_of():
    return cache(lambda model: write_gguf(model.name, Path(model.name) / "model.gguf"))


@pytest.fixture(scope="session")
def settings_for(served_model, gguf_of, tmp_path_factory):
    """The `[model]` settings that reach a backend by its name here. Its server starts on first use."""
    model, chat = served_model, {"backend": "chat", "name": "tiny"}

    def stand_in(api):
        return {"url": servers.enter_context(StandIn(api)).url}

    def real(start, program, *arguments):
        return {"url": servers.enter_context(start(program, *arguments))}

    def ollama(served):
        return real(real_servers.ollama_server, os.environ["UCPOF_OLLAMA"], gguf_of(served), "tiny") | chat

    def taught():
        turns = "<|im_start|>user\nText: {}\nLabel:<|im_end|>\n<|im_start|>assistant\n{}<|im_end|>"
        lessons = list(map(turns.format, TEXTS, LABELS))
        return PlainModel(save_taught_model(tmp_path_factory.mktemp("taught"), lessons))

    starters = {
        "local": lambda: {"precision": "float32", "device": "cpu"},
        "llama.cpp": lambda: real(
            real_servers.llama_server, real_servers.llama_server_path(), gguf_of(model)
        ),
        "vllm stand-in": lambda: stand_in(Vllm(model)),
        "older vllm stand-in": lambda: stand_in(Vllm(model, max_logprobs=50, token_ids=False)),
        "sglang stand-in": lambda: stand_in(SGLang(model)) | {"backend": "completions"},
        "chat stand-in": lambda: stand_in(OpenAi(model)) | chat | {"context": model.context},
        "vllm": lambda: real(real_servers.vllm_server, os.environ["UCPOF_VLLM"], model.name),
        "ollama": lambda: ollama(model),
        "ollama, taught": lambda: ollama(taught()),
    }
    with ExitStack() as servers:
        yield cache(lambda name: {"name": model.name} | starters[name]())
