"""Texts go only to an address that the user has named. A stand-in on loopback plays the remote server."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.llm.backends.servers.apis import Vllm
from ucpof import Classifier, Config, ConfigError
from ucpof.system import addresses


@pytest.fixture
def theirs(ucpof, serve, served_model, folder, monkeypatch):
    """The server, which the folder `theirs` names."""
    monkeypatch.setattr(addresses, "is_loopback", lambda _: False)
    server = serve(Vllm(served_model, max_logprobs=50))
    manifest = shutil.copytree(folder, Path("theirs")) / "classifier.json"
    saved = json.loads(manifest.read_bytes())
    saved["classifier"]["config"]["model"]["url"] = server.url
    manifest.write_text(json.dumps(saved))
    return server


def classify(ucpof, *options, status=0):
    return ucpof("classify", "theirs", "--text", "my parcel", *options, status=status)


def test_no_command_reaches_a_folders_address_until_it_is_given_once(ucpof, theirs):
    ucpof("info", "theirs")
    for command in (
        "evaluate theirs labelled.csv",
        "refit theirs",
        "classify theirs labelled.csv --out out.csv",
    ):
        assert f"model.url={theirs.url}" in ucpof(*command.split(), status=2).err
    assert theirs.calls == []
    classify(ucpof, "--set", f"model.url={theirs.url}/v1")
    addresses._named.clear()  # As in a new process.
    classify(ucpof)
    Path(os.environ["XDG_CONFIG_HOME"], "ucpof/servers.txt").unlink()
    classify(ucpof, status=2)


@pytest.mark.parametrize("variable", ["UCPOF_API_URL", "OPENAI_BASE_URL"])
def test_the_environment_names_one_address_and_no_other_path_of_its_host(
    ucpof, theirs, monkeypatch, variable
):
    monkeypatch.setenv(variable, f"{theirs.url}/ours")
    classify(ucpof, status=2)
    monkeypatch.setenv(variable, theirs.url)
    classify(ucpof)


def test_a_settings_file_names_it_even_where_nothing_can_be_written(ucpof, theirs, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(Path("tiny.toml").resolve()))
    Path("own.toml").write_text(f"model.url = '{theirs.url}'")
    Config.load("own.toml")
    classify(ucpof)


async def test_passing_a_folders_settings_along_confirms_nothing(theirs, folder):
    Classifier.load("theirs", {"model.url": ""}).save("theirs", with_overrides=False)
    loaded = Classifier.load("theirs")
    await loaded.compare(Classifier.load(folder))
    with pytest.raises(ConfigError, match="have not given"):
        await Classifier.fit(["a", "b"], ["x", "y"], config=loaded.config.updated({"seed": 1}))
    assert (theirs.calls, addresses.named_servers()) == ([], set())


@pytest.mark.parametrize(
    ("url", "remote"),
    [
        ("http://localhost:8080", False),
        ("http://[::1]:8080/v1", False),
        ("http://127.0.0.1.models.example", True),
        ("https://localhost.example/127.0.0.1", True),
    ],
)
def test_only_loopback_needs_no_naming(url, remote):
    assert addresses.is_remote(url) == remote
