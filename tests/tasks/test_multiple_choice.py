"""Rows that bring their own choices, in the API and at the command line."""

import json
from pathlib import Path

import pyarrow.parquet
import pytest

from tests.scripted_model import ScriptedModel, asked
from ucpof import Classifier, Config, ConfigError, InputError, Traces, tune
from ucpof.data.choices import check_questions

QUESTIONS = [f"which is word{n}" for n in range(30)]
ANSWERS = [f"word{n}" for n in range(30)]
CHOICES = [["the", f"other{n}", "more", f"word{n}"][n % 3 :] for n in range(30)]


def habit(prompt, name):
    """It likes "the" most whatever is asked, and a little the choice that the question names."""
    return [0.8 if name == "the" else 0.1 if asked(prompt).endswith(name) else 0.01]


@pytest.fixture
def quiz(ucpof):
    model = ScriptedModel(habit)
    ucpof.open_backend = model.open
    rows = [
        {"question": q, "choices": c, "answer": a}
        for q, c, a in zip(QUESTIONS, CHOICES, ANSWERS, strict=True)
    ]
    Path("quiz.jsonl").write_text("\n".join(map(json.dumps, rows)))
    ucpof("fit", "quiz.jsonl", "--choices-column", "choices", "--out", "quiz", "--config", "ncc-paper")
    return model


@pytest.mark.parametrize(("calibration", "scores"), [("raw", [0.8, 0.1, 0.01]), ("ncc", [1, 10, 1])])
async def test_each_row_is_calibrated_on_its_own_choices_which_the_prompt_never_shows(calibration, scores):
    model = ScriptedModel(habit)
    classifier = await model.fit(
        choices=[], config=Config.load("ncc-paper", {"decision.calibration": calibration})
    )
    model.prompts.clear()
    prediction = await classifier.classify("six and 7", choices=["the", 7, " more", "the "])
    assert prediction.probabilities == pytest.approx(
        {c: s / sum(scores) for c, s in zip(["the", 7, " more"], scores, strict=True)}
    )
    assert (classifier.labels, model.prompts[0].plain()) == ((), "Question: six and 7\nAnswer:")


async def test_a_real_model_fits_saves_tunes_and_replays_as_it_classifies(tiny_config, tmp_path):
    choices = [*CHOICES[:-1], ["cat", "catfish", ANSWERS[-1]]]
    validation = QUESTIONS[5:], ANSWERS[5:], choices[5:]
    fitted = await Classifier.fit(
        QUESTIONS[:5], ANSWERS[:5], choices=choices[:5], validation=validation, config=tiny_config
    )
    fitted.save(tmp_path)
    assert tune(tmp_path, review_rate=0.4).abstention_rate == pytest.approx(0.4)
    traces = Traces.load(tmp_path)
    order = [QUESTIONS.index(text) for text in traces.texts]
    assert traces.labels == [ANSWERS[at] for at in order]

    stream = Classifier.load(tmp_path).stream(traces.texts, choices=(choices[at] for at in order))
    for live, replayed in zip([each async for each in stream], traces.replay(), strict=True):
        assert (live.label, live.abstained, live.tokens) == (
            replayed.label,
            replayed.abstained,
            replayed.tokens,
        )
        assert live.probabilities == pytest.approx(replayed.probabilities, abs=1e-4)


@pytest.mark.parametrize(
    ("choices", "cause"),
    [
        (None, r"choices\[0\] is missing"),
        ([["a", "b"]], r"choices\[1\] is missing"),
        ([["a", "b"]] * 3, "more lists of choices"),
        (["ab", "cd"], "is one string"),
        ([["a", "b"], ["a", "a"]], r"choices\[1\]: .* at least two different"),
        ([["a", None], ["a", "b"]], r"choices\[0\], choice 2"),
        ([range(10**9)] * 2, "limit of 1,000"),
    ],
)
async def test_unusable_choices_are_named(quiz, choices, cause):
    with pytest.raises(InputError, match=cause):
        await quiz.load("quiz").classify_many(["one", "two"], choices=choices)


async def test_choices_and_fixed_labels_do_not_mix(classifier, tiny_config):
    with pytest.raises(InputError, match="has its own labels"):
        await classifier.classify("hello", choices=["a", "b"])
    with pytest.raises(ConfigError, match="share their labels"):
        await Classifier.fit(choices=[], config=tiny_config.updated({"decision.calibration": "nbc"}))


