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
from ucpof import Classifier, Config, LabelSpec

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


def test_the_page_has_what_the_tutorial_says_to_press(pytestconfig):
    """`python -m scripts.pictures` follows that part in a browser."""
    docs, static = pytestconfig.rootpath / "docs", pytestconfig.rootpath / "ucpof/web/static"
    page = (docs / "tutorial.md").read_text(encoding="utf-8").partition("## With commands")[0]
    source = "".join(each.read_text(encoding="utf-8") for each in static.glob("screens/*.js"))
    names, pictures = re.findall(r"\*\*(.+?)\*\*", page), re.findall(r"\(([\w-]+\.png)\)", page)
    assert {bool(re.search(rf'[>"]\s*{name}\s*[<"]', source)) for name in names} == {True}
    assert {(docs / name).is_file() for name in pictures} == {True}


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
    page = (pytestconfig.rootpath / "docs/reference/python.md").read_text(encoding="utf-8")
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


MOODS = {
    "angry": "This is outrageous|I am furious|What a disgrace|Utterly useless|I have had enough|Shame on you|"
    "Your service is appalling|I am sick of this|Absolutely unacceptable|This makes my blood boil",
    "thankful": "Many thanks|You are wonderful|I really appreciate it|Bless you all|So kind of you|"
    "Much obliged|I am very grateful|You have been lovely|Cheers for the great help|What a brilliant team",
    "hurried": "It is urgent|Please hurry|I need it today|Time is running out|As soon as possible|"
    "No time to lose|The deadline is in an hour|Be quick|Right away please|It cannot wait",
}


async def test_fine_tuning_beats_the_frozen_embedder_on_held_out_rows(tickets):
    """The label is a ticket's mood, which its topic hides from a general embedder. Held-out moods are new."""
    topics = iter([*tickets[0], *tickets[1]])

    def rows(phrases, times):
        ends = [(end, mood) for mood, own in MOODS.items() for end in own.split("|")[phrases]] * times
        return [f"{next(topics)}. {end}." for end, _ in ends], [mood for _, mood in ends]

    examples, held_out, accuracy = rows(slice(5), 3), rows(slice(5, None), 10), []
    for finetune in (True, False):
        config = Config.load("fast", {"embedder.finetune": finetune})
        async with await Classifier.fit(*examples, config=config) as classifier:
            accuracy.append((await classifier.evaluate(*held_out)).accuracy)
    assert accuracy[0] > accuracy[1] + 0.05
