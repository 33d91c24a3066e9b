"""Every front end counts the same rows alike, and says where a confidence is not calibrated."""

import re
from collections import Counter

import pytest

from tests.evaluation.page import Page
from tests.sample_data import LABELS, NEW_LABELS, NEW_TEXTS, TEXTS
from ucpof import NO_LABEL, UcpofClassifier

FAST = "--config", "tiny.toml", "--set", "fast_lane.max_loss=all"
JUNK = [f"zzz qqq {'xxx ' * n}" for n in range(1, 10)]
# Some of the texts that fit no label read like those that do, and one is frequent.
TRAFFIC = [
    *zip(NEW_TEXTS[:20], NEW_LABELS, strict=False),
    *((text, NO_LABEL) for text in [*NEW_TEXTS[20:], *JUNK[4:], JUNK[-1], JUNK[-1]]),
]


@pytest.mark.parametrize("settings", [FAST, FAST[:2]], ids=["alone", "with a language model"])
@pytest.mark.parametrize("marked", [0, 4])
def test_the_commands_agree_on_the_same_rows(ucpof, settings, marked):
    ucpof.write("own.csv", [*zip(TEXTS, LABELS, strict=True), *((text, NO_LABEL) for text in JUNK[:marked])])
    ucpof.write("traffic.csv", TRAFFIC)
    rule = "--set", "abstention.review_rate=0.4"
    fit = ucpof("fit", "own.csv", "--validation", "traffic.csv", "--out", "c", *settings, *rule).out
    job = ucpof("classify", "c", "traffic.csv", "--out", "answers.csv").out

    rows = ucpof.read("answers.csv")
    accepted = [row for row in rows if row["abstained"].lower() == "false"]
    wrong = sum(row["predicted_label"] != row["label"] for row in accepted)
    caught = sum(row["label"] == NO_LABEL for row in rows if row not in accepted)
    right = len(accepted) - wrong + caught
    assert 0 < caught < len(rows) - len(accepted)
    accuracy, error = right / len(rows), wrong / len(accepted)

    assert f"validation rows: {accuracy:.0%} right" in fit
    assert f"{error:.0%} of the others are wrong" in fit
    for command in (["evaluate", "c", "traffic.csv"], ["tune", "c", "--review-rate", 0.4, "--dry-run"]):
        found = ucpof(*command, "--json", "--report", "report.html").json
        assert (found["accuracy"], found["accepted_error"]) == pytest.approx((accuracy, error))
        assert f"{right} of {len(rows)} texts right" in Page("report.html").text
    assert UcpofClassifier.load("c").score(*zip(*TRAFFIC, strict=True)) == pytest.approx(accuracy)
    counts = {
        label: int(count) for label, count in re.findall(r"^  (\w+) +(\d+)", job.split("Abstained")[0], re.M)
    }
    assert counts == Counter(row["predicted_label"] for row in accepted)

    ucpof("review", "answers.csv", "--random-share", 1, "--out", "sheet.csv")
    sheet = [row | {"correct_label": row["label"]} for row in ucpof.read("sheet.csv")]
    ucpof.write("sheet.csv", [row.values() for row in sheet], sheet[0])
    said = ucpof("add", "c", "sheet.csv", "--dry-run").out
    assert f"Random slice: {len(rows) - right} of {len(rows)} answers wrong" in said
    assert f"did not abstain: {wrong} of {len(accepted)} answers wrong" in said
    assert f"{accuracy:.1%} right before" in ucpof("refit", "c").out
