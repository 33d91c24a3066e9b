"""review, add and refit."""

from pathlib import Path

import pytest

from tests.sample_data import LABELS, NEW_LABELS, NEW_TEXTS, TEXTS
from ucpof import Classifier, Traces
from ucpof.data.labels import NO_LABEL
from ucpof.training.saving import read_folder

ANSWERS = ("id", "text", "predicted_label", "confidence", "abstained")


def examples():
    fitted = read_folder("tickets")
    return {example.text: fitted.labels[example.label].label for example in fitted.data.examples}


def label_of(ucpof, text):
    return ucpof("classify", "tickets", "--text", text).out.strip()


def test_the_sheet_has_the_most_doubtful_rows_and_a_marked_random_slice(ucpof):
    rows = [(f"{n:03}", f"text {n}", "billing", n / 200, n == 150) for n in range(200)]
    ucpof.write("answers.csv", [*rows[::-1], ("bad", "an error row", "", "", "")], ANSWERS)
    ucpof("review", "answers.csv", "--limit", 20, "--out", "sheet.csv")
    sheet = ucpof.read("sheet.csv")
    assert list(sheet[0]) == [*ANSWERS, "review_sample", "review_reason", "correct_label"]
    assert [row["review_reason"] for row in sheet] == ["doubtful"] * 16 + ["random"] * 4
    assert {row["correct_label"] for row in sheet} == {""}

    drawn = [row["id"] for row in sheet[16:]]
    by_doubt = [f"{n:03}" for n in (150, *range(150))]
    assert [row["id"] for row in sheet[:16]] == [each for each in by_doubt if each not in drawn][:16]
    assert max(drawn) > "050"


def test_review_reads_confidences_as_a_spreadsheet_saves_them(ucpof):
    rows = [(1, "a", "x", "0,9", "FALSCH"), (2, "b", "x", "20%", "FALSE"), (3, "c", "x", "0.95", "WAHR")]
    ucpof("review", ucpof.write("answers.csv", rows, ANSWERS), "--random-share", 0, "--out", "sheet.csv")
    assert [row["text"] for row in ucpof.read("sheet.csv")] == ["c", "b", "a"]

    ucpof.write("answers.csv", [(1, "a", "x", "93", "")], ANSWERS)
    assert "'93' is not a number between" in ucpof("review", "answers.csv", "--out", "new.csv", status=2).err


def test_a_corrected_sheet_becomes_examples_once(ucpof):
    ucpof("classify", "tickets", "labelled.csv", "--out", "answers.xlsx")
    ucpof("review", "answers.xlsx", "--limit", 6, "--out", "sheet.csv")
    assert "correct_label" in ucpof("add", "tickets", "sheet.csv", status=2).err

    sheet = ucpof.read("sheet.csv")
    for row in sheet[:4]:
        row["correct_label"] = " Billing"
    ucpof.write("sheet.csv", [row.values() for row in sheet], sheet[0])
    result = ucpof("add", "tickets", "sheet.csv")
    assert "4 added" in result.out
    assert "Run `ucpof refit tickets`" in result.out
    assert examples() == dict(zip(TEXTS, LABELS, strict=True)) | {row["text"]: "billing" for row in sheet[:4]}

    before = ucpof.saved()
    assert "Nothing changed" in ucpof("add", "tickets", "sheet.csv").out
    assert ucpof.saved() == before


def test_a_new_label_can_win_at_once_and_goes_with_its_last_example(ucpof):
    texts = ["zebra zoo quiz", "quiz of zebra", "zoo quiz", "zebra zebra"]
    ucpof.write("zoo.csv", [(text, "animals") for text in texts])
    assert "New label: 'animals'" in ucpof("add", "tickets", "zoo.csv").out
    assert label_of(ucpof, "zoo zebra") == "animals"
    assert "other labels" in ucpof("tune", "tickets", status=2).err

    result = ucpof("add", "tickets", "zoo.csv", "--remove")
    assert "'animals' has no examples left" in result.out
    assert "refit" not in result.out
    assert Classifier.load("tickets").labels == ("shipping", "billing", "account_access")


def test_a_misspelt_label_is_pointed_out_and_adding_the_corrected_file_undoes_it(ucpof):
    assert (
        "misspelling of 'billing'" in ucpof("add", "tickets", ucpof.write("new.csv", [("pay", "biling")])).out
    )
    ucpof("add", "tickets", ucpof.write("new.csv", [("pay", "billing")]))
    assert set(Classifier.load("tickets").labels) == set(LABELS)


def test_a_gold_shot_follows_its_example(ucpof):
    shot = read_folder("tickets").data.shots[0].text
    other = min({"shipping", "billing"} - {examples()[shot]})
    assert "1 relabelled" in ucpof("add", "tickets", ucpof.write("fix.csv", [(shot, other)])).out
    assert f"Text: {shot}\nLabel: {other}\n" in ucpof("prompt", "tickets").out

    ucpof("add", "tickets", "fix.csv", "--remove")
    assert shot not in ucpof("prompt", "tickets", "--text", "hello", "--reflection").out
    assert shot not in examples()


