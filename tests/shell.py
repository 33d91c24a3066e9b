"""The `ucpof` command, run in the tests' own process."""

import csv
import json
import re
from dataclasses import dataclass
from pathlib import Path

from ucpof.cli import main
from ucpof.llm.backends import open_backend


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
        self.open_backend = open_backend

    def __call__(self, *arguments, status=0):
        try:
            code = main([str(argument) for argument in arguments], self.open_backend)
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

    def fitted(self, folder):
        """As `saved`, without the speeds that fitting measured."""
        files = self.saved(folder)
        manifest = json.loads(files.pop("classifier.json"))
        manifest["classifier"]["speeds"] = None
        manifest["classifier"]["summary"] = re.sub(
            r"\S+ texts a second| +", "", manifest["classifier"]["summary"]
        )
        return files, manifest
