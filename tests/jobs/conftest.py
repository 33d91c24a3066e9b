import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.jobs import stand_in
from tests.tables.files import delimited
from ucpof.cli import main

ROOT = Path(__file__).parents[2]


class Desk:
    """A folder in which `ucpof classify` runs with the stand-in. `scored` has the latest run's texts."""

    def __init__(self, capsys):
        self._capsys = capsys
        self.scored = []
        self.fault = lambda text: None
        self.out = self.err = ""

    def tickets(self, texts):
        rows = [("id", "text"), *((f"{number:03}", text) for number, text in enumerate(texts))]
        Path("in.csv").write_bytes(delimited(rows).encode())

    def classify(self, *flags, out="out.jsonl", folder="one", table="in.csv"):
        return self.run("classify", folder, table, "--out", out, *flags)

    def run(self, *arguments):
        self.scored.clear()
        status = main(list(map(str, arguments)))
        self.out, self.err = self._capsys.readouterr()
        return status

    def classify_apart(self, *flags, out="out.jsonl", stop="", environment=os.environ, **options):
        command = [sys.executable, "-m", "tests.jobs.stand_in", "classify", "one", "in.csv", "--out", out]
        command += flags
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


@pytest.fixture
def real_desk(tmp_path, monkeypatch, capsys):
    """With the real classifier."""
    (tmp_path / "März 数据").mkdir()
    monkeypatch.chdir(tmp_path / "März 数据")
    return Desk(capsys)


@pytest.fixture
def desk(real_desk, monkeypatch):
    stand_in.install(monkeypatch.setattr)
    monkeypatch.setattr(stand_in.Classifier, "meet", real_desk.meet)
    return real_desk
