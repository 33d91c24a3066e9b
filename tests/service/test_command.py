"""`ucpof serve` as a process: its messages, its signals and its exit status."""

import asyncio
import itertools
import os
import re
import shutil
import signal
import socket
import sys
from collections import Counter
from contextlib import asynccontextmanager
from dataclasses import replace

import httpx
import pytest

from tests.sample_data import NEW_TEXTS
from tests.service.running import Running, client_for, retune, until
from ucpof import ConfigError
from ucpof.service.access import Access
from ucpof.service.app import Service
from ucpof.service.limits import Limits
from ucpof.service.reloader import Reloader
from ucpof.service.server import Server, bind

KEY = "sesame-1234"


@asynccontextmanager
async def serving(folder, **variables):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "ucpof", "serve", folder, "--port", "0", "--drain", "1"),
        stderr=asyncio.subprocess.PIPE,
        env=os.environ | {"UCPOF_SERVE_KEY": KEY} | variables,
    )
    try:
        port = re.match(rb"Listening on http://127\.0\.0\.1:(\d+)", await process.stderr.readline())[1]
        async with client_for(int(port)) as client:
            client.headers["Authorization"] = f"Bearer {KEY}"
            yield process, Running(client)
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")
async def test_under_load_five_reloads_and_a_sigterm_lose_no_request(own_folder, tmp_path):
    answered, texts = Counter(), itertools.cycle(NEW_TEXTS)

    async def caller(size):
        """It keeps asking until the port is closed. A connection that breaks is an error."""
        async with client_for(running.client.base_url.port) as client:
            client.headers = running.client.headers
            while True:
                try:
                    reply = await Running(client).classify(*itertools.islice(texts, size))
                except httpx.ConnectError:
                    return reply.headers["connection"]
                assert len(reply.json()["predictions"]) == size
                answered[reply.json()["version"]] += 1

    (current := tmp_path / "current").symlink_to(own_folder)
    async with serving(current) as (process, running):
        callers = asyncio.gather(*map(caller, (1, 1, 1, 2, 8)))
        assert (await running.client.get("/health")).status_code == 200
        await running.client.get("/v1/info")
        for count in range(1, 6):
            if count % 2:
                version = retune(folder := shutil.copytree(own_folder, tmp_path / str(count)), count)
                (tmp_path / "next").symlink_to(folder)
                (tmp_path / "next").replace(current)
            else:
                process.send_signal(signal.SIGHUP)
            await running.reaches(count, "ucpof_reloads_total", outcome="ok")
            await until(lambda version=version: answered[version] or callers.done())
        before = answered.total()
        process.send_signal(signal.SIGTERM)
        while (await running.client.get("/ready")).status_code != 503:
            await asyncio.sleep(0.01)
        async with client_for(running.client.base_url.port) as late:
            assert (await late.get("/health")).status_code == 200
        assert await callers == ["close"] * 5
        log = (await process.communicate())[1].decode()
    assert (process.returncode, len(answered)) == (0, 4)
    assert answered.total() >= before + 5
    assert [line.split()[0] for line in log.splitlines()] == ["Serving"] * 6 + ["Stopping,"]
    assert KEY not in log


def test_it_serves_an_export_where_torch_cannot_be_imported(ucpof, tmp_path, pytestconfig):
    ucpof("export", "tickets", "--out", "exported")
    expected = ucpof("classify", "exported", "--text", NEW_TEXTS[0], "--json").json
    for name in ("torch", "transformers"):
        (tmp_path / f"{name}.py").write_text("raise SystemError")

    async def ask():
        path = os.pathsep.join(map(str, [tmp_path, pytestconfig.rootpath]))
        async with serving("exported", PYTHONPATH=path) as (_, running):
            explained = await running.client.post("/v1/explain", json={"texts": NEW_TEXTS[:1]})
            return explained.json()["explanations"][0]["prediction"]

    assert asyncio.run(ask())["probabilities"] == pytest.approx(expected["probabilities"], abs=1e-4)


def test_it_says_why_it_cannot_start(ucpof, monkeypatch, tmp_path):
    monkeypatch.setattr(signal, "signal", lambda *_: signal.SIG_DFL)
    monkeypatch.setattr(sys, "setswitchinterval", lambda _: None)
    assert "does not exist" in ucpof("serve", "nowhere", status=2).err
    assert "is not a port" in ucpof("serve", "tickets", "--port", "70000", status=2).err
    with bind("127.0.0.1", 0, Access()) as taken:
        error = ucpof("serve", "tickets", "--port", taken.getsockname()[1], status=2).err
    assert re.search(r"Cannot listen on 127.0.0.1:\d+: .* Choose another --host or --port", error)
    error = ucpof("serve", "tickets", "--port", 0, "--set", f"model.path={tmp_path}", status=3).err
    assert error.splitlines()[-1].startswith("error: ")
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert 'pip install "ucpof[serve]"' in ucpof("serve", "tickets", status=2).err


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "192.0.2.7"])
def test_an_address_beyond_loopback_needs_a_key_or_to_be_public(monkeypatch, address):
    """No socket is opened."""
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It would listen."))
    with pytest.raises(ConfigError, match="Set UCPOF_SERVE_KEY, or pass --public"):
        bind(address, 0, Access())
    Access().check_address("::1")
    Access(public=True).check_address(address)
    monkeypatch.setenv("UCPOF_SERVE_KEY", KEY)
    Access().check_address(address)


async def test_after_sigterm_it_is_not_ready_but_answers_and_then_outlasts_no_deadline(tiny_folder):
    """One client asks for more than the sockets hold, and never reads."""
    service = Service(Reloader(tiny_folder, {}, 1), Limits(timeout=1), Access())
    version = await service.reloader.ready()
    version.info = replace(version.info, embedder="x" * 30_000_000)
    server = Server(service, drain=1)
    with bind("127.0.0.1", 0, Access()) as listener:
        port, task = listener.getsockname()[1], asyncio.create_task(server.serve_on(listener))
        with socket.create_connection(("127.0.0.1", port)) as deaf:
            deaf.sendall(b"GET /v1/info HTTP/1.1\r\nHost: localhost\r\n\r\n")
            await until(lambda: service.last_deadline)
            server.should_exit = service.draining = True
            await asyncio.sleep(0.2)
            async with client_for(port) as late:
                assert (await late.get("/ready")).status_code == 503
                assert (await late.post("/v1/classify", json={"texts": []})).status_code == 200
            await asyncio.wait_for(task, 60)
