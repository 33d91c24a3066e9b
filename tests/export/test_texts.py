"""An export holds none of the user's texts, unless it is asked to keep the examples."""

import asyncio

import pytest

from tests.leaks import holding, marked
from ucpof import NO_LABEL, Classifier
from ucpof.training.saving import read_folder

(EXAMPLES, LABELS), ROWS = marked("example", 30), marked("row", 60)
STRAYS, UNLABELLED = marked("stray", 4)[0], marked("free", 40)[0]


@pytest.fixture(scope="module")
def source(tiny_config, tmp_path_factory):
    async def fit():
        settings = {"shots.texts": EXAMPLES[:2], "fitting.unlabelled_answers": 4, "abstention.max_error": 0.5}
        async with await Classifier.fit(
            [*EXAMPLES, *EXAMPLES[3:4] * 2, *STRAYS],
            [*LABELS, *LABELS[3:5], *[NO_LABEL] * 4],
            unlabelled=UNLABELLED,
            validation=ROWS,
            config=tiny_config.updated(settings),
        ) as classifier:
            classifier.save(folder)

    folder = tmp_path_factory.mktemp("private")
    asyncio.run(fit())
    return folder


def test_no_byte_of_a_text_or_its_embedding_is_in_it(ucpof, source):
    data = read_folder(source).data
    kinds, vectors = ("zqexample", "zqrow", "zqstray", "zqfree"), [row.tobytes() for row in data.vectors]
    assert all(holding(source, each) for each in (*kinds, *vectors))
    assert "holds none of your texts" in ucpof("export", source, "--out", "out").out
    assert holding("out", *kinds, *vectors) == set()
    assert "holds no examples" in ucpof("info", "out", "--examples", "examples.jsonl", status=2).err

    ucpof("export", source, "--out", "with", "--with-examples")
    assert holding("with", *kinds[1:]) == set()
    bare, full = (ucpof("explain", each, "--text", "my parcel", "--json").json for each in ("out", "with"))
    assert (bare["prediction"], bare["answer_examples"]) == (full["prediction"], [])
    assert full["answer_examples"][0]["text"] in EXAMPLES


def test_it_still_knows_what_it_has_learnt_and_was_measured_on(ucpof, source):
    ucpof("export", source, "--out", "out")
    before, after = (ucpof("info", each, "--json").json for each in (source, "out"))
    assert all(after[key] == before[key] for key in ("labels", "examples", "out_of_scope", "traces"))
    assert (after["error_guarantee"], after["needs_refit"]) == (0.5, False)
    rule = read_folder("out").rules.calibration.abstention
    ucpof("tune", "out", "--max-error", "0.5", "--report", "report.html")
    assert read_folder("out").rules.calibration.abstention == rule
    assert "on 30 examples" in Classifier.load("out").summary

    for texts in EXAMPLES, UNLABELLED[:30]:
        ucpof.write("met.csv", zip(texts, LABELS, strict=True))
        assert "learnt from all" in ucpof("trace", "out", "met.csv", "--out", "met.json", status=2).err
    ucpof.write("met.csv", zip(EXAMPLES[:3] + ROWS[0][:3], LABELS[:3] * 2, strict=True))
    assert "6 of the 6 rows overlap" in ucpof("evaluate", "out", "met.csv").err
    assert asyncio.run(Classifier.load("out").suggest([*EXAMPLES, "a new text"], 5))[0].text == "a new text"


def test_tuning_on_new_rows_puts_no_text_in_it(ucpof, source):
    ucpof("export", source, "--out", "out")
    ucpof("trace", "out", ucpof.write("new.csv", zip(*marked("new", 90), strict=True)), "--out", "new.json")
    ucpof("tune", "out", "--traces", "new.json", "--max-error", "0.4")
    assert (read_folder("out").error_guarantee, holding("out", "zqnew")) == (0.4, set())
