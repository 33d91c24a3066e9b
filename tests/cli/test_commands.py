"""fit, classify, prompt, trace and tune, as a user runs them."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.sample_data import LABELS, NEW_TEXTS, TEXTS
from ucpof import Classifier, Traces
from ucpof.cli import _COMMANDS


def test_help_imports_nothing_heavy():
    script = (
        "import contextlib, sys\nfrom ucpof.cli import main\n"
        f"for words in [[], *([name] for name in {_COMMANDS})]:\n"
        "    with contextlib.suppress(SystemExit): main([*words, '--help'])\n"
        "sys.exit(' '.join({'torch', 'transformers', 'faiss', 'sklearn'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("usage: ucpof") == 1 + len(_COMMANDS)


def test_csv_json_lines_and_python_fit_the_same_classifier(ucpof):
    rows = [json.dumps({"text": text, "label": label}) for text, label in zip(TEXTS, LABELS, strict=True)]
    Path("examples.jsonl").write_text("\n".join(rows))
    for name in ("examples.csv", "examples.jsonl"):
        result = ucpof("fit", name, "--out", "new", "--config", "tiny.toml", "--overwrite")
        assert result.out.startswith("Fitted 3 labels on 30 examples")
        assert "Measuring: " in result.err
        assert ucpof.fitted("new") == ucpof.fitted("tickets")


def test_with_no_config_the_preset_is_chosen_and_named(ucpof, tiny_config, monkeypatch):
    monkeypatch.setattr("ucpof.system.devices.free_memory", lambda device: 2**30)
    Path("labels.txt").write_text("shipping\nbilling\n")
    result = ucpof(
        "fit", "--labels", "labels.txt", "--out", "new", "--set", f"model.name={tiny_config.model.name}"
    )
    assert "Using the cpu preset" in result.err
    assert "zero-shot" in result.out
    assert ucpof("classify", "new", "--text", "hello").out in ("shipping\n", "billing\n")


def test_one_text_gets_the_answer_of_the_api(ucpof):
    expected = asyncio.run(Classifier.load("tickets").classify(NEW_TEXTS[0]))
    assert ucpof("classify", "tickets", "--text", NEW_TEXTS[0], "--json").json == expected.to_dict()
    assert ucpof("classify", "tickets", "--text", NEW_TEXTS[0]).out == f"{expected.label}\n"


def test_the_prompt_is_printed_and_cannot_steer_the_terminal(ucpof):
    first = ucpof("prompt", "tickets", "--text", "hello \u202e there").out
    assert first.endswith("Label:\n")
    assert "\u202e" not in first
    assert ucpof("prompt", "tickets", "--reflection").out.count("Text:") == first.count("Text:") + 4


def test_an_error_that_quotes_a_file_cannot_steer_the_terminal(ucpof):
    ucpof.write("odd.csv", [("a", "b", "c")], header=("x\x1b[2J", "y", "z"))
    assert "\x1b" not in ucpof("fit", "odd.csv", "--out", "new", status=2).err


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit --out new", "Give a file of EXAMPLES"),
        ("fit missing.csv --out new", "missing.csv"),
        ("fit examples.csv --out tickets", "pass --overwrite"),
        ("fit examples.csv --out examples.csv/new", "is a file"),
        ("fit examples.csv --out new --set shots.cuont=2", "Did you mean shots.count"),
        ("fit examples.csv --out new --set shots.count", "KEY=VALUE"),
        ("fit examples.csv --out new --config cpu_large", "Did you mean 'cpu-large'"),
        ("classify nowhere --text hello", "nowhere does not exist"),
        ("classify tickets --text hello --set shots.count=1", "needs a new fit"),
        ("classify tickets --text=", "empty"),
        ("evaluate tickets labelled.csv --limit 0", "whole number"),
        ("evaluate tickets labelled.csv --report labelled.csv", "must end in .html"),
        ("evaluate tickets labelled.csv --report no/such.html", "Cannot write"),
        ("tune tickets --trigger-rate 30", "0.05 or 5%"),
        ("tune tickets --threshold nan", "finite"),
        ("tune tickets --max-error 0", "abstention.max_error"),
        ("tune tickets --max-error 0.05", "--hold-out 20%"),
        ("tune tickets --traces labelled.csv", "labelled.csv"),
        ("trace tickets examples.csv --out traces.json", "learnt from all of these texts"),
        ("review labelled.csv --out sheet.csv", "Give a file of a classifier's answers"),
        ("add tickets examples.csv --remove", "every example"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(ucpof, command, cause):
    before = ucpof.saved(), sorted(Path().iterdir())
    result = ucpof(*command.split(), status=2)
    assert cause in result.err
    assert (result.out, ucpof.saved(), sorted(Path().iterdir())) == ("", *before)


def test_a_missing_model_is_the_backends_fault(ucpof):
    result = ucpof("fit", "examples.csv", "--out", "new", "--set", "model.name=./no/model", status=3)
    assert "'./no/model' does not exist" in result.err


def test_tune_prints_the_trade_off_and_saves_unless_it_is_a_dry_run(ucpof):
    before = ucpof.saved()
    table = ucpof(
        "tune", "tickets", "--trigger-rate", "100%", "--review-rate", 0, "--dry-run"
    ).out.splitlines()
    assert table[1].split("  ")[:2] == ["threshold", "trigger rate"]
    assert (table[2].split()[1], table[-1].split()[1], table[-1].split()[-1]) == ("0.0%", "100.0%", "chosen")
    assert ucpof.saved() == before

    assert (
        ucpof("tune", "tickets", "--trigger-rate", 1, "--review-rate", 1, "--json").json["trigger_rate"] == 1
    )
    answer = ucpof("classify", "tickets", "--text", TEXTS[0], "--json").json
    assert (answer["reflected"], answer["abstained"], answer["label"]) == (True, True, LABELS[0])


def test_traces_of_a_labelled_file_set_the_rates_that_evaluate_then_sees(ucpof):
    ucpof("trace", "tickets", "labelled.csv", "--out", "traces.json")
    assert Traces.load("traces.json").texts == NEW_TEXTS
    assert "--overwrite" in ucpof("trace", "tickets", "labelled.csv", "--out", "traces.json", status=2).err

    ucpof("tune", "tickets", "--traces", "traces.json", "--trigger-rate", 0.25, "--review-rate", 0.5)
    figures = ucpof("evaluate", "tickets", "labelled.csv", "--json").json
    assert (figures["trigger_rate"], figures["abstention_rate"]) == (0.25, 0.5)
