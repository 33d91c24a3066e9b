"""What is written is checked with other readers than ucpof's."""

import csv
import errno
import io
import json
from datetime import UTC, date, datetime

import openpyxl
import pyarrow.parquet as pq
import pytest

from tests.tables.files import delimited, saved
from ucpof.errors import InputError
from ucpof.tables import TableOptions, read_labelled, write_table
from ucpof.tables.formats import xlsx

FORMULAS = ["=1+1", "+SUM(A1)", "-2+3", "@SUM(A1)", "\t=1", " =1", "#N/A", "'=kept"]


def write(path, rows, **options):
    write_table(path, list(rows[0]), rows, **{"overwrite": False} | options)
    return path


def test_no_csv_cell_can_run_as_a_formula_and_numbers_stay(tmp_path):
    notices = []
    rows = [{"=name": text} for text in [*FORMULAS, "-5", "+1.5e3"]]
    with write(tmp_path / "a.csv", rows, notify=notices.append).open(
        encoding="utf-8-sig", newline=""
    ) as file:
        cells = [cell for [cell] in csv.reader(file)]
    assert [cell for cell in cells if cell.lstrip()[0] in "=+-@"] == ["-5", "+1.5e3"]
    assert "apostrophe" in notices[0]


def test_every_text_in_a_workbook_is_a_string_cell(tmp_path):
    sheet = openpyxl.load_workbook(write(tmp_path / "a.xlsx", [{"=name": text} for text in FORMULAS])).active
    assert [(cell.value, cell.data_type) for cell in sheet["A"]] == [(t, "s") for t in ["=name", *FORMULAS]]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "jsonl", "parquet"])
def test_a_review_sheet_gives_back_the_reviewed_texts_as_they_were(tmp_path, suffix):
    texts = [text for text in FORMULAS if text == text.strip()]
    rows = [
        {"text": text, "predicted_label": "a", "confidence": 0.5, "correct_label": "-b"} for text in texts
    ]
    path = write(tmp_path / f"review.{suffix}", [rows[0] | {"correct_label": None}, *rows])
    found = read_labelled(path, TableOptions(), print)
    assert [(row.text, row.label) for row in found.rows] == [(text, "-b") for text in texts]


def test_rows_past_a_sheets_end_go_on_in_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(xlsx, "SHEET_ROWS", 2)
    book = openpyxl.load_workbook(write(tmp_path / "a.xlsx", [{"n": n} for n in range(5)]))
    assert [[cell.value for cell in sheet["A"]] for sheet in book] == [["n", 0, 1], ["n", 2, 3], ["n", 4]]


def test_what_a_cell_cannot_hold_is_escaped_or_truncated_with_a_notice(tmp_path):
    notices = []
    values = ["bell\x07", "🙂" * 20_000, 12345678901234567, datetime(2024, 3, 1, tzinfo=UTC)]
    path = write(tmp_path / "a.xlsx", [{"v": value} for value in values], notify=notices.append)
    _, bell, long, number, zoned = (cell.value for cell in openpyxl.load_workbook(path).active["A"])
    assert (bell, number, zoned) == ("bell_x0007_", "12345678901234567", "2024-03-01T00:00:00+00:00")
    assert long.startswith("🙂" * 16_000)
    assert long.endswith(" [cut]")
    assert len(long.encode("utf-16-le")) // 2 <= 32_767
    assert "the first in row 3" in notices[0]


LONG = {
    "the same start": ["word " * 7000 + "first end", "word " * 7000 + "second end"],
    "many cells": ["=1 " * 40_000 + "end"],
    "emoji": ["a" + "🙂" * 50_000],
    "escapes at the cut": ["x" * shift + "a\r\n_x000D_" * 5000 for shift in range(22)],
}


@pytest.mark.parametrize("texts", LONG.values(), ids=LONG)
def test_a_long_text_comes_back_whole_from_a_workbook_that_was_filled_in(read, tmp_path, texts):
    path = write(tmp_path / "a.xlsx", [{"text": text, "correct_label": None} for text in texts], form=["a"])
    book = openpyxl.load_workbook(path)
    assert [sheet.title for sheet in book if sheet.sheet_state == "visible"] == ["Sheet1"]
    for row in range(len(texts)):
        book.active.cell(row + 2, 2, "a")
    assert read.pairs("b.xlsx", saved(book)) == [(text, "a") for text in texts]


def test_a_cut_text_without_its_rest_is_never_taken_for_whole(read, tmp_path):
    book = openpyxl.load_workbook(write(tmp_path / "a.xlsx", [{"text": "word " * 9000, "label": "a"}]))
    del book["Long cells"]
    assert "row 2: the text was cut" in read.refusal("b.xlsx", saved(book))
    assert "line 2: the text was cut" in read.refusal("b.csv", delimited(book.active.values))
    assert "was cut" in read.refusal("older.csv", f"text,label\n{'x' * 32_761} [cut],a")
    assert read.pairs("c.csv", "text,label\nthe film [cut],a") == [("the film [cut]", "a")]


def test_a_workbooks_cells_are_read_as_their_owner_sees_them(read):
    book = openpyxl.Workbook()
    book.active.append(["text", "id", "day", "moment"])
    book.active.append(["hello", 7, date(2024, 3, 1), datetime(2024, 3, 1)])
    book.active["B2"].number_format = "000"
    expected = {"text": "hello", "id": "007", "day": date(2024, 3, 1), "moment": datetime(2024, 3, 1)}
    assert read.values("a.xlsx", saved(book)) == [expected]


def test_a_parquet_column_of_mixed_kinds_is_text(tmp_path):
    rows = [{"n": 1, "mixed": 1, "huge": 2**70}, {"n": None, "mixed": {"a": "007"}, "huge": 1}]
    assert pq.read_table(write(tmp_path / "a.parquet", rows)).to_pydict() == {
        "n": [1, None],
        "mixed": ["1", '{"a": "007"}'],
        "huge": [str(2**70), "1"],
    }


def test_a_json_line_is_one_line_of_valid_json_to_any_program(tmp_path):
    text = "a\u2028b\x85c\x1b[0m\ud83d"
    [line] = write(tmp_path / "a.jsonl", [{"text": text, "x": float("nan")}]).read_text("utf-8").splitlines()
    assert json.loads(line) == {"text": text, "x": None}


def test_a_file_is_replaced_only_on_request(tmp_path):
    path = write(tmp_path / "a.jsonl", [{"n": 1}])
    with pytest.raises(InputError, match="--overwrite"):
        write(path, [{"n": 2}])
    assert json.loads(path.read_text()) == {"n": 1}
    assert json.loads(write(path, [{"n": 2}], overwrite=True).read_text()) == {"n": 2}
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(("name", "cause"), [("a.doc", "extension"), ("gone/a.csv", "there is no folder")])
def test_an_impossible_output_is_refused(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        write(tmp_path / name, [{"n": 1}])


def no_room(*_, **__):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_full_temporary_folder_is_named_and_not_the_outputs_disk(tmp_path, monkeypatch):
    monkeypatch.setattr("openpyxl.worksheet._writer.create_temporary_file", no_room)
    with pytest.raises(InputError, match=r"folder for temporary files.*TMPDIR"):
        write(tmp_path / "a.xlsx", [{"n": 1}])
    assert list(tmp_path.iterdir()) == []


def test_a_full_temporary_folder_is_named_and_not_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"text,label")))
    monkeypatch.setattr("shutil.copyfileobj", no_room)
    with pytest.raises(InputError, match=r"folder for temporary files.*TMPDIR"):
        read_labelled("-", TableOptions(), print)
