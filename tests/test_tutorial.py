"""Runs the tutorial as it is written, in the shell and in Python, with the real embedder."""

import csv
import re
import shlex
import shutil
import subprocess
import sys
from operator import itemgetter

import numpy as np
import pytest

from tests.shell import Shell
from ucpof import NO_LABEL, Classifier, Config, LabelSpec

pytestmark = pytest.mark.real_model


def test_the_tutorial_leads_from_an_export_to_a_guarantee(pytestconfig, tmp_path, monkeypatch, capsys):
    page = (pytestconfig.rootpath / "docs/tutorial.md").read_text(encoding="utf-8")
    monkeypatch.chdir(shutil.copytree(pytestconfig.rootpath / "examples/tutorial", tmp_path / "tutorial"))
    for command, shown in re.findall(r"^\$ (.+)\n([^$`\n]*)", page, re.MULTILINE):
        program, *arguments = shlex.split(command)
        if program == "python":
            subprocess.run([sys.executable, *arguments], check=True)
            continue
        result = Shell(capsys)(*arguments)
        assert shown
        assert wording(shown) in wording(result.out + result.err), command
    assert Classifier.load("tickets").error_guarantee == 0.1


def wording(text):
    """Figures differ between processors."""
    return re.sub(r"[\d., ]+", " ", text)


def column(root, name, *keys):
    with (root / "examples/tutorial" / name).open(encoding="utf-8") as file:
        return [itemgetter(*keys)(row) for row in csv.DictReader(file)]


@pytest.fixture
def tickets(pytestconfig):
    """The export and next week's texts, each with their labels."""
    answers = dict(column(pytestconfig.rootpath, "answer_key.csv", "id", "label"))
    return [
        {text: answers[key] for key, text in column(pytestconfig.rootpath, name, "id", "text")}
        for name in ("export.csv", "next_week.csv")
    ]


async def test_the_same_workflow_runs_from_python(pytestconfig, tickets, tmp_path, monkeypatch):
    page = (pytestconfig.rootpath / "docs/python.md").read_text(encoding="utf-8")
    [code] = [
        block for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "def workflow" in block
    ]
    exec(code, manual := {})
    monkeypatch.chdir(tmp_path)
    export, next_week = tickets
    labels = [
        LabelSpec(*row)
        for row in column(pytestconfig.rootpath, "labels.csv", "label", "label", "description")
    ]

    predictions = await manual["workflow"](labels, list(export), list(next_week), (export | next_week).get)
    saved = Classifier.load("tickets")
    assert (saved.error_guarantee, saved.info.sampled, len(saved.examples)) == (0.1, 110, 60)
    wrong = [
        p.label != label for p, label in zip(predictions, export.values(), strict=True) if not p.abstained
    ]
    assert len(wrong) > len(export) / 2
    assert np.mean(wrong) < 0.1


async def test_fine_tuning_beats_the_frozen_embedder_on_held_out_rows(tickets):
    rows = [row for some in tickets for row in some.items() if row[1] != NO_LABEL]
    examples, held_out = (list(zip(*some, strict=True)) for some in (rows[:100], rows[100:]))
    found = []
    for finetune in (True, False):
        config = Config.load("fast", {"embedder.finetune": finetune})
        async with await Classifier.fit(*examples, config=config) as classifier:
            found.append(await classifier.evaluate(*held_out))
    fine_tuned, frozen = found
    print(fine_tuned.accuracy, frozen.accuracy, fine_tuned.brier, frozen.brier)
    assert fine_tuned.accuracy > frozen.accuracy
    assert fine_tuned.brier < frozen.brier
