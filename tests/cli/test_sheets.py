"""The sheets of suggest and review, and what add makes of their random rows."""

import json
from collections import Counter
from pathlib import Path

import openpyxl
import pytest
from scipy.stats import binomtest

from tests.sample_data import LABELS, NEW_LABELS, NEW_TEXTS, TEXTS
from ucpof import Traces
from ucpof.data.labels import NO_LABEL
from ucpof.tables import TableOptions, read_labelled
from ucpof.training.saving import read_folder
from ucpof.training.trainer import Trainer

TRUTH = dict(zip(TEXTS + NEW_TEXTS, LABELS + NEW_LABELS, strict=True))
ANSWERS = ("text", "predicted_label", "confidence", "abstained")


def fill(ucpof, name="sheet.csv", label=lambda row: TRUTH[row["text"]], keep=lambda row: True):
    rows = [row | {"correct_label": label(row)} for row in ucpof.read(name) if keep(row)]
    ucpof.write(name, [row.values() for row in rows], rows[0])
    return rows


def review(ucpof, texts, *flags):
    """Everything is answered with billing."""
    ucpof.write("answers.csv", [(text, "billing", 0.9, False) for text in texts], ANSWERS)
    ucpof("review", "answers.csv", "--out", "sheet.csv", "--overwrite", *flags)


def sampled():
    return Counter((each.text, each.label) for each in read_folder("tickets").data.other_texts.sampled)


def example_texts():
    return {example.text for example in read_folder("tickets").data.examples}


@pytest.mark.parametrize("zero_shot", [False, True])
def test_rounds_of_suggest_and_add_call_no_language_model_and_tune_nothing(ucpof, monkeypatch, zero_shot):
    if zero_shot:
        Path("labels.txt").write_text("shipping\nbilling\naccount_access\n")
        fit = ["fit", "--labels", "labels.txt", "--out", "tickets", "--config", "tiny.toml", "--overwrite"]
        ucpof(*fit, "--set", "embedder.finetune=true")
    ucpof.open_backend = lambda settings: pytest.fail("The language model was opened.")
    monkeypatch.setattr(Trainer, "__init__", lambda *_: pytest.fail("The embedder was tuned."))
    texts = [*TEXTS, *NEW_TEXTS, *(f"{text.upper()}!" for text in NEW_TEXTS), ""]
    ucpof.write("export.csv", list(enumerate(texts)), ("id", "text"))
    listed = [] if zero_shot else list(TEXTS)
    for limit in (1, 22, 100):
        said = ucpof("suggest", "tickets", "export.csv", "--limit", limit, "--out", f"{limit}.csv").err
        assert "left out, 1 in all" in said
        assert {row["correct_label"] for row in ucpof.read(f"{limit}.csv")} == {""}
        rows = fill(
            ucpof, f"{limit}.csv", (lambda row: NO_LABEL) if limit == 1 else lambda r: TRUTH[r["text"]]
        )
        assert [texts[int(row["id"])] for row in rows] == [row["text"] for row in rows]
        assert {row["review_reason"] for row in rows} == {"varied" if len(listed) < 20 else "doubtful"}
        listed += [row["text"] for row in rows]
        ucpof("add", "tickets", f"{limit}.csv")
    assert sorted(listed) == sorted(TRUTH)
    assert "labelled already" in ucpof("suggest", "tickets", "export.csv", "--out", "more.csv", status=2).err


def test_suggest_keeps_an_inputs_own_confidence_and_guesses_as_the_prior_answers(ucpof):
    ucpof("tune", "tickets", "--fast-lane", "all")
    ucpof.write("export.csv", [(text, "high") for text in NEW_TEXTS], ("text", "confidence"))
    ucpof("suggest", "tickets", "export.csv", "--limit", 3, "--out", "sheet.csv")
    for row in ucpof.read("sheet.csv"):
        answer = ucpof("classify", "tickets", "--text", row["text"], "--json").json["probabilities"]
        best, second, _ = sorted(answer, key=answer.get, reverse=True)
        assert (row["confidence"], row["new_predicted_label"], row["runner_up_label"]) == (
            "high",
            best,
            second,
        )
        assert float(row["new_confidence"]) == pytest.approx(answer[best], abs=0.01)


def test_a_workbook_offers_every_label_and_reads_back_after_another_program_saved_it(ucpof):
    labels = ["007", "=1+1", "cards, lost or stolen", *(f"topic {n}" for n in range(200))]
    probabilities = json.dumps(dict.fromkeys(labels, 0) | {"007": 0.6, "topic 9": 0.4})
    texts = [f"=a long text about number {n}" + " and so on" * 20 for n in range(4)]
    header = ("body", "predicted_label", "confidence", "probabilities")
    ucpof.write("answers.csv", [(text, "007", "0,6", probabilities) for text in texts], header)
    ucpof("review", "answers.csv", "--random-share", 0, "--out", "sheet.xlsx")

    book = openpyxl.load_workbook("sheet.xlsx")
    sheet = book.active
    assert [cell.value for cell in sheet[2]] == [texts[0], "007", 0.6, "topic 9", "doubtful", None]
    assert (sheet.freeze_panes, sheet["F2"].number_format, sheet["A2"].alignment.wrap_text) == (
        "A2",
        "@",
        True,
    )
    assert 40 < sheet.column_dimensions["A"].width < 100
    [rule] = sheet.data_validations.dataValidation
    title, cells = rule.formula1.split("!")
    assert str(rule.sqref) == "F2:F5"
    assert [cell.value for [cell] in book[title][cells]] == [NO_LABEL, *labels]

    chosen = [NO_LABEL, "007", labels[2]]
    for number, label in enumerate(chosen, 2):
        sheet[f"F{number}"] = label
    book.save("sheet.xlsx")
    rows = read_labelled("sheet.xlsx", TableOptions(), print).rows
    assert [(row.text, row.label) for row in rows] == list(zip(texts, chosen, strict=False))


