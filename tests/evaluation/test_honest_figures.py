"""Every front end counts the same rows alike, and says where a confidence is not calibrated."""

import asyncio
import re
from collections import Counter
from pathlib import Path

import httpx
import pytest

from tests.evaluation.page import Page
from tests.sample_data import LABELS, NEW_LABELS, NEW_TEXTS, TEXTS
from ucpof import NO_LABEL, Classifier, UcpofClassifier, create_app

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


@pytest.mark.parametrize("calibrated", [False, True])
def test_an_uncalibrated_confidence_is_marked_wherever_it_is_shown(ucpof, calibrated):
    examples = list(zip(TEXTS, LABELS, strict=True))
    ucpof("fit", ucpof.write("own.csv", examples[:: 1 if calibrated else 4]), "--out", "c", *FAST)
    text = "--text", NEW_TEXTS[0]
    shown = [
        ucpof("classify", "c", *text).err,
        ucpof("explain", "c", *text).out,
        ucpof("classify", "c", "labelled.csv", "--out", "answers.csv").err,
        ucpof("evaluate", "c", "labelled.csv", "--report", "report.html").out,
        Path("report.html").read_text(encoding="utf-8"),
    ]
    assert ["uncalibrated" not in each.lower() for each in shown] == [calibrated] * len(shown)

    ucpof("review", "answers.csv", "--out", "review.csv")
    ucpof("suggest", "c", "labelled.csv", "--out", "suggested.csv")
    for name in ("answers.csv", "review.csv", "suggested.csv"):
        assert {row.get("calibrated", "true").lower() for row in ucpof.read(name)} == {
            str(calibrated).lower()
        }

    assert Classifier.load("c").info.calibrated is calibrated
    assert UcpofClassifier.load("c").classify(NEW_TEXTS[:1])[0].calibrated is calibrated
    own, predict = asyncio.run(served({"texts": NEW_TEXTS[:1]}, {"inputs": NEW_TEXTS[0]}))
    assert own.json()["predictions"][0]["calibrated"] is calibrated
    assert predict.headers["X-Confidence-Calibrated"] == str(calibrated).lower()


async def served(own, predict):
    transport = httpx.ASGITransport(create_app("c"))
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
        return await client.post("/v1/classify", json=own), await client.post("/predict", json=predict)
