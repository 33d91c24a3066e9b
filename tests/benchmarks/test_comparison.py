"""The comparison's figures are what the product gives, and its tables pair the right rows."""

import asyncio
import json
from dataclasses import replace

import pytest

from benchmarks.compare import ours, running
from benchmarks.compare.cells import ENGLISH, Cell, Result
from benchmarks.compare.tables import tables
from benchmarks.store import keep, recall
from tests.sample_data import LABELS, NEW_LABELS, NEW_TEXTS, TEXTS
from ucpof import Classifier


@pytest.fixture
def cell(tiny_config, tmp_path):
    (folder := tmp_path / "data" / "trec6").mkdir(parents=True)
    for name, rows in {"few": (TEXTS, LABELS), "sample": (NEW_TEXTS, NEW_LABELS)}.items():
        lines = [json.dumps({"text": text, "label": label}) for text, label in zip(*rows, strict=True)]
        (folder / f"{name}.jsonl").write_text("\n".join(lines))
    settings = tiny_config.model_dump(mode="json", exclude_defaults=True)
    return Cell(folder.parent, tmp_path / "runs", "trec6", "cpu", 10, "cpu", settings, None)


def test_a_presets_row_has_the_answers_and_tokens_that_classifying_gives(cell):
    result = ours.preset(cell)["cpu"]
    served = asyncio.run(Classifier.load(cell.folder / "cpu" / "classifier").classify_many(NEW_TEXTS[:10]))
    assert result.right == [each.label == label for each, label in zip(served, NEW_LABELS, strict=False)]
    assert result.confidence == pytest.approx([each.confidence for each in served], abs=1e-3)
    assert result.tokens == pytest.approx(sum(each.tokens for each in served) / 10)


def test_always_retrieving_takes_the_same_fit_and_reflects_on_every_text(cell):
    gated = ours.preset(cell)["cpu"]
    [always] = ours.always_retrieve(replace(cell, system="always")).values()
    assert always.fit_seconds == gated.fit_seconds
    assert always.trigger_rate == 1 > gated.trigger_rate


def test_a_result_is_recalled_only_for_the_same_question(tmp_path):
    result = Result([0, 1], [0, 0], [0.9, 0.6], 1.0, 2.0, 0.5)
    keep(file := tmp_path / "compare" / "r8" / "cpu.json", [2, "cpu"], {"cpu": result})
    assert recall(file, [2, "cpu"])["cpu"]["answers"] == [0, 0]
    assert recall(file, [500, "cpu"]) is None
    assert running.finished(tmp_path) == {"cpu": {"r8": result}}


def test_a_difference_is_over_the_rows_that_both_systems_have():
    def everywhere(answers):
        return dict.fromkeys(ENGLISH, Result([1] * len(answers), answers, [0.5] * len(answers), 1, 1, 1))

    *_, differences = tables({"cpu": everywhere([0, 0, 1, 1, 1, 1]), "cpu-large": everywhere([1, 1])})
    assert differences.splitlines()[-1] == "| cpu-large − cpu |" + " 100.0 ± 0.0 |" * 9 + " – |" * 9


def test_where_rows_fit_no_label_an_abstention_is_that_answer():
    abstained = [True, False, True, False]
    result = Result([0, 0, 1, 1], [1, 1, 1, 1], [0.5] * 4, 1, 1, 1, abstained=abstained, no_label=0)
    assert result.right == [True, False, False, True]
    assert replace(result, no_label=None).right == [False, False, True, True]
