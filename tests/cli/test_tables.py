"""What the commands say of a table, remember of it and refuse in it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.sample_data import LABELS, NEW_TEXTS, TEXTS
from ucpof import Classifier

FIT = ("--out", "new", "--config", "tiny.toml")
FIRST = f"The first is {TEXTS[0]!r}."


def corrected(ucpof, name):
    """The sheet, in which someone has moved the first example to another label."""
    sheet = ucpof.read(name)
    [row] = (row for row in sheet if TEXTS[0] in str(row))
    return ucpof.write(name, [(row | {"correct_label": "billing"}).values()], row)


def test_later_commands_read_the_columns_that_fit_was_given(ucpof):
    rows = [(f"Case {n}", *pair, "open") for n, pair in enumerate(zip(TEXTS, LABELS, strict=True))]
    export = ucpof.write("export.csv", rows, ("text", "message", "team", "label"))
    said = ucpof("fit", export, *FIT, "--text-column", 2, "--label-column", "team").err
    assert said.index(f"Read 30 rows of export.csv. The text is in 'message'. {FIRST}") < said.index(
        "Measuring"
    )
    assert "Labels in 'team': 'shipping' (10), 'billing' (10), 'account_access' (10)." in said

    assert "30 there already" in ucpof("add", "new", export).out
    assert "Labels in 'team'" in ucpof("evaluate", "new", export, "--limit", 2).err
    assert f"'message'. {FIRST}" in ucpof("classify", "new", export, "--out", "answers.csv").err
    assert "Read 30 rows" in ucpof("review", "answers.csv", "--limit", 30, "--out", "sheet.csv").err
    assert "0 added, 1 relabelled" in ucpof("add", "new", corrected(ucpof, "sheet.csv"), "--dry-run").out

    plain = ucpof("add", "new", "examples.csv")
    assert "30 there already" in plain.out
    assert "examples.csv has no column 'message'" in plain.err


def test_a_nested_text_is_found_again_in_a_review_sheet(ucpof):
    tasks = [{"data": {"body": t}, "tags": [label]} for t, label in zip(TEXTS, LABELS, strict=True)]
    Path("tasks.json").write_text(json.dumps(tasks))
    ucpof("fit", "tasks.json", *FIT, "--text-column", "data.body", "--label-column", "tags.0")
    assert FIRST in ucpof("classify", "new", "tasks.json", "--out", "answers.jsonl").err
    ucpof("review", "answers.jsonl", "--limit", 30, "--out", "sheet.csv")
    assert "0 added, 1 relabelled" in ucpof("add", "new", corrected(ucpof, "sheet.csv")).out


def test_a_position_in_a_table_without_a_header_is_not_remembered(ucpof):
    rows = list(zip(LABELS, TEXTS, strict=True))
    ucpof("fit", ucpof.write("a.csv", rows[1:], rows[0]), *FIT, "--text-column", 2, "--label-column", 1)
    flipped = ucpof.write("b.csv", [row[::-1] for row in rows[1:]], rows[0][::-1])
    assert "30 there already" in ucpof("add", "new", flipped).out


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("biling", "billing"),
        ("Shpiping", "shipping"),
        ("acount acces", "account_access"),
        ("billings", "billing"),
    ],
)
def test_a_misspelt_label_in_a_review_sheet_saves_nothing(ucpof, typed, meant):
    before = ucpof.saved()
    ucpof.write("sheet.csv", zip(NEW_TEXTS, ["billing", typed], strict=False), ("text", "correct_label"))
    said = ucpof("add", "tickets", "sheet.csv", status=2).err
    assert f"sheet.csv, line 3: {typed!r}. Did you mean {meant!r}?" in said
    assert "--new-label" in said
    assert ucpof.saved() == before


@pytest.mark.parametrize("typed", ["ok", "?", "-", "#N/A", "02-Jan", "7"])
def test_a_note_in_a_review_sheet_becomes_no_label(ucpof, typed):
    before = ucpof.saved()
    ucpof.write("sheet.csv", zip(NEW_TEXTS, ["billing", typed], strict=False), ("text", "correct_label"))
    assert f"sheet.csv, line 3: {typed!r}.\n" in ucpof("add", "tickets", "sheet.csv", status=2).err
    assert ucpof.saved() == before


def test_each_new_label_of_a_review_sheet_needs_confirming(ucpof):
    labels = ["returns", "1-2", "shopping"]
    ucpof.write("sheet.csv", zip(NEW_TEXTS, labels, strict=False), ("text", "correct_label"))
    flags = [part for label in labels for part in ("--new-label", label)]
    said = ucpof("add", "tickets", "sheet.csv", *flags[:4], status=2).err
    assert "line 4: 'shopping'" in said
    assert "line 2" not in said
    ucpof("add", "tickets", "sheet.csv", *flags)
    assert list(Classifier.load("tickets").labels[3:]) == labels

    ucpof.write("sheet.csv", [(NEW_TEXTS[5], "02-Jan")], ("text", "correct_label"))
    assert "made a date" in ucpof("add", "tickets", "sheet.csv", status=2).err


@pytest.mark.parametrize("name", ["traces.jsonl", "traces.json5"])
def test_a_result_needs_its_whole_extension(ucpof, name):
    assert "must end in .json" in ucpof("trace", "tickets", "labelled.csv", "--out", name, status=2).err


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="Only Linux has a device that is always full.")
@pytest.mark.parametrize("flag", ["--version", "--help"])
def test_a_full_standard_output_is_an_error_without_a_traceback(flag):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            [sys.executable, "-m", "ucpof", flag],
            stdout=full,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"PYTHONUNBUFFERED": "", "LC_ALL": "C"},
        )
    assert (done.returncode, done.stderr) == (
        2,
        "error: Cannot write to standard output: No space left on device.\n",
    )
