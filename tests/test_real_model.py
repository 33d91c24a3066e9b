"""The cpu preset's own models, on the demo tickets."""

import asyncio
import csv
import os
import subprocess
import sys

import pytest

from ucpof import Classifier, Config

pytestmark = pytest.mark.real_model

PLAIN_CASES = {
    "Where is my parcel? It is a week late": "delivery",
    "I can't remember my password": "account",
    "I need a copy of last month's invoice": "billing",
    "The buckle snapped and the fabric is torn": "faulty_item",
}


@pytest.fixture(scope="module")
def folder(pytestconfig, tmp_path_factory):
    with (pytestconfig.rootpath / "examples/tickets.csv").open(encoding="utf-8") as file:
        _, *rows = csv.reader(file)
    quick = {
        "embedder.finetune": False,
        "fitting.traces": 0,
        "fitting.shot_candidates": 4,
        "retrieval.neighbors": 3,
        "gate.threshold": -10,
    }
    classifier = asyncio.run(Classifier.fit(*zip(*rows, strict=True), config=Config.load("cpu", quick)))
    classifier.save(path := tmp_path_factory.mktemp("real") / "tickets")
    return path


async def test_plain_cases_are_right_and_the_revisions_are_pinned(folder):
    async with Classifier.load(folder) as classifier:
        predictions = await classifier.classify_many(list(PLAIN_CASES))
    assert [(p.label, p.reflected) for p in predictions] == [(label, True) for label in PLAIN_CASES.values()]
    assert (len(classifier.config.model.revision), len(classifier.config.embedder.revision)) == (40, 40)


def test_a_saved_classifier_needs_no_network_once_its_models_are_cached(folder):
    script = (
        "import socket, sys\nfrom ucpof.cli import main\n"
        "socket.getaddrinfo = lambda host, *_, **__: sys.exit(f'looked up {host}')\n"
        "sys.exit(main(sys.argv[1:]))"
    )
    command = [sys.executable, "-c", script, "classify", folder, "--text", "I can't remember my password"]
    environment = {name: value for name, value in os.environ.items() if name != "HF_HUB_OFFLINE"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "account\n"), done.stderr


async def test_the_model_alone_sorts_texts_by_label_names():
    cases = {
        "The striker scored twice and her team won the cup final": "sports",
        "Simmer the onions in butter, then add the rice and stock": "cooking",
        "The senate passed the bill after the opposition walked out": "politics",
    }
    async with await Classifier.fit(
        label_set=sorted(cases.values()), config=Config.load("cpu")
    ) as classifier:
        assert [p.label for p in await classifier.classify_many(list(cases))] == list(cases.values())
