import asyncio
from contextlib import ExitStack

import pytest

from tests.llm.backends.servers.stand_in import StandIn
from tests.sample_data import LABELS, TEXTS
from ucpof import Classifier
from ucpof.config.settings import ModelSettings
from ucpof.llm.backends import open_backend


@pytest.fixture
def serve():
    """Starts a stand-in that lasts as long as the test."""
    with ExitStack() as servers:
        yield lambda *arguments: servers.enter_context(StandIn(*arguments))


@pytest.fixture
async def connect(served_model):
    """Opens a backend that lasts as long as the test."""
    backends = []

    async def open_one(url, **settings):
        backends.append(await open_backend(ModelSettings(**{"name": served_model.name} | settings, url=url)))
        return backends[-1]

    yield open_one
    for backend in backends:
        await backend.aclose()


@pytest.fixture
def waits(monkeypatch):
    """Every sleep is noted here and not taken."""
    noted, sleep = [], asyncio.sleep

    async def note(seconds):
        noted.append(seconds)
        await sleep(0)

    monkeypatch.setattr(asyncio, "sleep", note)
    return noted


@pytest.fixture(scope="session")
def fit_folder(tiny_config, served_model):
    def fit(folder, overrides):
        small = {
            "fitting.traces": 6,
            "fitting.shot_candidates": 2,
            "retrieval.neighbors": 2,
            "shots.count": 1,
        }
        config = tiny_config.updated(small | {"model.name": served_model.name} | overrides)

        async def run():
            async with await Classifier.fit(TEXTS[::2], LABELS[::2], config=config) as classifier:
                classifier.save(folder)

        asyncio.run(run())
        return folder

    return fit


@pytest.fixture(scope="session")
def folder(fit_folder, tmp_path_factory):
    """Fitted on the local engine, with the model that the servers have."""
    return fit_folder(tmp_path_factory.mktemp("fitted-here"), {})
