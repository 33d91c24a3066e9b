"""Every row comes back once, in order, beside its own columns."""

import asyncio
import csv
import io
import json
import math
import random
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.jobs import stand_in
from tests.jobs.stand_in import label_of
from ucpof import Config
from ucpof.tables import ANSWER_COLUMNS

TEXTS = ["where is it?", "=1+1", "two\nlines, «quoted»", "where is it?"]


def test_a_json_row_is_the_input_row_and_then_the_whole_answer(desk, reflecting_folder):
    text = "where is the parcel that I ordered?"
    desk.tickets([text, *TEXTS])
    assert desk.classify(folder=reflecting_folder) == 0
    label, similarity = label_of(text), pytest.approx(0.95, abs=0.05)
    assert list(desk.rows()[0].items()) == [
        ("id", "000"),
        ("text", text),
        ("predicted_label", label),
        ("confidence", pytest.approx(0.5)),
        ("probabilities", pytest.approx(dict.fromkeys(stand_in.LABELS, 0.25) | {label: 0.5})),
        ("uncertainty", pytest.approx(math.log10(math.log(2) * (2 / 3) ** 2))),
        ("reflected", True),
        ("first_label", label),
        ("neighbors", [{"text": text[:-1], "label": "shipping", "similarity": similarity}]),
        ("abstained", False),
        ("truncated", False),
        ("tokens", 2 * 7),
        ("error", None),
        ("abstention_reason", None),
        ("calibrated", False),
    ]
    assert desk.files() == ["in.csv", "out.jsonl"]


def test_every_format_has_the_same_rows(desk, reflecting_folder):
    desk.tickets(TEXTS)
    for suffix in ("jsonl", "parquet", "csv", "xlsx"):
        assert (
            desk.classify("--set=serving.concurrency=1", out=f"out.{suffix}", folder=reflecting_folder) == 0
        )
    assert pq.read_table("out.parquet").to_pylist() == desk.rows()
    expected = [("id", "text", "predicted_label"), *((f"00{n}", t, label_of(t)) for n, t in enumerate(TEXTS))]
    assert [row[:3] for row in openpyxl.load_workbook("out.xlsx").active.values] == expected
    expected[2] = ("001", "'=1+1", label_of("=1+1"))
    with Path("out.csv").open(encoding="utf-8", newline="") as file:
        assert [tuple(row[:3]) for row in csv.reader(file)] == expected


def test_order_holds_and_a_repeated_text_is_scored_once_whatever_order_answers_come_in(desk, monkeypatch):
    generator, score, concurrency = random.Random(0), stand_in.Model.score, Config().serving.concurrency
    in_flight, most, full = set(), [], asyncio.Event()

    async def slowly(self, requests):
        in_flight.add(requests[0])
        most.append(len(in_flight))
        if len(in_flight) == concurrency:
            full.set()
        if len(requests[0].prompts) == 1:
            await asyncio.wait_for(full.wait(), 60)
        for _ in range(generator.randrange(1, 30)):
            await asyncio.sleep(0)
        in_flight.remove(requests[0])
        return await score(self, requests)

    monkeypatch.setattr(stand_in.Model, "score", slowly)
    texts = [f"ticket {generator.randrange(150)}" for _ in range(400)]
    desk.tickets(texts)
    assert desk.classify() == 0
    assert [(row["text"], row["predicted_label"]) for row in desk.rows()] == [(t, label_of(t)) for t in texts]
    assert sorted(desk.scored) == sorted(set(texts))
    assert max(most) == concurrency


