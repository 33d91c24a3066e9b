"""A key goes to the one address that the environment names, and shows up nowhere else."""

import logging
import traceback

import pytest

from tests.llm.backends.servers.apis import Vllm
from tests.llm.backends.servers.stand_in import Reply
from ucpof import Classifier, Config
from ucpof.cli import main
from ucpof.errors import BackendError, ConfigError
from ucpof.llm.backends.servers.keys import key_for

KEY = "test-Xq7Lw93Rt5Zb20Hn"


def leaks(text):
    return any(KEY[start : start + 8] in text for start in range(len(KEY) - 7))


@pytest.fixture
def trust(monkeypatch):
    def set_variables(url):
        monkeypatch.setenv("UCPOF_API_KEY", KEY)
        monkeypatch.setenv("UCPOF_API_URL", url)

    return set_variables


@pytest.mark.parametrize(
    ("url", "sent"),
    [
        ("https://gateway.example/ours", True),
        ("https://GATEWAY.example:443/ours/v1/", True),
        ("https://gateway.example/theirs", False),
        ("https://gateway.example/ours/../theirs", False),
        ("https://gateway.example/ours-too", False),
        ("https://gateway.example:8443/ours", False),
        ("https://gateway.example.other.example/ours", False),
        ("http://gateway.example/ours", False),
    ],
)
def test_a_key_belongs_to_one_scheme_host_port_and_path(trust, url, sent):
    trust("https://gateway.example/ours/v1")
    assert key_for(url) == (KEY if sent else None)


def test_the_openai_key_belongs_to_openai_or_to_its_base_url(monkeypatch):
    addresses = [Config.load("openai").model.url, "https://gateway.example"]
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert [key_for(url) for url in addresses] == [KEY, None]
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.example/v1")
    assert [key_for(url) for url in addresses] == [None, KEY]


def test_a_key_is_sent_and_reaches_no_file_or_log(serve, trust, served_model, fit_folder, tmp_path, caplog):
    server = serve(Vllm(served_model))
    trust(server.url)
    with caplog.at_level(logging.DEBUG):
        fit_folder(tmp_path, {"model.url": server.url, "fitting.traces": 0})
    assert {call.authorization for call in server.calls} == {f"Bearer {KEY}"}
    assert server.url in (tmp_path / "classifier.json").read_text("utf-8")
    assert not any(leaks(file.read_bytes().decode("latin-1")) for file in tmp_path.iterdir())
    assert server.url in caplog.text
    assert not leaks(caplog.text)


@pytest.mark.parametrize("named", [True, False])
def test_a_folder_from_someone_else_gets_no_key_to_its_own_server(
    serve, trust, served_model, folder, tmp_path, monkeypatch, named
):
    ours, theirs = (serve(Vllm(served_model, max_logprobs=50)) for _ in range(2))
    Classifier.load(folder, {"model.url": theirs.url}).save(tmp_path)
    trust(ours.url if named else "")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert main(["classify", str(tmp_path), "--text", "my parcel"]) == 0
    assert theirs.calls
    assert not leaks(repr(theirs.calls))


async def test_a_redirect_does_not_take_the_key_along(serve, trust, connect, served_model):
    theirs = serve(Vllm(served_model))
    ours = serve(lambda path, _: Reply({}, 307, {"Location": theirs.url + path}))
    trust(ours.url)
    with pytest.raises(BackendError, match="redirects"):
        await connect(ours.url)
    assert theirs.calls == []


@pytest.mark.parametrize("status", [200, 400, 401, 404, 429, 500])
async def test_a_key_that_the_server_repeats_reaches_no_error_or_log(serve, trust, connect, caplog, status):
    said = {"error": {"message": f"Bad header 'Bearer {KEY}' ({KEY[:12]}***)"}, "data": KEY}
    server = serve(lambda *_: Reply(said, status, {"X-Seen": KEY}, reason=KEY))
    trust(server.url)
    with caplog.at_level(logging.DEBUG), pytest.raises(BackendError) as caught:
        await connect(server.url, retry_seconds=0.2)
    assert "[key]" in caplog.text
    assert not leaks(caplog.text)
    error = caught.value
    while error:
        assert not leaks("".join(traceback.format_exception(error)))
        error = error.__context__


async def test_a_missing_key_and_a_wrong_one_are_told_apart(serve, trust, connect):
    server = serve(lambda *_: Reply({}, 401))
    with pytest.raises(BackendError, match=r"wants a key.*UCPOF_API_KEY.*UCPOF_API_URL"):
        await connect(server.url)
    trust(server.url)
    with pytest.raises(BackendError, match="did not accept the key"):
        await connect(server.url)


def test_a_key_that_fits_no_header_is_refused_unseen(trust, monkeypatch):
    trust("https://gateway.example")
    monkeypatch.setenv("UCPOF_API_KEY", f"{KEY}\né")
    with pytest.raises(ConfigError, match="UCPOF_API_KEY") as caught:
        key_for("https://gateway.example")
    assert not leaks(str(caught.value))


@pytest.mark.parametrize("url", [f"https://me:{KEY}@gateway.example", f"https://gateway.example/?key={KEY}"])
def test_an_address_that_holds_a_key_is_refused_unseen(url):
    with pytest.raises(ConfigError, match="a key goes in UCPOF_API_KEY") as caught:
        Config().updated({"model.url": url})
    assert not leaks("".join(traceback.format_exception(caught.value)))


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        (
            "You are not allowed to request logprobs from this model",
            "logprobs from this model.*chat preset",
        ),
        ("Project does not have access to this model", r"does not have access.*model\.name"),
        ("The key test-***20Hn is disabled", r"did not accept the key \(403\)\. Check the key\.$"),
    ],
)
async def test_a_403_is_blamed_on_the_key_only_where_it_is_about_the_key(serve, trust, connect, said, shown):
    server = serve(lambda *_: Reply({"error": {"message": said}}, 403))
    trust(server.url)
    with pytest.raises(BackendError, match=shown):
        await connect(server.url, backend="chat")
