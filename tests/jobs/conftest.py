import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.jobs import stand_in
from tests.jobs.stand_in import fit_stand_in
from tests.sample_data import LABELS, TEXTS
from tests.tables.files import delimited
from ucpof.cli import main
from ucpof.llm.backends import open_backend
from ucpof.llm.policy import UNFITTED
from ucpof.model.scorer import Rules
from ucpof.scoring.calibration import Abstention
from ucpof.training.saving import write_folder

ROOT = Path(__file__).parents[2]


class Desk:
    """A folder in which `ucpof classify` runs. `scored` has the texts that the stand-in model last got."""

    def __init__(self, capsys):
        self._capsys = capsys
        self.folder, self.open_backend = None, open_backend
        self.scored = []
        self.fault = lambda text: None
        self.out = self.err = ""

    def tickets(self, texts):
        rows = [("id", "text"), *((f"{number:03}", text) for number, text in enumerate(texts))]
        Path("in.csv").write_bytes(delimited(rows).encode())

    def classify(self, *flags, out="out.jsonl", folder=None, table="in.csv"):
        return self.run("classify", folder or self.folder, table, "--out", out, *flags)

    def run(self, *arguments):
        self.scored.clear()
        status = main(list(map(str, arguments)), self.open_backend)
        self.out, self.err = self._capsys.readouterr()
        return status

    def classify_apart(self, *flags, out="out.jsonl", stop="", environment=os.environ, **options):
        command = [sys.executable, "-m", "tests.jobs.stand_in", "classify", self.folder, "in.csv"]
        command += ["--out", out, *flags]
        environment = environment | {"PYTHONPATH": str(ROOT), "STOP": stop}
        done = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=300, **options
        )
        self.out, self.err = done.stdout, done.stderr
        return done.returncode

    def rows(self, name="out.jsonl"):
        return [json.loads(line) for line in Path(name).read_text("utf-8").splitlines()]

    def files(self):
        return sorted(path.name for path in Path().iterdir())

    def meet(self, text):
        self.fault(text)
        self.scored.append(text)


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    """Two zero-shot classifiers, which need no embedder and so no torch."""
    root = tmp_path_factory.mktemp("zero-shot")
    write_folder(fit_stand_in({}), root / "one")
    write_folder(fit_stand_in({"prompt.task": "Sort each text."}), root / "two")
    return root


@pytest.fixture(scope="session")
def reflecting_folder(tiny_config, tmp_path_factory):
    """It reflects on questions, and abstains where they have two marks."""
    changes = {"embedder.name": tiny_config.embedder.name, "retrieval.neighbors": 1}
    fitted = fit_stand_in(changes, TEXTS, LABELS)
    folder = tmp_path_factory.mktemp("reflecting")
    rules = Rules(policy=replace(UNFITTED["last_pass"], threshold=-1)).abstaining(Abstention(0.45, -1))
    write_folder(fitted.with_rules(rules), folder)
    return folder


@pytest.fixture
def real_desk(tmp_path, monkeypatch, capsys):
    """With the language model that a classifier's folder names."""
    (tmp_path / "März 数据").mkdir()
    monkeypatch.chdir(tmp_path / "März 数据")
    return Desk(capsys)


@pytest.fixture
def desk(real_desk, folders):
    """With the stand-in model, and a zero-shot classifier."""
    real_desk.folder, real_desk.open_backend = folders / "one", stand_in.Model(real_desk.meet).open
    return real_desk