def test_parquet_columns_keep_their_types(desk):
    columns = {
        "text": pa.array(["one", "two"], pa.large_string()),
        "small": pa.array([7, None], pa.int8()),
        "price": [Decimal("1.10"), None],
        "day": [date(2024, 3, 1), None],
        "zoned": [datetime(2024, 3, 1, tzinfo=UTC), None],
        "fine": pa.array([1_700_000_000_123_456_789, None], pa.timestamp("ns", "Europe/Berlin")),
        "wait": [timedelta(seconds=3), None],
        "kind": pa.array(["a", "b"]).dictionary_encode(),
        "nested": [{"tags": ["a"], "n": 1}, None],
        "map": pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int32())),
        "nothing": [None, None],
    }
    pq.write_table(pa.table(columns), "in.parquet")
    assert desk.classify(table="in.parquet", out="out.parquet") == 0
    assert pq.read_table("out.parquet", columns=list(columns)).equals(pq.read_table("in.parquet"))
    for out in ("out.jsonl", "out.csv", "out.xlsx"):
        assert desk.classify(table="in.parquet", out=out) == 0
    assert (desk.rows()[0]["price"], desk.rows()[0]["day"]) == ("1.10", "2024-03-01")


def test_a_column_that_only_a_late_row_has_is_kept(desk):
    records = [{"text": "early"}] * 150 + [{"text": "late", "note": "007"}]
    Path("in.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert desk.classify(table="in.jsonl", out="out.csv") == 0
    header, *_, last = csv.reader(Path("out.csv").read_text().splitlines())
    assert (header, last[:2]) == (["text", "note", *ANSWER_COLUMNS], ["late", "007"])


def test_several_columns_from_standard_input_make_one_text(desk, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"title,body\nLost,My parcel\n")))
    assert desk.classify("--text-column", "title", "--text-column", "body", table="-") == 0
    assert desk.scored == ["Lost My parcel"]


def test_a_column_is_never_overwritten(desk):
    Path("in.csv").write_text("text,Confidence\nhello,high\n")
    assert (desk.classify(), desk.scored, desk.files()) == (2, [], ["in.csv"])
    assert "'Confidence'" in desk.err
    assert desk.classify("--prefix", "ai_") == 0
    assert (desk.rows()[0]["Confidence"], desk.rows()[0]["ai_confidence"]) == ("high", pytest.approx(0.5))


def test_a_file_is_overwritten_only_on_request_and_the_input_never(desk):
    desk.tickets(TEXTS)
    Path("out.jsonl").write_text("mine")
    assert (desk.classify(), desk.scored, Path("out.jsonl").read_text()) == (2, [], "mine")
    assert (desk.classify("--overwrite"), len(desk.rows())) == (0, 4)
    assert desk.classify("--overwrite", out="./in.csv") == 2
    assert "the input itself" in desk.err


def test_a_file_that_appears_while_the_job_runs_is_kept_and_so_are_the_answers(desk):
    desk.tickets(TEXTS)
    desk.fault = lambda text: Path("out.jsonl").write_text("mine")
    assert (desk.classify(), Path("out.jsonl").read_text()) == (2, "mine")
    assert (desk.classify("--overwrite"), desk.scored, len(desk.rows())) == (0, [], 4)


def test_what_would_stop_the_job_does_so_before_any_text_is_scored(desk):
    Path("in.json").write_text(json.dumps([{"text": f"ticket {n}"} for n in range(500)])[:-5])
    assert (desk.classify(table="in.json"), desk.scored, desk.files()) == (2, [], ["in.json"])


def test_the_input_may_come_after_the_flags(desk):
    desk.tickets(TEXTS)
    assert desk.run("classify", desk.folder, "--out", "out.jsonl", "in.csv") == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "either a table"),
        (["in.csv"], "--out FILE"),
        (["in.csv", "--text", "a"], "either a table"),
        (["--text", "a", "--out", "a.csv"], "only with --choice, --json"),
        (["--text", " "], "the text is empty"),
        (["in.csv", "--out", "a.csv", "--json"], ".jsonl"),
        (["in.csv", "--out", "a.csv", "--workers", "2"], "goes with --ray"),
        (["in.csv", "--out", "a.doc"], "extension"),
        (["gone.csv", "--out", "a.csv"], "Cannot read gone.csv"),
    ],
)
def test_a_wrong_command_says_what_to_do_and_leaves_nothing(desk, arguments, words):
    desk.tickets(TEXTS)
    assert (desk.run("classify", desk.folder, *arguments), desk.files()) == (2, ["in.csv"])
    assert words in desk.err
