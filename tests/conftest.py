import asyncio
import gc
import json
import shutil
from pathlib import Path
from uuid import uuid4

import pytest
from hypothesis import HealthCheck, settings

from tests.sample_data import LABELS, NEW_LABELS, NEW_TEXTS, TEXTS
from tests.shell import Shell
from ucpof import Classifier, Config

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("UCPOF_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture(autouse=True)
def no_named_servers(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.getbasetemp() / "config" / uuid4().hex))
    monkeypatch.setattr("ucpof.system.addresses._named", set())


@pytest.fixture(autouse=True)
def quick_collections():
    """Opening or closing a model collects garbage, and walking all of torch takes longer than most tests."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def tiny_config(tmp_path_factory):
    from tests.tiny_models import save_embedder, save_language_model

    models = tmp_path_factory.mktemp("models")
    overrides = {
        "model.name": save_language_model(models / "language"),
        "model.precision": "float32",
        "model.device": "cpu",
        "embedder.name": save_embedder(models / "embedder"),
        "embedder.device": "cpu",
        "embedder.finetune": False,
        "retrieval.neighbors": 4,
        "fitting.layout_texts": 0,
        "gate.trigger_rate": 0.5,
    }
    return Config.load("cpu", overrides)


@pytest.fixture(scope="session")
def tiny_folder(tiny_config, tmp_path_factory):
    """Shared by all tests, so change only a copy: `own_folder`."""
    folder = tmp_path_factory.mktemp("fitted") / "tickets"
    asyncio.run(Classifier.fit(TEXTS, LABELS, config=tiny_config)).save(folder)
    return folder


@pytest.fixture
def own_folder(tiny_folder, tmp_path):
    return shutil.copytree(tiny_folder, tmp_path / "tickets")


@pytest.fixture
async def classifier(tiny_folder):
    async with Classifier.load(tiny_folder) as opened:
        yield opened


@pytest.fixture
def ucpof(tmp_path, monkeypatch, capsys, tiny_config, tiny_folder):
    monkeypatch.chdir(tmp_path)
    shell = Shell(capsys)
    shell.write("examples.csv", zip(TEXTS, LABELS, strict=True))
    shell.write("labelled.csv", zip(NEW_TEXTS, NEW_LABELS, strict=True))
    settings = [
        f"{table}.{key} = {json.dumps(value)}"
        for table, values in tiny_config.model_dump(exclude_defaults=True).items()
        for key, value in values.items()
    ]
    Path("tiny.toml").write_text("\n".join(settings), encoding="utf-8")
    shutil.copytree(tiny_folder, "tickets")
    return shell