def test_a_job_answers_each_row_from_its_own_choices_in_every_form(ucpof, quiz):
    ucpof("classify", "quiz", "quiz.jsonl", "--out", "out.parquet")
    rows = pyarrow.parquet.read_table("out.parquet").to_pylist()
    assert [row["predicted_label"] for row in rows] == ANSWERS
    assert [list(json.loads(row["probabilities"])) for row in rows] == CHOICES

    same = "which is b"
    ucpof.write(
        "lists.csv",
        [(same, '["a", "b"]'), (same, '["xb", "the", "b"]'), (same, "a|b"), (same, '["the", "c"]')],
        ("question", "options"),
    )
    ucpof("classify", "quiz", "lists.csv", "--out", "lists-out.csv", status=1)
    rows = ucpof.read("lists-out.csv")
    assert [row["predicted_label"] for row in rows] == ["b", "b", "", "the"]
    assert "line 4: the column 'options' must hold a list" in rows[2]["error"]

    assert ucpof("classify", "quiz", "--text", same, "--choice", "the", "--choice", "b").out == "b\n"


def test_evaluate_takes_a_column_a_choice_and_answers_as_letters(ucpof, quiz):
    flags = [word for column in "ABC" for word in ("--choices-column", column)]
    rows = [
        ("which is x", "the", "x", "", "B"),
        ("which is y", "y", "the", "z", "c"),
        ("which is B", "B", "A", "", "A"),
    ]
    ucpof.write("wide.csv", rows, ("question", *"ABC", "answer"))
    figures = ucpof("evaluate", "quiz", "wide.csv", *flags, "--json", "--report", "report.html").json
    assert (figures["accuracy"], figures["labels"]) == (pytest.approx(2 / 3), [])
    assert "Multiple choice" in Path("report.html").read_text(encoding="utf-8")

    ucpof.write("wide.csv", [("which is x", "the", "x", "", "1")], ("question", *"ABC", "answer"))
    assert (
        "line 2: the answer '1' is not one of the choices"
        in ucpof("evaluate", "quiz", "wide.csv", *flags, status=2).err
    )


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("classify quiz --text hello", "--choice"),
        ("classify quiz labelled.csv --out out.csv", "no column looks like the choices"),
        ("classify tickets quiz.jsonl --out out.csv --choices-column choices", "has its own labels"),
        ("add quiz labelled.csv", "multiple-choice classifier cannot"),
        ("tune quiz --fast-lane all", "can have no fast lane"),
        ("refit quiz", "multiple-choice classifier cannot"),
        ("audit quiz labelled.csv --method calidist", "multiple-choice classifier cannot"),
    ],
)
def test_a_command_that_does_not_suit_the_classifier_says_so(ucpof, quiz, command, cause):
    assert cause in ucpof(*command.split(), status=2).err


@pytest.mark.parametrize(
    ("answers", "meant"),
    [(["A", "b"], ["the", "dog"]), (["a", "dog"], ["a", "dog"]), (["A", "DOG "], ["a", "dog"])],
)
def test_all_answers_are_read_as_letters_or_all_as_texts(answers, meant):
    rows = check_questions(["one", "two"], answers, [["the", "a", "an"], ["cat", "dog"]])
    assert [row.label for row in rows] == meant


def test_a_passage_is_never_dropped_and_corrections_beat_the_old_answers(ucpof, quiz):
    rows = [
        ("Tom has", "which is b", '["a", "b"]', "a", "b"),
        ("Ann has", "which is a", '["a", "b"]', "b", ""),
    ]
    ucpof.write("sheet.csv", rows, ("passage", "question", "choices", "answer", "correct_label"))
    assert "any of 'passage', 'question'" in ucpof("evaluate", "quiz", "sheet.csv", status=2).err
    figures = ucpof("evaluate", "quiz", "sheet.csv", "--text-column", "question", "--json").json
    assert (figures["texts"], figures["accuracy"]) == (1, 1)


async def test_rows_that_share_their_question_are_still_different_evidence():
    model, choices = ScriptedModel(habit), [["the", f"other{n}"] for n in range(60)]
    config = Config.load("ncc-paper", {"decision.calibration": "raw", "abstention.max_error": 0.1})
    classifier = await model.fit(
        choices=[], validation=(["Which is right?"] * 60, ["the"] * 60, choices), config=config
    )
    assert classifier.error_guarantee == 0.1
