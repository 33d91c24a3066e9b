"""The fast preset, `--fast-lane all`, and a language model that opens only when a text needs it."""

import asyncio
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from tests.changes import head_alone, with_policy
from tests.sample_data import LABELS, NEW_LABELS, NEW_TEXTS, TEXTS
from tests.shell import Shell
from ucpof import Classifier, InputError, Traces, UcpofClassifier, tune
from ucpof.llm.backends import open_backend
from ucpof.system.threads import compute
from ucpof.training.saving import read_folder, write_folder


async def never(settings):
    pytest.fail("The language model was opened.")


@pytest.fixture
def fit_fast(ucpof, tiny_config):
    ucpof.open_backend = never
    flags = ["--config", "fast", f"--set=embedder.name={tiny_config.embedder.name}"]
    return lambda *more: ucpof("fit", "examples.csv", "--out", "fast", *flags, *more)


def test_the_weekly_loop_runs_and_never_opens_a_language_model(ucpof, fit_fast):
    fitted = fit_fast("--validation", "labelled.csv", "--set", "fitting.validation_traces=5")
    assert "with no language model" in fitted.out
    assert "On 24 validation rows" in fitted.out
    assert "Fitting should take about" in fitted.err

    tuning = ucpof("tune", "fast", "--max-error", "0.6", "--json", "--report", "tuned.html").json
    assert (tuning["max_error"], tuning["skip_rate"], tuning["tokens_per_text"]) == (0.6, 1, 0)
    ucpof("tune", "fast", "--review-rate", "25%")
    metrics = ucpof("evaluate", "fast", "labelled.csv", "--json", "--report", "report.html").json
    assert (metrics["abstention_rate"], metrics["accuracy"]) == (0.25, pytest.approx(tuning["accuracy"]))
    assert "no language model" in Path("report.html").read_text(encoding="utf-8")

    ucpof("classify", "fast", "labelled.csv", "--out", "answers.csv")
    ucpof("review", "answers.csv", "--limit", 6, "--random-share", 0, "--out", "sheet.csv")
    assert [row["abstained"].lower() for row in ucpof.read("sheet.csv")] == ["true"] * 6
    ucpof("trace", "fast", "labelled.csv", "--out", "traces.json")
    ucpof("tune", "fast", "--traces", "traces.json")
    ucpof("add", "fast", ucpof.write("zoo.csv", [("zebra zoo", "animals"), ("zoo quiz", "animals")]))
    assert ucpof("classify", "fast", "--text", "zebra zoo").out == "animals\n"
    assert "4 labels on 32 examples, with no language model" in ucpof("refit", "fast").out


@pytest.mark.parametrize(
    "command", ["prompt fast", "audit fast labelled.csv --method b-score", "tune fast --fast-lane 0"]
)
def test_what_needs_a_language_model_says_how_to_get_one(ucpof, fit_fast, command):
    fit_fast("--set", "embedder.finetune=false")
    assert "with the setting fast_lane.max_loss=0" in ucpof(*command.split(), status=2).err


async def test_replay_equals_classifying_and_validation_rows_calibrate(tiny_config, tmp_path):
    config = tiny_config.updated({"fast_lane.max_loss": "all", "model.name": tmp_path / "absent"})
    shuffled = NEW_LABELS[4:] + NEW_LABELS[:4]
    classifier = await Classifier.fit(TEXTS, LABELS, config=config, validation=(NEW_TEXTS, shuffled))
    classifier.save(tmp_path / "fast")
    traces = Traces.load(tmp_path / "fast")
    served = await Classifier.load(tmp_path / "fast").classify_many(traces.texts)
    for real, replayed in zip(served, traces.replay(-10), strict=True):
        assert (real.uncertainty, replayed.uncertainty, replayed.reflected) == (None, None, False)
        assert real.probabilities == pytest.approx(replayed.probabilities, abs=1e-4)
    unwarned = await (await Classifier.fit(TEXTS, LABELS, config=config)).classify_many(traces.texts)
    assert np.mean([p.confidence for p in served]) < np.mean([p.confidence for p in unwarned]) - 0.1
    estimator = UcpofClassifier(config).fit(TEXTS, LABELS)
    assert estimator.predict(traces.texts).tolist() == [prediction.label for prediction in served]


def test_a_fitted_classifier_drops_its_language_model_and_can_take_it_back(ucpof):
    before, ucpof.open_backend = read_folder("tickets").fingerprint, never
    ucpof("tune", "tickets", "--fast-lane", "all")
    assert ucpof("classify", "tickets", "--text", TEXTS[0], "--json").json["tokens"] == 0
    assert "no language model" in Classifier.load("tickets").summary
    tune("tickets", fast_lane=0)
    assert read_folder("tickets").fingerprint == before

    tune("tickets", fast_lane="all")
    ucpof("add", "tickets", ucpof.write("zoo.csv", [("zebra zoo", "animals")]))
    assert ucpof("classify", "tickets", "--text", "zebra zoo").out == "animals\n"
    with pytest.raises(InputError, match="refit with the setting"):
        tune("tickets", fast_lane=0)


@pytest.fixture
def halves(own_folder):
    """A sure and an unsure text, for the fast lane that `own_folder` now has."""
    fitted = read_folder(own_folder)
    priors = Classifier(head_alone(fitted))
    confidence = [each.confidence for each in asyncio.run(priors.classify_many(NEW_TEXTS))]
    write_folder(with_policy(fitted, fast_lane=np.median(confidence)), own_folder)
    return NEW_TEXTS[np.argmax(confidence)], NEW_TEXTS[np.argmin(confidence)]


def test_the_command_line_opens_the_model_only_for_a_text_that_needs_it(halves, own_folder, capsys):
    opened = []

    async def counted(settings):
        opened.append(settings)
        return await open_backend(settings)

    shell = Shell(capsys)
    shell.open_backend = counted
    for text, count in zip(halves, (0, 1), strict=True):
        shell("classify", own_folder, "--text", text)
        assert len(opened) == count


async def test_a_sure_text_is_answered_while_the_model_is_busy_and_its_queue_is_full(halves, own_folder):
    (sure, unsure), release = halves, threading.Event()
    async with Classifier.load(own_folder, {"serving.concurrency": 1}) as classifier:
        busy = asyncio.create_task(compute(lambda: release.wait(120)))
        waiting = [asyncio.create_task(classifier.classify(unsure)) for _ in range(3)]
        try:
            assert (await classifier.classify(sure, timeout=60)).tokens == 0
            assert not any(task.done() for task in (busy, *waiting))
        finally:
            release.set()
        assert all(each.tokens for each in await asyncio.gather(*waiting))


def test_a_fast_fit_and_its_answers_import_nothing_of_the_language_models_package(ucpof, tiny_config):
    fit = "fit examples.csv --out fast --config fast --unlabelled labelled.csv"
    fit += f" --set embedder.name={tiny_config.embedder.name}"
    script = (
        "import sys\nfrom ucpof.cli import main\n"
        "assert not any(main(command.split()) for command in sys.argv[1:])\n"
        "sys.exit(' '.join(name for name in sys.modules if name.startswith('ucpof.llm')) or 0)"
    )
    commands = fit, "classify fast --text late", "classify fast labelled.csv --out answers.csv"
    done = subprocess.run([sys.executable, "-c", script, *commands], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