def test_a_refit_equals_a_new_fit_with_the_same_settings(ucpof):
    ucpof("tune", "tickets", "--review-rate", 0.2)
    ucpof("add", "tickets", "labelled.csv")
    ucpof("refit", "tickets")
    ucpof.write("all.csv", zip(TEXTS + NEW_TEXTS, LABELS + NEW_LABELS, strict=True))
    ucpof("fit", "all.csv", "--out", "new", "--config", "tiny.toml", "--set", "abstention.review_rate=0.2")
    assert ucpof.fitted("tickets") == ucpof.fitted("new")


def test_a_change_voids_the_risk_bound_until_a_refit_on_the_same_validation_rows(ucpof):
    ucpof("refit", "tickets", "--validation", "labelled.csv", "--set", "abstention.max_error=0.7")
    new = ucpof.write("new.csv", [("pay the bill", "billing")])
    assert "guarantee of at most 70% errors no longer holds" in ucpof("add", "tickets", new).out
    assert "no longer holds" in ucpof("classify", "tickets", "--text", "hello").err
    assert "nothing can be guaranteed" in ucpof("tune", "tickets", status=2).err

    ucpof("refit", "tickets")
    assert sorted(Traces.load("tickets").texts) == sorted(NEW_TEXTS)
    assert "no longer holds" not in ucpof("classify", "tickets", "--text", "hello").err
    assert ucpof("tune", "tickets", "--json").json["max_error"] == pytest.approx(0.7)


def test_a_zero_shot_classifier_takes_its_first_examples(ucpof):
    Path("labels.txt").write_text("shipping\nbilling\naccount_access\nother\n")
    ucpof("fit", "--labels", "labels.txt", "--out", "tickets", "--config", "tiny.toml", "--overwrite")
    ucpof("add", "tickets", "examples.csv")
    assert [label_of(ucpof, text) for text in TEXTS[::10]] == LABELS[::10]
    assert "4 labels on 30 examples" in ucpof("refit", "tickets").out


def test_a_refit_compares_before_and_after_on_rows_that_neither_has_learnt_from(ucpof):
    assert "no labelled rows are held out from both" in ucpof("refit", "tickets").out

    fitted = ucpof("evaluate", "tickets", "labelled.csv", "--json").json["accuracy"]
    # Every label is moved on by one, so that the refit differs from the last fitted version.
    moved = dict(zip(LABELS[::10], [*LABELS[10::10], LABELS[0]], strict=True))
    ucpof("add", "tickets", ucpof.write("wrong.csv", zip(TEXTS, map(moved.get, LABELS), strict=True)))
    before = ucpof.saved()
    refit = [
        "refit",
        "tickets",
        "--validation",
        "labelled.csv",
        "--set",
        "prior.kind=frequency",
        "--out",
        "new",
    ]
    said = ucpof(*refit).out
    assert ucpof.saved() == before
    new = ucpof("evaluate", "new", "labelled.csv", "--json").json["accuracy"]
    assert f"On the same 24 held-out texts: {fitted:.1%} right before, and {new:.1%} after." in said
    assert "--overwrite" in ucpof(*refit, status=2).err

    said = ucpof("refit", "new", "--out", "tickets", "--overwrite").out
    assert "fixes 0 and breaks 0, which is within chance" in said


def test_a_refit_to_another_preset_keeps_the_rule_and_an_embedder_that_the_preset_does_not_name(ucpof):
    ucpof("tune", "tickets", "--review-rate", 0.2)
    before = read_folder("tickets").config
    ucpof.write("pool.csv", [(text,) for text in [*NEW_TEXTS, " "]], ["text"])
    ucpof(
        "refit", "tickets", "--config", "fast", "--set", "embedder.finetune=false", "--unlabeled", "pool.csv"
    )
    after = read_folder("tickets")
    assert not after.model.llm
    assert (after.config.embedder, after.config.abstention) == (before.embedder, before.abstention)
    assert after.config.retrieval.neighbors != before.retrieval.neighbors
    assert set(after.data.other_texts.unlabelled) <= set(NEW_TEXTS)


def test_a_text_moves_between_the_examples_and_those_that_fit_no_label(ucpof):
    def marked():
        return read_folder("tickets").data.other_texts.out_of_scope

    text = next(
        text for text in TEXTS if text not in [shot.text for shot in read_folder("tickets").data.shots]
    )
    rows = [(text, "Fits no label"), ("zebra zoo", "(fits no label)")]
    ucpof("add", "tickets", ucpof.write("marks.csv", rows, ("text", "verdict")))
    assert (marked(), text in examples()) == ((text, "zebra zoo"), False)
    assert "Nothing changed" in ucpof("add", "tickets", "marks.csv").out

    ucpof("add", "tickets", ucpof.write("back.csv", [(text, "billing")]))
    assert (marked(), examples()[text]) == (("zebra zoo",), "billing")
    ucpof("add", "tickets", ucpof.write("gone.csv", [("zebra zoo", "")]), "--remove")
    assert marked() == ()

    ucpof.write("typo.csv", [("zebra", "fits no lable")], ("text", "correct_label"))
    assert "Did you mean '(fits no label)'?" in ucpof("add", "tickets", "typo.csv", status=2).err


