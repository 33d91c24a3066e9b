"""The usual proxy variables hold, except for a server on this machine."""

import os

import httpx
import pytest

from tests.llm.backends.servers.apis import Vllm
from ucpof.errors import BackendError
from ucpof.llm.backends.servers import connection


@pytest.fixture(autouse=True)
def _no_proxies(monkeypatch):
    for variable in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(variable)


@pytest.mark.parametrize(
    ("url", "proxy"),
    [
        ("https://models.example", "http://secure.example:3128"),
        ("http://models.example", "http://any.example"),
        ("https://gpu.inside.example:8000", None),
        ("http://localhost:8080", None),
        ("http://[::1]:8080", None),
    ],
)
def test_the_proxy_is_chosen_by_scheme_and_host(monkeypatch, url, proxy):
    monkeypatch.setenv("HTTPS_PROXY", "secure.example:3128")
    monkeypatch.setenv("ALL_PROXY", "http://any.example")
    monkeypatch.setenv("NO_PROXY", "other.example,.inside.example")
    assert connection.proxy_for(httpx.URL(url)) == proxy


async def test_calls_go_through_the_proxy(serve, connect, served_model, monkeypatch):
    server = serve(api := Vllm(served_model))
    proxy = serve(lambda path, body: api(path.removeprefix(server.url), body))
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    monkeypatch.setattr(connection, "_LOOPBACK", ())
    await connect(server.url)
    assert proxy.calls[0].path == f"{server.url}/v1/models"
    assert server.calls == []


async def test_a_proxy_that_cannot_be_used_is_refused_unseen(serve, connect, served_model, monkeypatch):
    server = serve(Vllm(served_model))
    monkeypatch.setenv("HTTP_PROXY", server.url.replace("http://", "gopher://me:hunter22@"))
    monkeypatch.setattr(connection, "_LOOPBACK", ())
    with pytest.raises(BackendError, match="HTTP_PROXY") as caught:
        await connect(server.url)
    assert "hunter22" not in str(caught.value)
    assert caught.value.__context__ is None