def test_without_probabilities_the_labels_come_from_the_classifier(ucpof):
    ucpof.write("answers.csv", [("hello", "billing", 0.9, False)], ANSWERS)
    assert "--classifier" in ucpof("review", "answers.csv", "--out", "few.xlsx").err
    ucpof("review", "answers.csv", "--out", "all.xlsx", "--classifier", "tickets")
    assert {label for [label] in openpyxl.load_workbook("all.xlsx")["Labels"].values} == {NO_LABEL, *LABELS}


def test_add_reports_the_slices_error_rate_and_does_not_take_blank_rows_for_right(ucpof):
    review(ucpof, NEW_TEXTS, "--limit", 20, "--random-share", 0.5)
    drawn = [row for row in fill(ucpof) if row["review_reason"] == "random"]
    wrong = sum(row["correct_label"] != "billing" for row in drawn)
    low, high = binomtest(wrong, 10).proportion_ci(method="wilson")
    said = ucpof("add", "tickets", "sheet.csv", "--dry-run").out
    assert f"{wrong} of 10 answers wrong, {wrong}0% (95% interval {low:.0%} to {high:.0%})." in said

    fill(ucpof, label=lambda row: "billing" * (TRUTH[row["text"]] == "billing"))
    said = ucpof("add", "tickets", "sheet.csv", "--dry-run").out
    assert f"0 of {10 - wrong} answers wrong, 0% (95% interval 0% to {high:.0%})." in said


def test_only_a_whole_slice_is_held_out(ucpof):
    before, hold_out = ucpof.saved(), ["add", "tickets", "sheet.csv", "--hold-out"]
    review(ucpof, NEW_TEXTS, "--random-share", 1)
    fill(ucpof, label=lambda row: TRUTH[row["text"]] * (row["text"] != NEW_TEXTS[3]))
    assert "1 of the 24 random rows have no label" in ucpof(*hold_out, status=2).err
    rows = fill(ucpof, keep=lambda row: row["correct_label"])
    assert "lost 1 of its random rows" in ucpof(*hold_out, status=2).err
    ucpof.write("sheet.csv", [row.values() for row in [*rows, rows[0]]], rows[0])
    assert "lost 1 of its random rows" in ucpof(*hold_out, status=2).err
    assert "no random rows" in ucpof("add", "tickets", "labelled.csv", "--hold-out", status=2).err
    assert ucpof.saved() == before


def test_held_out_rows_count_once_each_and_are_never_learnt_from(ucpof):
    traffic = [*NEW_TEXTS[:10], *[NEW_TEXTS[0]] * 3]
    review(ucpof, traffic, "--random-share", 1)
    fill(ucpof)
    assert "--hold-out" in ucpof("add", "tickets", "sheet.csv").out
    assert example_texts() == {*TEXTS, *traffic}
    for _ in range(2):
        ucpof("add", "tickets", "sheet.csv", "--hold-out")
        assert (sampled(), example_texts()) == (Counter((text, TRUTH[text]) for text in traffic), set(TEXTS))

    # The export has grown, and is drawn from again. Another week's has the common text too.
    week = [*NEW_TEXTS[12:], *[NEW_TEXTS[0]] * 5]
    for texts in ([*traffic, *NEW_TEXTS[10:12]], week):
        review(ucpof, texts, "--random-share", 1, "--seed", 1)
        fill(ucpof)
        ucpof("add", "tickets", "sheet.csv", "--hold-out")
    assert (sampled().total(), sampled()[NEW_TEXTS[0], NEW_LABELS[0]]) == (32, 9)
    assert "held out for validation: 24" in ucpof("add", "tickets", "labelled.csv").out
    assert example_texts() == set(TEXTS)

    assert "On 32 validation rows" in ucpof("refit", "tickets").out
    fill(ucpof, label=lambda row: "zebras" if row["text"] == week[0] else TRUTH[row["text"]])
    assert (
        "0 added, 1 corrected, 32 in all" in ucpof("add", "tickets", "sheet.csv", "--new-label", "zebras").out
    )
    assert read_folder("tickets").staleness
    ucpof("refit", "tickets")
    traces = Traces.load("tickets")
    assert (len(traces.texts), traces.labels[traces.texts.index(week[0])]) == (32, NO_LABEL)


def test_later_rounds_draw_new_random_rows_that_have_not_become_examples(ucpof):
    ucpof.write("export.csv", [(text,) for text in NEW_TEXTS], ["text"])
    for _ in range(3):
        ucpof(
            "suggest",
            "tickets",
            "export.csv",
            "--limit",
            6,
            "--random-share",
            0.5,
            "--out",
            "sheet.csv",
            "--overwrite",
        )
        fill(ucpof)
        ucpof("add", "tickets", "sheet.csv", "--hold-out")
    held = {text for text, _ in sampled()}
    assert (len(held), len(example_texts() - held)) == (9, len(TEXTS) + 9)
