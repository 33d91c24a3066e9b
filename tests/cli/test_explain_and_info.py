"""`ucpof explain` and `ucpof info`."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.changes import with_data
from tests.sample_data import LABELS, TEXTS
from ucpof.data.examples import Example
from ucpof.data.labels import NO_LABEL
from ucpof.tables import TableOptions, read_labelled
from ucpof.training.data import OtherTexts
from ucpof.training.saving import read_folder, write_folder

RELEASED = Path(__file__).parents[1] / "fixtures"


def test_explain_prints_the_answer_of_classify_and_no_text_steers_the_terminal(ucpof):
    ucpof("add", "tickets", ucpof.write("odd.csv", [("\x1b[2Jmy \u202eparcel\nis late", "odd\x1b[31m")]))
    flags = "tickets", "--text", "my parcel is late"
    prediction, explained = ucpof("classify", *flags, "--json").json, ucpof("explain", *flags, "--json").json
    assert explained["prediction"]["probabilities"] == pytest.approx(prediction["probabilities"], abs=1e-4)
    shown = ucpof("explain", *flags).out
    assert shown.startswith(f"The answer is {prediction['label']!r}")
    assert all(reason in shown for reason in explained["reasons"])
    assert f"Nearest examples of {explained['runner_up']!r}" in shown
    assert not {"\x1b", "\u202e"} & set(shown + ucpof("info", "tickets").out)
    assert "--text: the text is empty" in ucpof("explain", "tickets", "--text", " ", status=2).err


def test_explain_lists_the_neighbors_only_where_a_text_reflected(ucpof):
    flags = "tickets", "--text", "my parcel is late"
    ucpof("tune", "tickets", "--threshold", "-10")
    neighbors, shown = ucpof("classify", *flags, "--json").json["neighbors"], ucpof("explain", *flags).out
    assert {f"{each['text']!r}: {each['label']!r}" in shown for each in neighbors} == {True}
    ucpof("tune", "tickets", "--threshold", "1")
    assert "was shown" not in ucpof("explain", *flags).out


def test_info_counts_what_a_classifier_holds_and_says_when_a_refit_is_due(ucpof):
    info = ucpof("info", "tickets", "--json").json
    assert {each["label"]: each["examples"] for each in info["labels"]} == dict.fromkeys(LABELS, 10)
    assert (info["examples"], info["needs_refit"]) == (30, False)
    assert info["expected"]["trigger_rate"] == pytest.approx(0.5, abs=0.03)
    ucpof("add", "tickets", "labelled.csv")
    assert "54 examples" in (shown := ucpof("info", "tickets").out)
    assert "ucpof refit tickets" in shown


def test_info_opens_every_released_folder_without_torch():
    folders = [str(RELEASED / name) for name in ("classifier-1", "classifier-2", "classifier-3", "choices-3")]
    code = (
        "import sys; from ucpof.cli import main; import ucpof.classifier, ucpof.evaluation.report\n"
        "assert not any(main(['info', f, *j]) for f in sys.argv[1:] for j in ([], ['--json']))\n"
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, *folders], check=True, capture_output=True)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "xlsx", "parquet"])
def test_the_examples_are_read_back_as_they_were(ucpof, suffix):
    fitted, odd = read_folder("tickets"), '=1+1, "quoted"\nand a second line'
    fitted = with_data(
        fitted,
        examples=(Example(odd, 0), *fitted.data.examples[1:]),
        other_texts=OtherTexts(unlabelled=("not this one",), out_of_scope=("what is the weather",)),
    )
    write_folder(fitted, "tickets")
    ucpof("info", "tickets", "--examples", out := f"out.{suffix}")
    rows = [(row.text, row.label) for row in read_labelled(out, TableOptions(), print).rows]
    assert rows == list(zip([odd, *TEXTS[1:], "what is the weather"], [*LABELS, NO_LABEL], strict=True))
    assert "exists" in ucpof("info", "tickets", "--examples", out, status=2).err


def test_a_classifier_without_examples_says_so(ucpof):
    refused = ucpof("info", RELEASED / "choices-3", "--examples", "out.csv", status=2)
    assert "does not keep its examples" in refused.err
