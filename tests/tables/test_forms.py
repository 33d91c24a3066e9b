"""A table gives the same rows however it was saved."""

import csv
import gzip
import io
import json
import sys

import pyarrow as pa
import pytest

from tests.tables.files import HEADER, RECORDS, ROWS, delimited, parquet, workbook
from ucpof.errors import InputError
from ucpof.tables import TableOptions, open_table
from ucpof.tables.source import CHUNK_BYTES

TABLE = [HEADER, *ROWS]
CSV = delimited(TABLE)
JSONL = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
BY_COLUMN = {column: [record[column] for record in RECORDS] for column in HEADER}

FORMS = {
    "plain.csv": CSV,
    "SHOUTED.CSV": CSV,
    "März 数据.csv": CSV,
    "no extension": CSV,
    "table.txt": CSV,
    "semicolons.csv": delimited(TABLE, delimiter=";"),
    "pipes.csv": delimited(TABLE, delimiter="|"),
    "tabs.csv": delimited(TABLE, delimiter="\t"),
    "tabs.tsv": delimited(TABLE, delimiter="\t"),
    "commas.tsv": CSV,
    "announced.csv": "sep=^\n" + delimited(TABLE, delimiter="^"),
    "all quoted.csv": delimited(TABLE, quoting=csv.QUOTE_ALL),
    "spaced.csv": delimited(TABLE, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "crlf.csv": delimited(TABLE, lineterminator="\r\n"),
    "cr.csv": delimited(TABLE, lineterminator="\r", quoting=csv.QUOTE_ALL),
    "no last line end.csv": CSV.rstrip(),
    "bom.csv": CSV.encode("utf-8-sig"),
    "unicode text.txt": delimited(TABLE, delimiter="\t").encode("utf-16"),
    "utf-16 unmarked.csv": CSV.encode("utf-16-be"),
    "windows.csv": CSV.encode("cp1252"),
    "empty rows.csv": delimited([[], HEADER, ["", "", ""], *ROWS[:2], [], *ROWS[2:], [" ", "", ""]]),
    "title.csv": delimited([["Tickets, March"], ["Exported on Monday"], [], *TABLE]),
    "padded title.csv": delimited([["Tickets", "", ""], *TABLE], delimiter=";"),
    "empty edges.csv": delimited([["", *row, ""] for row in TABLE]),
    "two exports joined.csv": delimited([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "packed.CSV.GZ": gzip.compress(CSV.encode()),
    "secretly packed.csv": gzip.compress(CSV.encode()),
    "plain.jsonl": JSONL,
    "lines.json": JSONL,
    "gaps.ndjson": "\ufeff" + JSONL.replace("\n", "\r\n\r\n"),
    "powershell.jsonl": JSONL.encode("utf-16"),
    "packed.jsonl.gz": gzip.compress(JSONL.encode()),
    "one line.json": json.dumps(RECORDS),
    "indented.json": json.dumps(RECORDS, indent=2),
    "array.jsonl": json.dumps(RECORDS, indent=2),
    "jq.json": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "wrapped.json": json.dumps({"count": 4, "data": RECORDS}, indent=2),
    "by column.json": json.dumps(BY_COLUMN),
    "pandas.json": json.dumps({column: dict(enumerate(cells)) for column, cells in BY_COLUMN.items()}),
    "plain.parquet": parquet(pa.table(BY_COLUMN)),
    "plain.XLSX": workbook(Tickets=TABLE),
    "workbook.csv": workbook(Tickets=TABLE),
    "title.xlsx": workbook(Tickets=[["Tickets of March"], [], *([None, *row] for row in TABLE)]),
    "notes first.xlsx": workbook(Notes=[["Ask Kim about these"]], Empty=[], Tickets=TABLE),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_file_gives_the_rows_of_the_clean_one(read, name):
    assert read.values(name, FORMS[name]) == RECORDS


@pytest.mark.parametrize("name", ["semicolons.csv", "packed.jsonl.gz", "plain.parquet", "plain.XLSX"])
def test_standard_input_takes_any_format(monkeypatch, name):
    content = FORMS[name].encode() if isinstance(FORMS[name], str) else FORMS[name]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    with open_table("-", TableOptions(), print) as table:
        assert [row.values for row in table] == RECORDS


@pytest.mark.parametrize(
    ("name", "notice"),
    [("windows.csv", "Windows-1252"), ("title.csv", "line 4 is the header"), ("notes first.xlsx", "--sheet")],
)
def test_a_guess_that_could_be_wrong_is_announced(read, name, notice):
    read.values(name, FORMS[name])
    assert read.said(notice)


def test_a_location_is_the_line_that_an_editor_shows(read):
    locations = [row.location for row in read.rows("title.csv", FORMS["title.csv"])]
    assert locations == [f"title.csv, line {line}" for line in (5, 6, 7, 9)]


@pytest.mark.parametrize(
    "lines",
    [
        ["Where is my parcel", "No, I did not order this", "Thanks, and goodbye, then"],
        ["No, I did not order this", "Yes, send it again", "Where is it"],
        ["Question, sir", "Where is my parcel", "I was charged twice", "It broke, and I want another"],
        ['"Never again", she said', "[urgent] call me back", "{name} is what the email calls me"],
        ["我的包裹还没有到", "请再发一次发票"],
    ],
)
def test_lines_of_prose_are_never_cut_into_cells(read, lines):
    assert read.values("texts.txt", "\r\n".join(lines)) == [{"text": line} for line in lines]


def test_one_column_keeps_its_unquoted_commas(read):
    lines = ["Hello, where is it", "No, thanks", "Fine"]
    assert read.values("a.csv", "\n".join(["Comment", *lines])) == [{"Comment": line} for line in lines]


def test_in_tsv_without_quoting_two_stray_quotes_do_not_swallow_the_rows_between(read):
    pairs = [('"Never again', "a"), ("fine by me", "b"), ('a screen of 15"', "c")]
    assert read.pairs("a.tsv", "\n".join(map("\t".join, [("text", "label"), *pairs]))) == pairs
    assert read.said("line 2: the quote is read as a plain character")


@pytest.mark.parametrize(
    "text",
    [
        '<meta charset="iso-8859-1"><p>Grüße, 5 €</p>',
        '<meta charset="shift_jis"><p>Grüße</p>',
        '<meta charset="utf-16"><p>plain text.</p>',
        '<meta charset="cp037"><p>plain</p>',
        '<?xml version="1.0" encoding="windows-1252"?> Grüße',
        "\x1b[31mfailed\x1b[0m +AGE- ~{ab~}",
        "déjà vu" + "\0" * 30,
        "padded" + "\0" * 300,
    ],
)
def test_utf8_is_read_whatever_its_texts_say_or_hold(read, text):
    assert read.values("a.csv", delimited([["id", "text"], ["1", text]])) == [{"id": "1", "text": text}]


@pytest.mark.parametrize("encoding", ["klingon", "base64"])
def test_an_unknown_encoding_is_named(read, encoding):
    assert f"--encoding {encoding} is unknown" in read.refusal("a.csv", CSV, encoding=encoding)


@pytest.mark.parametrize("encoding", ["cp1250", "cp1251", "gb18030", "shift_jis"])
def test_another_encoding_is_asked_for_and_not_garbled(read, encoding):
    texts = {"cp1250": "Proszę o odpowiedź w sprawie przesyłki", "cp1251": "Где моя посылка"}
    text = texts.get(encoding, "私の荷物はどこですか")
    content = f"text,label\n{text},a\n{text},b\n".encode(encoding)
    assert "--encoding" in read.refusal("a.csv", content)
    assert read.pairs("a.csv", content, encoding=encoding) == [(text, "a"), (text, "b")]


@pytest.mark.parametrize(("encoding", "width"), [("utf-8", 1), ("utf-16", 2), ("utf-16-be", 2)])
@pytest.mark.parametrize("before", [1, 2])
def test_a_character_may_straddle_the_end_of_the_sample(read, encoding, width, before):
    lines = [("my parcel is late " * 20_000)[: CHUNK_BYTES // width - before] + "😊 thanks"]
    assert read.values("a.txt", "\n".join(lines).encode(encoding))[-1] == {"text": lines[-1]}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize(
    "text",
    ["Price is £5 for 20m²in all", "where is my 13.89€ refund", "Grüße, sent with charset=windows-1252"],
)
@pytest.mark.parametrize("plain_lines", [1, 20_000])
def test_the_first_letter_beyond_ascii_may_come_late(read, encoding, text, plain_lines):
    content = "where is my parcel\n" * plain_lines + text
    assert read.values("a.txt", content.encode(encoding))[-1] == {"text": text}


def test_a_separator_and_lines_to_skip_can_be_given(read):
    content = "a~b~c\nx~y~z\n" + delimited(TABLE, delimiter="~")
    assert read.values("a.csv", content, separator="~", skip_rows=2) == RECORDS


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    for path, cause in ((tmp_path / "gone.csv", "Cannot read .*gone.csv"), (tmp_path, "is a folder")):
        with pytest.raises(InputError, match=cause), open_table(path, TableOptions(), print):
            pass
