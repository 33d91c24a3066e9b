"""The fast lane, through the commands."""

import asyncio
import json
from pathlib import Path

import pytest

from tests.changes import head_alone, with_policy
from tests.sample_data import LABELS, NEW_TEXTS, TEXTS
from ucpof import Classifier
from ucpof.errors import ScoringError
from ucpof.llm.passes import Passes
from ucpof.llm.policy import Policy
from ucpof.tasks import SINGLE_LABEL
from ucpof.training.saving import read_folder, write_folder


def set_threshold(floor):
    fitted = read_folder("tickets")
    write_folder(with_policy(fitted, fast_lane=floor) if floor else head_alone(fitted), "tickets")


def test_the_flag_allows_half_a_point_unless_it_is_given_a_share(ucpof):
    assert "take the fast lane" in ucpof("tune", "tickets", "--fast-lane").out
    assert read_folder("tickets").config.fast_lane.max_loss == 0.005
    assert ucpof("tune", "tickets", "--fast-lane", "2%", "--json").json["skip_rate"] > 0
    assert ucpof("tune", "tickets", "--fast-lane", "0", "--json").json["skip_rate"] == 0


@pytest.mark.parametrize("floor", [0.0, 0.8])
def test_evaluation_and_batch_jobs_count_the_same_skipped_texts(ucpof, floor):
    set_threshold(floor)
    found = ucpof("evaluate", "tickets", "labelled.csv", "--json", "--report", "report.html").json
    assert found["skip_rate"] == 1 if floor == 0 else 0 < found["skip_rate"] < 1
    assert "Fast lane" in Path("report.html").read_text(encoding="utf-8")
    for out in ("out.jsonl", "out.csv", "out.parquet", "out.xlsx"):
        ucpof("classify", "tickets", "labelled.csv", "--out", out)
    rows = [json.loads(line) for line in Path("out.jsonl").read_text(encoding="utf-8").splitlines()]
    skipped = [row["uncertainty"] is None for row in rows]
    assert sum(skipped) == pytest.approx(found["skip_rate"] * len(NEW_TEXTS))
    assert [row["uncertainty"] == "" for row in ucpof.read("out.csv")] == skipped
    assert ucpof("classify", "tickets", "--text", NEW_TEXTS[skipped.index(True)]).out


def test_a_label_that_loses_its_last_example_closes_the_lane(ucpof):
    ucpof.write("labels.csv", [["billing"]], header=["label"])
    ucpof("fit", "examples.csv", "--labels", "labels.csv", "--config", "tiny.toml", "--out", "listed")
    assert ucpof("tune", "listed", "--fast-lane", "5%", "--json").json["skip_rate"] > 0
    ucpof.write("gone.csv", [row for row in zip(TEXTS, LABELS, strict=True) if row[1] == "billing"])
    result = ucpof("add", "listed", "gone.csv", "--remove")
    assert "The fast lane is off" in result.out + result.err
    assert read_folder("listed").rules.policy.fast_lane is None


def test_a_job_stops_where_the_model_fails_on_all_texts_though_the_prior_answers_some(ucpof, monkeypatch):
    async def fail(*_):
        raise ScoringError("It broke.")

    def skips(policy, alone):  # Only the job's own health check takes the lane.
        return [bool(policy.fast_lane) and alone.probabilities[0] == pytest.approx(harmless, abs=1e-4)]

    set_threshold(1e-9)
    classifier = Classifier.load("tickets")
    harmless = tuple(asyncio.run(classifier.classify(SINGLE_LABEL.easy_item.text)).probabilities.values())
    monkeypatch.setattr(Policy, "skips", skips)
    monkeypatch.setattr(Passes, "first", fail)
    result = ucpof("classify", "tickets", "labelled.csv", "--out", "out.csv", status=3)
    assert "fails on any text" in result.err
