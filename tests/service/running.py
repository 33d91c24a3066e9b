"""A real uvicorn on loopback in the test's own event loop, with a gate in front of the language model."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import dataclass

import httpx
import uvicorn
from prometheus_client.parser import text_string_to_metric_families

from tests.scripted_model import asked
from ucpof.llm.backends import open_backend
from ucpof.service.access import Access
from ucpof.service.server import bind
from ucpof.training.saving import read_folder, write_folder
from ucpof.training.tuning import tuned


class Models:
    """Opens real backends. `before_open` and `before_score(text)` may wait or raise."""

    def __init__(self):
        self.opened, self.closed, self.texts, self.cancelled = [], [], [], []
        self.before_open = self.before_score = lambda *_: asyncio.sleep(0)

    async def open(self, settings):
        await self.before_open()
        self.opened.append(backend := await open_backend(settings))
        score, aclose = backend.score, backend.aclose

        async def gated(requests):
            self.texts.append(text := asked(requests[0].prompts[0]))
            try:
                await self.before_score(text)
            except asyncio.CancelledError:
                self.cancelled.append(text)
                raise
            return await score(requests)

        async def closing():
            self.closed.append(backend)
            await aclose()

        backend.score, backend.aclose = gated, closing
        return backend

    def hold(self, *only):
        """Texts wait, or `only` these, until the event is set."""
        go_on = asyncio.Event()
        self.before_score = lambda text: go_on.wait() if text in only or not only else asyncio.sleep(0)
        self.texts.clear()
        return go_on


@dataclass
class Running:
    client: httpx.AsyncClient
    service: object = None
    models: Models = None

    def classify(self, *texts, **fields):
        return asyncio.create_task(self.client.post("/v1/classify", json={"texts": texts} | fields))

    async def metric(self, name, **labels):
        return total((await self.client.get("/metrics")).text, name, **labels)

    async def reaches(self, value, name, **labels):
        async with asyncio.timeout(60):
            while await self.metric(name, **labels) != value:
                await asyncio.sleep(0.01)

    async def send(self, content):
        """Raw bytes, on a connection that stays open."""
        reader, writer = await asyncio.open_connection("127.0.0.1", self.client.base_url.port)
        writer.write(content)
        return reader, writer


def total(metrics, name, **labels):
    samples = (sample for family in text_string_to_metric_families(metrics) for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)


def client_for(port):
    return httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False)


@asynccontextmanager
async def listening(app):
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, ws="none"))
    with bind("127.0.0.1", 0, Access()) as listener:
        task = asyncio.create_task(server.serve([listener]))
        try:
            async with client_for(listener.getsockname()[1]) as client:
                yield client
        finally:
            server.should_exit = True
            await task


def retune(folder, threshold):
    """Saves another version with the same models, and returns its name."""
    write_folder(fitted := tuned(read_folder(folder), {"gate": {"threshold": threshold}}, None), folder)
    return fitted.fingerprint
