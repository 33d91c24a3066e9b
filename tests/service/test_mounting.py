"""`create_app` inside a user's own app, which sends it no lifespan events."""

import asyncio
import shutil

import httpx
import pytest
from fastapi import FastAPI

from tests.service.running import listening, retune
from ucpof import ConfigError, FolderError, create_app
from ucpof.training.saving import read_folder, write_folder

BODY = {"texts": ["my parcel has not arrived"]}


async def test_mounted_apps_open_at_their_first_request_and_reload(own_folder, tiny_folder):
    app = FastAPI()
    app.middleware("http")(lambda request, call_next: call_next(request))
    app.mount("/one", create_app(own_folder))
    app.mount("/two", create_app(tiny_folder))
    async with listening(app) as client:
        assert (await client.post("/one/v1/classify", json=BODY)).json()["predictions"][0][
            "label"
        ] == "shipping"
        assert "shipping" not in (await client.get("/two/metrics")).text
        assert (await client.get("/one/openapi.json")).json()["servers"] == [{"url": "/one"}]
        new = retune(own_folder, 1e9)
        async with asyncio.timeout(60):
            while (await client.post("/one/v1/classify", json=BODY)).json()["version"] != new:
                await asyncio.sleep(0.02)
            while (await client.get("/two/ready")).status_code != 200:
                await asyncio.sleep(0.02)


async def test_with_its_lifespan_passed_on_it_opens_at_start_up(tiny_folder, caplog):
    caplog.set_level("INFO", "ucpof")
    tickets = create_app(tiny_folder)
    app = FastAPI(lifespan=tickets.router.lifespan_context)
    app.mount("/tickets", tickets)
    async with listening(app) as client, asyncio.timeout(60):
        while "Serving version" not in caplog.text:
            await asyncio.sleep(0.02)
        assert (await client.get("/tickets/ready")).status_code == 200


def test_it_serves_one_event_loop_after_another_and_recovers_from_a_missing_model(own_folder, tmp_path):
    """Starlette's TestClient starts a loop for each request."""
    fitted, moved = read_folder(own_folder), tmp_path / "moved"
    write_folder(fitted.with_model(config=fitted.config.updated({"model.path": moved})), own_folder)
    moved.mkdir()
    app = create_app(own_folder)

    async def status():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test") as client:
            return (await client.post("/v1/classify", json=BODY)).status_code

    assert asyncio.run(status()) == 503
    shutil.copytree(fitted.config.model.name, moved, dirs_exist_ok=True)
    assert [asyncio.run(status()) for _ in range(2)] == [200, 200]


def test_a_wrong_folder_or_limit_is_an_error_at_once(tiny_folder, tmp_path):
    with pytest.raises(FolderError, match="holds no classifier"):
        create_app(tmp_path)
    with pytest.raises(ConfigError, match="timeout must be a number above 0"):
        create_app(tiny_folder, timeout=0)
