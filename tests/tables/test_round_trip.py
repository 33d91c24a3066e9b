"""Random tables, written in every form, read back the same. The seed is the suite's."""

import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.tables.files import Reader, delimited
from ucpof.tables import write_table

AWKWARD = [
    *",;|\t\r\n\"' =+-@#\\\0\x1b\x85\u2028\ufeff",
    "\r\n",
    "007",
    "NA",
    "_x000D_",
    "_x005F_",
    "é",
    "🙂",
]
CELLS = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=4), max_size=6).map("".join)
WESTERN = st.lists(st.sampled_from([*",;|\t\n\"' ", "\r\n", "007", "café ", "word"]), max_size=6).map("".join)
SCALARS = [st.integers(-(10**14), 10**14), st.booleans(), st.integers(-999, 999).map(lambda n: n / 8), CELLS]
NESTED = st.recursive(st.one_of(SCALARS), lambda inner: st.lists(inner) | st.dictionaries(CELLS, inner))


@st.composite
def tables(draw, cells, kinds=(), last="note"):
    """Rows in which `id` is never blank, since a blank row is left out on purpose."""
    names = draw(st.lists(st.sampled_from(["Größe", "a,b", "a;b", 'say "x"', "two words"]), unique=True))
    columns = {name: draw(st.sampled_from(kinds)) | st.none() if kinds else cells for name in names}
    row = st.fixed_dictionaries({"text": cells, **columns, last: cells})
    rows = draw(st.lists(row, min_size=1, max_size=6))
    order = draw(st.permutations(["id", "text", *names]))
    return [{c: (values | {"id": f"{n:03}"})[c] for c in [*order, last]} for n, values in enumerate(rows)]


def through(folder, name, rows):
    write_table(folder / name, list(rows[0]), rows, overwrite=True)
    return Reader(folder).values(name, (folder / name).read_bytes())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("round_trip")


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.csv.gz"])
@given(rows=tables(CELLS, last="predicted_label"))
def test_delimited_text_keeps_every_character(folder, name, rows):
    assert through(folder, name, rows) == rows


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.jsonl.gz"])
@given(rows=tables(CELLS, [NESTED, st.integers(), st.floats(allow_nan=False, allow_infinity=False)]))
def test_json_keeps_every_value(folder, name, rows):
    assert repr(through(folder, name, rows)) == repr(rows)


@given(rows=tables(CELLS, [*SCALARS, st.dates(), st.datetimes(), st.binary()]))
def test_parquet_keeps_every_value(folder, rows):
    assert through(folder, "a.parquet", rows) == rows


@given(rows=tables(CELLS, SCALARS))
def test_a_workbook_keeps_every_value_but_has_one_kind_of_empty_cell(folder, rows):
    expected = [{column: None if value == "" else value for column, value in row.items()} for row in rows]
    assert through(folder, "a.xlsx", rows) == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@given(
    rows=tables(WESTERN),
    separator=st.sampled_from(",;|\t"),
    line_end=st.sampled_from(["\n", "\r\n"]),
    title=st.sampled_from([[], [["Export of March"], []]]),
    packed=st.booleans(),
)
def test_another_programs_csv_is_read_as_it_was_meant(
    folder, encoding, rows, separator, line_end, title, packed
):
    # Tabs in a cell of several lines can look just like rows without quoting, which is met with a notice.
    rows = (
        [{c: cell.replace("\t", "") for c, cell in row.items()} for row in rows]
        if separator == "\t"
        else rows
    )
    lines = [*title, list(rows[0]), *(row.values() for row in rows)]
    content = delimited(lines, delimiter=separator, lineterminator=line_end).encode(encoding)
    assert Reader(folder).values("b.csv", gzip.compress(content) if packed else content) == rows


@given(lines=st.lists(CELLS.map(lambda cell: "> " + cell.replace("\r", "").replace("\n", "")), min_size=1))
def test_plain_lines_keep_every_character(folder, lines):
    values = Reader(folder).values("a.txt", "\n".join(lines), format="lines", encoding="utf-8")
    assert values == [{"text": line} for line in lines]
