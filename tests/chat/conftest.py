from contextlib import ExitStack

import pytest

from benchmarks.replay_server import Replay
from tests.llm.backends.servers.stand_in import StandIn
from ucpof import Config


@pytest.fixture(autouse=True)
def no_earlier_replies(own_cache, tmp_path, monkeypatch):
    monkeypatch.setenv("UCPOF_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def chat(tiny_config):
    """Starts a replay server for the test, and gives it with the chat preset's settings for it."""

    def start(answers, written=(), **overrides):
        replay = Replay(answers, written)
        server = servers.enter_context(StandIn(lambda _, body: replay(body)))
        embedder = {"embedder": tiny_config.embedder.model_dump(exclude_defaults=True)}
        model = {"model.url": server.url, "model.name": "large"}
        own = {key.replace("__", "."): value for key, value in overrides.items()}
        return server, Config.load("chat", embedder | model | own)

    with ExitStack() as servers:
        yield start
