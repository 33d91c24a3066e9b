"""Traces, their replay, and tuning from them."""

import json
import runpy
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from tests.changes import with_policy
from tests.sample_data import LABELS, NEW_LABELS, NEW_TEXTS, TEXTS
from ucpof import Classifier, ConfigError, InputError, Traces, tune
from ucpof.training.saving import read_folder


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"decision.weights": "unfitted", "prompt.first_answer": True, "prompt.format": "chat"},
        {"prior.shortlist_cap": 2, "prompt.end_token": True, "prompt.first_answer": True},
    ],
)
async def test_replaying_traces_equals_classifying(tiny_config, tmp_path, settings):
    classifier = await Classifier.fit(
        TEXTS, LABELS, config=tiny_config.updated(settings), validation=(NEW_TEXTS, NEW_LABELS)
    )
    classifier.save(tmp_path)
    for rate in (0, 0.5, 1):
        tune(tmp_path, trigger_rate=rate, review_rate=0.25)
        traces = Traces.load(tmp_path)
        async with Classifier.load(tmp_path) as tuned:
            served = await tuned.classify_many(traces.texts)
        assert np.mean([prediction.reflected for prediction in served]) == rate
        assert np.mean([prediction.abstained for prediction in served]) == 0.25
        for real, replayed in zip(served, traces.replay(), strict=True):
            for field in ("label", "first_label", "reflected", "abstained", "truncated", "tokens"):
                assert getattr(replayed, field) == getattr(real, field)
            assert [each.text for each in replayed.neighbors] == [each.text for each in real.neighbors]
            assert replayed.probabilities == pytest.approx(real.probabilities, abs=1e-4)
            assert replayed.uncertainty == pytest.approx(real.uncertainty, abs=1e-3)


def test_the_trade_off_is_what_replay_gives_at_each_threshold(tiny_folder):
    traces, points = Traces.load(tiny_folder), tune(tiny_folder, dry_run=True).trade_off
    assert (points[0].trigger_rate, points[-1].trigger_rate) == (0, 1)
    for point in points:
        rows = zip(traces.replay(point.threshold), traces.labels, strict=True)
        means = np.mean([[p.reflected, p.label == truth, p.tokens] for p, truth in rows], axis=0)
        assert means == pytest.approx([point.trigger_rate, point.accuracy, point.tokens_per_text])


def test_each_rule_sets_the_gate_and_is_saved(own_folder):
    assert tune(own_folder, error_coverage=0.9).error_coverage >= 0.9
    assert tune(own_folder, trigger_rate=1 / 3).trigger_rate == pytest.approx(1 / 3)
    assert (
        tune(own_folder, threshold=-0.5).threshold == read_folder(own_folder).rules.policy.threshold == -0.5
    )


def test_a_rule_that_is_not_named_stays_and_naming_none_restores_the_default_gate(own_folder):
    tune(own_folder, threshold=-9.5)
    assert tune(own_folder, review_rate=1 / 3).threshold == -9.5
    default = tune(own_folder)
    assert default.threshold != -9.5
    assert default.abstention_rate == pytest.approx(1 / 3)
    assert tune(own_folder, review_rate=0).abstention_rate == 0


def test_a_dry_run_or_a_refusal_changes_nothing(own_folder):
    before = (own_folder / "classifier.json").read_bytes()
    tune(own_folder, trigger_rate=1, dry_run=True)
    with pytest.raises(InputError, match="no validation rows"):
        tune(own_folder, trigger_rate=1, max_error=0.05)
    with pytest.raises(ConfigError, match="only one of"):
        tune(own_folder, trigger_rate=1, threshold=0)
    assert (own_folder / "classifier.json").read_bytes() == before


async def test_recorded_traces_are_saved_loaded_and_kept_by_tuning(classifier, own_folder, tmp_path):
    recorded = await classifier.trace(NEW_TEXTS + TEXTS[:1], NEW_LABELS + LABELS[:1])
    recorded.save(tmp_path / "traces.json")
    loaded = Traces.load(tmp_path / "traces.json")
    assert (loaded.texts, loaded.labels, loaded.replay()) == (NEW_TEXTS, NEW_LABELS, recorded.replay())

    tuning = tune(own_folder, traces=loaded, max_error=0.6)
    assert (tuning.traces, tuning.max_error, Traces.load(own_folder).texts) == (24, 0.6, NEW_TEXTS)
    assert tuning.accepted_error < 0.6


async def test_another_classifiers_traces_are_refused(tiny_config, own_folder):
    other = await Classifier.fit(TEXTS, LABELS, config=tiny_config.updated({"prompt.task": "Sort."}))
    with pytest.raises(InputError, match="other labels, gold shots or settings"):
        tune(own_folder, traces=await other.trace(NEW_TEXTS, NEW_LABELS))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda file: file.update(version=9), "newer release"),
        (lambda file: file.update(format="other"), "not a ucpof-traces file"),
        (lambda file: file["recording"]["traces"][0]["first"].update(shortlist=[0, 7]), "damaged"),
        (lambda file: file["recording"]["traces"][0].update(label=7), "damaged"),
    ],
)
def test_a_traces_file_that_cannot_be_right_is_refused(tiny_folder, tmp_path, change, cause):
    Traces.load(tiny_folder).save(path := tmp_path / "traces.json")
    change(file := json.loads(path.read_bytes()))
    path.write_text(json.dumps(file))
    with pytest.raises(InputError, match=cause):
        Traces.load(path)


def test_tuning_imports_no_model_library(own_folder):
    script = (
        "import sys, ucpof; ucpof.tune(sys.argv[1]); print({'torch', 'faiss', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, own_folder], text=True) == "set()\n"


def test_the_example_script_sets_the_threshold_that_suits_its_price(own_folder, pytestconfig, monkeypatch):
    traces = Traces.load(own_folder)
    thresholds = [-10, *(prediction.uncertainty for prediction in traces.replay())]
    best = max(
        sum(p.label == truth for p, truth in zip(traces.replay(at), traces.labels, strict=True))
        for at in thresholds
    )

    def run(price):
        monkeypatch.setattr(sys, "argv", ["tune_threshold.py", str(own_folder), price])
        runpy.run_path(str(pytestconfig.rootpath / "examples" / "tune_threshold.py"), run_name="__main__")
        return Traces.load(own_folder).replay()

    assert not any(prediction.reflected for prediction in run("0"))
    assert sum(p.label == truth for p, truth in zip(run("1e9"), traces.labels, strict=True)) == best


async def test_a_first_pass_without_weight_is_not_run_for_the_neighbors_labels(tiny_config, tmp_path):
    config = tiny_config.updated({"prior.shortlist_cap": 2, "retrieval.neighbors": 12, "gate.threshold": -10})
    fitted = (await Classifier.fit(TEXTS, LABELS, config=config, validation=(NEW_TEXTS, NEW_LABELS))).fitted
    texts, tokens = [trace.text for trace in fitted.trace_set.traces], []
    for weight in (1e-9, 0):
        changed = with_policy(fitted, reflected=replace(fitted.rules.policy.reflected, first=weight))
        served = await Classifier(changed).classify_many(texts)
        for real, replayed in zip(served, fitted.trace_set.replay(changed.rules), strict=True):
            assert real.probabilities == pytest.approx(replayed.probabilities, abs=1e-4)
            assert real.tokens == replayed.tokens
        tokens.append(sum(prediction.tokens for prediction in served))
    assert tokens[1] < tokens[0]
