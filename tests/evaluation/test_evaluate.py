"""evaluate, and the report."""

import asyncio
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

from tests.evaluation.page import Page
from tests.sample_data import LABELS, NEW_LABELS, NEW_TEXTS, TEXTS
from ucpof import Classifier


def test_the_figures_are_scikit_learns_on_the_classifiers_answers(ucpof):
    predictions = asyncio.run(Classifier.load("tickets").classify_many(NEW_TEXTS))
    final, first = (np.array([getattr(p, field) for p in predictions]) for field in ("label", "first_label"))
    right, first_right = final == NEW_LABELS, first == NEW_LABELS
    names = sorted(set(LABELS))
    probabilities = [[p.probabilities[name] for name in names] for p in predictions]
    expected = {
        "accuracy": right.mean(),
        "macro_f1": metrics.f1_score(NEW_LABELS, final, average="macro"),
        "trigger_rate": np.mean([p.reflected for p in predictions]),
        "gate_auroc": metrics.roc_auc_score(~first_right, [p.uncertainty for p in predictions]),
        "brier": ((probabilities - np.equal.outer(NEW_LABELS, names)) ** 2).sum(1).mean(),
        "fixed": (right & ~first_right).sum(),
        "broken": (~right & first_right).sum(),
        "tokens_per_text": np.mean([p.tokens for p in predictions]),
    }

    found = ucpof("evaluate", "tickets", "labelled.csv", "--json").json
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-4)
    assert found["first_pass_alone"]["accuracy"] == pytest.approx(first_right.mean())
    assert found["accuracy_interval"][0] < found["accuracy"] < found["accuracy_interval"][1]
    recalls = dict(zip(names, metrics.recall_score(NEW_LABELS, final, average=None), strict=True))
    assert {each["label"]: each["recall"] for each in found["labels"]} == pytest.approx(recalls)


def test_the_table_sets_the_prior_and_the_first_pass_beside_the_result(ucpof):
    result = ucpof("evaluate", "tickets", "labelled.csv", "--limit", 8)
    for words in (
        "8 texts",
        "no language model",
        "first pass alone",
        "Reflection: fixed",
        "ECE",
        "automated",
    ):
        assert words in result.out
    assert "Shuffle the file" in result.err


def test_rows_that_are_examples_get_a_warning(ucpof):
    ucpof.write("mixed.csv", [(TEXTS[0].upper(), LABELS[0]), (NEW_TEXTS[-1], NEW_LABELS[-1])])
    assert "1 of the 2 rows overlap" in ucpof("evaluate", "tickets", "mixed.csv").err
    assert "overlap" not in ucpof("evaluate", "tickets", "labelled.csv").err


def test_a_label_is_found_in_any_case_and_an_unknown_one_counts_as_wrong(ucpof):
    ucpof.write("mixed.csv", [(TEXTS[0], LABELS[0].upper()), ("zzz qqq", "weather")])
    result = ucpof("evaluate", "tickets", "mixed.csv", "--json")
    known, unknown = asyncio.run(Classifier.load("tickets").classify_many([TEXTS[0], "zzz qqq"]))
    assert result.json["accuracy"] == 0.5
    assert result.json["out_of_scope_auroc"] == (known.confidence > unknown.confidence)
    assert "'weather'" in result.err

    ucpof.write("other.csv", [("sunny", "weather")])
    assert "No row has one of" in ucpof("evaluate", "tickets", "other.csv", status=2).err


def test_the_report_is_self_contained_and_shows_users_text_as_text(ucpof):
    text, label = f"{TEXTS[0]} <script>alert(1)</script> $x^$", "<b onclick=go()>&amp;"
    ucpof.write("<i>.csv", [(text, label), *zip(NEW_TEXTS, NEW_LABELS, strict=True)])
    ucpof("evaluate", "tickets", "<i>.csv", "--report", "report.html")
    page = Page("report.html")
    assert {text, label, "Evaluation on <i>.csv", "Confusion matrix"} <= set(page.texts)
    assert TEXTS[0] in page.texts  # The mistake's nearest example.
    assert not any(name.startswith("on") for _, attributes in page.tags for name in attributes)
    assert not {"script", "link", "i", "a"} & {tag for tag, _ in page.tags}
    assert [b"<svg" in chart for chart in page.charts] == [True] * 6


def test_a_report_replaces_an_earlier_one_and_no_other_page(ucpof):
    ucpof("tune", "tickets", "--report", "report.html")
    assert "will be replaced" in ucpof("tune", "tickets", "--report", "report.html").err
    Path("report.html").write_text("<p>mine</p>")
    assert "not a ucpof report" in ucpof("tune", "tickets", "--report", "report.html", status=2).err
    assert Path("report.html").read_text() == "<p>mine</p>"


def test_a_report_takes_150_labels_one_row_and_no_traces(ucpof):
    Path("labels.txt").write_text("\n".join(f"topic {number}" for number in range(150)))
    ucpof("fit", "--labels", "labels.txt", "--out", "zero", "--config", "tiny.toml")
    for count in (1, 150):
        ucpof.write("topics.csv", [(f"about {number}", f"topic {number}") for number in range(count)])
        ucpof("evaluate", "zero", "topics.csv", "--report", "report.html")
        page = Page("report.html")
        assert bool(page.charts) == (count > 1)
        assert {f"topic {number}" for number in range(count)} <= set(page.texts)


@pytest.mark.parametrize(
    ("method", "compared"),
    [
        (
            "calidist",
            "no calibration,default confidence,constant shrink,temperature scaling,"
            "self-consistency,entropy,FSD",
        ),
        ("b-score", "confidence and B-score,confidence alone"),
    ],
)
def test_an_audit_compares_its_methods_in_the_terminal_as_json_and_on_a_page(ucpof, method, compared):
    ucpof("add", "tickets", ucpof.write("new.csv", [("zebra", "<i>zoo")]))
    command, names = (
        ["audit", "tickets", "labelled.csv", "--method", method, "--limit", 10],
        set(compared.split(",")),
    )
    before = ucpof.saved()
    assert names <= {each["method"] for each in ucpof(*command, "--json", "--dry-run").json["methods"]}
    assert ucpof.saved() == before

    lines = ucpof(*command, "--report", "audit.html").out.splitlines()
    page = Page("audit.html")
    assert names <= {line.split("  ")[0] for line in lines} & set(page.texts)
    assert (len(page.charts), "i" in dict(page.tags), "<i>zoo" in page.texts) == (
        2,
        False,
        method == "b-score",
    )
    assert ucpof.saved() != before
