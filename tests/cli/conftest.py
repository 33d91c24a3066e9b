import csv
import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.sample_data import LABELS, NEW_LABELS, NEW_TEXTS, TEXTS
from ucpof.cli import main


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Shell:
    """Runs commands in a folder with examples.csv, labelled.csv, tiny.toml and the classifier `tickets`."""

    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, *arguments, status=0):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        result = Result(code, *self._capsys.readouterr())
        assert result.status == status, result.err
        return result

    def write(self, name, rows, header=("text", "label")):
        with Path(name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([header, *rows])
        return name

    def read(self, name):
        with Path(name).open(newline="", encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))

    def saved(self, folder="tickets"):
        return {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*")}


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
