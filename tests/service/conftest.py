from contextlib import AsyncExitStack

import pytest

from tests.service.running import Models, Running, listening
from ucpof.service import reloader
from ucpof.service.access import Access
from ucpof.service.app import Service
from ucpof.service.limits import Limits


@pytest.fixture(autouse=True)
def _no_key_and_quick_polls(monkeypatch):
    monkeypatch.delenv("UCPOF_SERVE_KEY", raising=False)
    monkeypatch.setattr(reloader, "POLL_SECONDS", 0.02)


@pytest.fixture
async def serve(tiny_folder):
    """Starts a service that lasts as long as the test."""

    async def start(folder=tiny_folder, overrides=(), models=None, wait=True, access=(), **limits):
        models, limits = models or Models(), Limits(**limits)
        service = Service(
            reloader.Reloader(folder, overrides, limits.timeout, models.open), limits, Access(**dict(access))
        )
        client = await services.enter_async_context(listening(service.app))
        if wait:
            await service.reloader.ready()
        return Running(client, service, models)

    async with AsyncExitStack() as services:
        yield start