def test_a_repeated_text_takes_one_place_among_the_doubtful(ucpof):
    rows = [
        (n, "ok thanks" if n % 2 else f"text {n}", "x", 0.1 if n % 2 else 1 - n / 100, False)
        for n in range(40)
    ]
    ucpof(
        "review",
        ucpof.write("answers.csv", rows, ANSWERS),
        "--limit",
        3,
        "--random-share",
        0,
        "--out",
        "sheet.csv",
    )
    assert [row["text"] for row in ucpof.read("sheet.csv")] == ["ok thanks", "text 38", "text 36"]


def test_add_saves_nothing_on_a_doubtful_label_column_or_a_dry_run(ucpof):
    before = ucpof.saved()
    ucpof.write("export.csv", [(text, "email") for text in NEW_TEXTS], ("text", "channel"))
    assert "none of the classifier's labels" in ucpof("add", "tickets", "export.csv", status=2).err
    assert (
        "New label: 'email'"
        in ucpof("add", "tickets", "export.csv", "--label-column", "channel", "--dry-run").out
    )
    assert ucpof.saved() == before


def test_the_columns_that_made_the_examples_make_later_texts_too(ucpof):
    rows = [(f"ticket {n}", text, label) for n, (text, label) in enumerate(zip(TEXTS, LABELS, strict=True))]
    two = ucpof.write("two.csv", rows, ("subject", "text", "label"))
    ucpof(
        "fit",
        two,
        "--out",
        "new",
        "--config",
        "tiny.toml",
        "--text-column",
        "subject",
        "--text-column",
        "text",
    )
    assert "30 there already" in ucpof("add", "new", two).out
    assert "'subject'" in ucpof("classify", "new", "labelled.csv", "--out", "out.csv", status=2).err


def test_a_refit_keeps_every_traced_row_until_they_have_become_examples(ucpof):
    ucpof("refit", "tickets", "--set", "fitting.validation_traces=5")
    ucpof("trace", "tickets", "labelled.csv", "--out", "few.json", "--limit", 5)
    assert "5 measured rows would replace" in ucpof("tune", "tickets", "--traces", "few.json", status=2).err

    ucpof("trace", "tickets", "labelled.csv", "--out", "all.json")
    ucpof("tune", "tickets", "--traces", "all.json")
    assert "On 24 validation rows" in ucpof("refit", "tickets").out

    ucpof("add", "tickets", ucpof.write("most.csv", zip(NEW_TEXTS[:20], NEW_LABELS, strict=False)))
    assert "Cross-validated on" in ucpof("refit", "tickets").out


def test_rows_that_fitted_the_policy_never_pass_for_fresh_ones(ucpof):
    ucpof("refit", "tickets", "--validation", "labelled.csv")
    assert ucpof("evaluate", "tickets", "labelled.csv", "--json").json["overlap"] == 24
    assert (
        "also fitted" in ucpof("audit", "tickets", "labelled.csv", "--method", "calidist", "--limit", 10).err
    )


def test_a_refit_says_which_labels_its_risk_bound_never_met_and_fails_where_it_has_none(ucpof):
    ucpof("add", "tickets", ucpof.write("zoo.csv", [("zebra zoo", "animals")]))
    refit = ["refit", "tickets", "--validation", "labelled.csv", "--set"]
    assert "No measured row has the label 'animals'" in ucpof(*refit, "abstention.max_error=0.7").out
    assert "every answer abstains" in ucpof(*refit, "abstention.max_error=0.01", status=1).out


def test_a_refits_comparison_and_summary_agree_on_texts_that_fit_no_label(ucpof):
    rows = [*zip(NEW_TEXTS, NEW_LABELS, strict=True), *((f"zebra {at} zoo", NO_LABEL) for at in range(6))]
    rule = "--set", "abstention.review_rate=0.9"
    said = ucpof("refit", "tickets", "--validation", ucpof.write("strays.csv", rows), *rule).out
    answers = Traces.load("tickets").replay()
    truth = Traces.load("tickets").labels
    caught = [each.abstained for each, label in zip(answers, truth, strict=True) if label == NO_LABEL]
    accepted = [a.label == label and not a.abstained for a, label in zip(answers, truth, strict=True)]
    right = (sum(accepted) + sum(caught)) / 30
    assert any(caught)
    assert f"On 30 validation rows: {right:.0%} right" in said
    assert "That includes 6 that fit no label" in said
    assert f"and {right:.1%} after" in said
    assert "That includes 6 that fit no label" in ucpof("tune", "tickets", "--dry-run").out
