"""A bad row costs only itself. A bad file is refused with its cause."""

import gzip
import random

import pyarrow as pa
import pytest

from tests.tables.files import HEADER, ROWS, parquet, workbook
from tests.tables.test_forms import FORMS
from ucpof.errors import InputError
from ucpof.tables import limits
from ucpof.tables.detect import header


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'2,"never closed,b', "not closed"),
        (b"2,one, too many,b", "4 cells, not 3"),
        (b"2,caf\xe9,b", "0xE9"),
    ],
)
def test_a_bad_csv_row_spoils_no_other(read, line, cause):
    content = "id,text,label\n1,déjà vu,a\n".encode() + line + b'\n3,"x, y",c\n'
    rows = read.rows("a.csv", content, encoding="utf-8")
    assert [row.values["text"] for row in rows if not row.problem] == ["déjà vu", "x, y"]
    assert rows[1].location == "a.csv, line 3"
    assert cause in rows[1].problem


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"text": "cut o', "cannot be read as JSON"),
        ('{"text": "a", "text": "b"}', "occurs twice"),
        ('{"text": "a", "x": ' + "[" * 101 + "]" * 101 + "}", "limit of 100"),
        ("[" * 50_000, "limit of 100"),
    ],
    ids=["cut", "twice", "deep", "bottomless"],
)
def test_a_bad_json_line_spoils_no_other(read, line, cause):
    first, bad, last = read.rows("a.jsonl", f'{{"text": "one"}}\n{line}\n{{"text": "three"}}')
    assert (first.values, last.values) == ({"text": "one"}, {"text": "three"})
    assert cause in bad.problem


def test_a_bad_row_among_examples_is_an_error_and_never_skipped(read):
    assert read.refusal("a.csv", "text,label\nfine,a\n,b\n").startswith("a.csv, line 3: there is no text")


BROKEN = {
    "empty.csv": (b"", "has no rows"),
    "header only.csv": (b"text,label\n", "has no rows"),
    "cut.json": (b'[{"text": "a", "label": "b"},\n{"text": "c', "line 2: this is not valid JSON"),
    "cut.csv.gz": (FORMS["packed.CSV.GZ"][:-9], "damaged gzip"),
    "cut.parquet": (FORMS["plain.parquet"][:-9], "cannot be read as Parquet"),
    "cut.xlsx": (FORMS["plain.XLSX"][:-99], "cannot be read as an Excel workbook"),
    "old.xls": (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "Save it as plain .xlsx"),
    "login page.csv": (b"<!DOCTYPE html><html>", "HTML"),
    "from a chat.csv": (b"```csv\ntext,label\na,b\n```", "code fence"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_file_that_is_no_table_is_refused_by_name(read, name):
    content, cause = BROKEN[name]
    refusal = read.refusal(name, content)
    assert refusal.startswith(name)
    assert cause in refusal


@pytest.mark.parametrize(
    "name",
    ["title.csv", "unicode text.txt", "plain.jsonl", "indented.json", "pandas.json", "plain.parquet"],
)
def test_random_damage_gives_rows_or_a_message_and_no_crash(read, name):
    chance = random.Random(name)
    whole = FORMS[name].encode() if isinstance(FORMS[name], str) else FORMS[name]
    refusals = []
    for _ in range(80):
        content = bytearray(whole)
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(content))
            content[at : at + chance.choice([0, 1, 1, 20])] = [chance.choice(b'\0\n\r",;[]{}\\\xff\xe9 a1')]
        try:
            read.pairs(name, bytes(content))
        except InputError as error:
            refusals.append(str(error))
    assert refusals
    assert all(refusal.startswith(name) for refusal in refusals)


LONG = "x" * 2000
TOO_LONG = {
    "a.csv": f"text,label\n{LONG},a\n",
    "a.jsonl": f'{{"text": "{LONG}"}}\n',
    "a.json": f'[\n{{"text": "{LONG}"}}]',
    "a.txt": LONG,
    "a.xlsx": workbook(A=[["text"], [LONG]]),
    "a.parquet": parquet(pa.table({"text": [LONG]})),
}


@pytest.mark.parametrize("name", TOO_LONG)
def test_a_row_past_the_limit_is_refused(read, monkeypatch, name):
    monkeypatch.setattr(limits, "MAX_ROW_CHARACTERS", 1000)
    assert "longer than the limit of 1,000" in read.refusal(name, TOO_LONG[name])


@pytest.mark.parametrize("line", ["some words\n", 'a ""word"", and more\n'])
def test_a_closed_cell_of_many_lines_past_the_limit_is_too_long(read, monkeypatch, line):
    monkeypatch.setattr(limits, "MAX_ROW_CHARACTERS", 1000)
    refusal = read.refusal("a.csv", f'text,label\n"{line * 200}",a\nshort,b\n')
    assert refusal.startswith("a.csv, line 2: the row is longer than the limit")


@pytest.mark.parametrize("last", ["last,b", '"la,st",b'])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_stray_quote_before_more_than_the_limit_spoils_only_its_row(read, monkeypatch, last, pack):
    monkeypatch.setattr(limits, "MAX_ROW_CHARACTERS", 1000)
    lines = ["text,label", '"stray,a', *(f"text {n},a" for n in range(3000)), last]
    stray, *rows = read.rows("a.csv", pack("\n".join(lines).encode()))
    assert "not closed" in stray.problem
    assert [row.values["text"] for row in rows[:-1]] == [f"text {n}" for n in range(3000)]


def test_the_cells_past_the_limit_of_columns_are_not_examined(read, monkeypatch):
    examined = []
    monkeypatch.setattr(limits, "MAX_COLUMNS", 10)
    monkeypatch.setattr(header, "name_key", lambda cell: examined.append(cell) or cell)
    assert "limit of 10" in read.refusal("a.csv", "text,label" + ",x" * 5000 + "\na,b\n")
    assert 0 < len(examined) < 500


def test_a_long_document_is_within_the_limit(read):
    text = "many words, on many lines\n" * 20_000 + "end"
    assert read.pairs("a.csv", f'text,label\n"{text}",a\nshort,b\n') == [(text, "a"), ("short", "b")]


def test_too_many_columns_are_refused(read):
    assert "limit of 10,000" in read.refusal("a.csv", "text,label" + ",x" * limits.MAX_COLUMNS + "\na,b\n")


def test_a_file_that_unpacks_to_far_too_much_is_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 2**20)
    assert "unpacks to more than" in read.refusal("a.csv.gz", gzip.compress(b"a,b\n" * 2**20))


def test_several_sheets_with_tables_need_a_choice(read):
    content = workbook(March=[HEADER, ROWS[0]], April=[HEADER, ROWS[3]])
    assert "'March', 'April'. Choose one with --sheet" in read.refusal("a.xlsx", content)
    assert "Its sheets are 'March', 'April'" in read.refusal("a.xlsx", content, sheet="May")
    for sheet in ("APRIL", "2"):
        assert read.pairs("a.xlsx", content, sheet=sheet) == [tuple(ROWS[3][1:])]
