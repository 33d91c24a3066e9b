"""Answers carry their group, and evaluations roll up by it and suggest merges."""

import json
from pathlib import Path

import pytest

from tests.sample_data import MULTI_LABELS, MULTI_TEXTS, NEW_LABELS, NEW_MULTI_TEXTS, NEW_TEXTS, TEXTS
from ucpof import NO_LABEL, Classifier, LabelSpec
from ucpof.evaluation.label_set import GroupMetrics, Merge, by_group, merges

GROUPS = {"shipping": "orders", "billing": "orders", "account_access": "<b>it"}


@pytest.fixture
def grouped(ucpof):
    ucpof("labels", "tickets", "update", ucpof.write("groups.csv", GROUPS.items(), ["label", "Group"]))
    return ucpof


def test_an_answer_has_its_labels_group_and_the_sum_of_that_groups_probabilities(grouped):
    assert "group" not in grouped("classify", "tickets@1", "--text", TEXTS[0], "--json").json
    assert "Group orders" in grouped("classify", "tickets", "--text", TEXTS[0]).err
    grouped("classify", "tickets", "labelled.csv", "--out", "answers.jsonl")
    rows = list(map(json.loads, Path("answers.jsonl").read_text().splitlines()))
    for row in rows:
        own = row["probabilities"]["account_access"]
        assert row["group"] == GROUPS[row["predicted_label"]]
        assert row["group_confidence"] == pytest.approx(1 - own if row["group"] == "orders" else own)

    right = sum(row["group"] == GROUPS[row["label"]] for row in rows)
    found = grouped("evaluate", "tickets", "labelled.csv", "--json", "--report", "report.html").json
    assert found["group_accuracy"] == right / 24
    assert {each["group"]: each["texts"] for each in found["groups"]} == {"orders": 16, "<b>it": 8}
    assert "&lt;b&gt;it" in Path("report.html").read_text()
    assert f"{right / 24:.1%} of texts" in grouped("evaluate", "tickets", "labelled.csv").out


def test_a_jobs_group_columns_are_not_taken_for_the_users_own(grouped):
    from pyarrow.parquet import read_table

    grouped("classify", "tickets", grouped.write("new.csv", zip(NEW_TEXTS), ["text"]), "--out", "a.parquet")
    assert set(read_table("a.parquet")["group"].to_pylist()) == set(GROUPS.values())
    grouped("review", "a.parquet", "--out", "sheet.csv")
    assert "group" not in grouped.read("sheet.csv")[0]
    grouped.write("own.csv", zip(NEW_TEXTS, NEW_LABELS, strict=True), ["text", "group"])
    assert "--prefix" in grouped("classify", "tickets", "own.csv", "--out", "b.csv", status=2).err


async def test_in_multi_label_a_group_applies_if_any_of_its_labels_does(tiny_config):
    specs = [LabelSpec(label, group=group) for label, group in GROUPS.items()]
    config = tiny_config.updated({"fast_lane.max_loss": "all"})
    classifier = await Classifier.fit(
        MULTI_TEXTS, MULTI_LABELS, label_set=specs, multi_label=True, config=config
    )
    found = await classifier.classify_many([*NEW_MULTI_TEXTS, MULTI_TEXTS[-1]])
    assert {each.group for each in found} == {*GROUPS.values(), None}
    for each in found:
        a, b, c = each.probabilities.values()
        expected = {"orders": a + b - a * b, "<b>it": c, None: each.confidence}
        assert each.group_confidence == pytest.approx(expected[each.group])


def test_groups_are_counted_as_by_hand():
    truths, answers = ["a", "a", "b", "c", NO_LABEL, "d"], ["b", "c", "b", "c", "a", "d"]
    assert by_group(truths, answers, {"a": "x", "b": "x", "c": "y"}) == (
        4 / 6,
        (
            GroupMetrics("x", 3, 2 / 3, 2 / 3),
            GroupMetrics("(no group)", 1, 1, 1),
            GroupMetrics("y", 1, 0.5, 1),
        ),
    )


@pytest.mark.parametrize("wrap", [str, lambda label: (label, "z")])
def test_a_merge_is_suggested_only_where_two_labels_are_often_confused(wrap):
    pairs = ["ab"] * 3 + ["ba"] * 2 + ["aa"] * 10 + ["cd"] * 5 + ["cc"] * 11 + ["ef"] * 4 + ["xa"] * 9
    truths, answers = ([wrap(pair[side]) for pair in pairs] for side in (0, 1))
    assert merges(truths, answers, "abcdefz") == (Merge(("a", "b"), 15, 5),)


def test_the_report_names_the_labels_to_merge(ucpof):
    ucpof.write("mixed.csv", [(text, "billing") for text in TEXTS[:8]])
    assert "'shipping' and 'billing'" in ucpof("evaluate", "tickets", "mixed.csv", "--report", "r.html").out
    assert "Labels to merge" in Path("r.html").read_text()
