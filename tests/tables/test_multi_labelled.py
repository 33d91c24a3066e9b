"""Every form in which people save several labels gives the same rows, or a message that names the cause."""

import csv
import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ucpof import InputError
from ucpof.data.labels import as_label, fits_no_label, label_key, label_set
from ucpof.tables import TableOptions, read_labelled
from ucpof.tables.labels.label_cells import split_cells
from ucpof.tables.labels.multi_labelled import read_multi_labelled
from ucpof.tables.options import ignore

NAMES = ["billing", "late_parcel", "login"]
ROWS = {
    "I was charged twice this month": ("billing",),
    "the parcel is late and I paid twice": ("billing", "late_parcel"),
    "my parcel has still not come": ("late_parcel",),
    "good morning to you all": (),
    "I am locked out of it": ("login",),
    "locked out, charged and no parcel yet": ("billing", "late_parcel", "login"),
}


def table(folder, cells, header=("text", "labels"), texts=ROWS):
    with (path := folder / "rows.csv").open("w", newline="", encoding="utf-8") as file:
        rows = (
            [text, *(cell if isinstance(cell, list) else [cell])]
            for text, cell in zip(texts, cells, strict=False)
        )
        csv.writer(file).writerows([header, *rows])
    return path


def read(path, known=(), notify=ignore, **options):
    return {
        row.text: row.label for row in read_multi_labelled(path, TableOptions(**options), notify, known).rows
    }


CELLS = {
    **{f"joined by {each!r}": each.join for each in (";", "; ", " ; ", "|", "#", ",", ", ", "\n")},
    "a separator at the end": lambda labels: "".join(f"{label};" for label in labels),
    "JSON": json.dumps,
    "a Python list": lambda labels: repr(list(labels)),
    "a Python tuple": repr,
    "a Python set": lambda labels: repr(set(labels)),
    "a numpy array": lambda labels: repr(list(labels)).replace(",", ""),
    "numpy strings": lambda labels: f"[{', '.join(f'np.str_({label!r})' for label in labels)}]",
    "a printed object": lambda labels: repr({name: float(name in labels) for name in NAMES}),
    "a JSON object": lambda labels: json.dumps({name: name in labels for name in NAMES}),
    "a Postgres array": lambda labels: "{" + ",".join(labels) + "}",
    "a list without quotes": lambda labels: f"[{', '.join(labels)}]",
    "repeated and reversed": lambda labels: ";".join(2 * labels[::-1]),
    "marked where empty": lambda labels: ";".join(labels) or "Fits no label",
}


@pytest.mark.parametrize("write", CELLS.values(), ids=CELLS)
@pytest.mark.parametrize("known", [(), NAMES])
def test_a_cell_of_labels(tmp_path, write, known):
    assert read(table(tmp_path, map(write, ROWS.values())), known) == ROWS


@pytest.mark.parametrize(
    ("no", "yes"), [("0", "1"), ("0.0", "1.0"), ("FALSE", "TRUE"), ("", "x"), ("no", "Yes"), ("0,00", "1e0")]
)
def test_a_column_for_each_label(tmp_path, no, yes):
    cells = [
        [at, *(yes if name in labels else no for name in NAMES)] for at, labels in enumerate(ROWS.values())
    ]
    assert read(table(tmp_path, cells, ("text", "id", *NAMES))) == ROWS


def test_a_flag_that_is_no_label_is_left_out_by_the_known_labels_or_by_naming_the_others(tmp_path):
    cells = [[*(int(name in labels) for name in NAMES), 1] for labels in ROWS.values()]
    path, notices = table(tmp_path, cells, ("text", *NAMES, "checked")), []
    assert read(path, NAMES) == read(path, label_columns=tuple(NAMES), label_column="login") == ROWS
    assert all("checked" in labels for labels in read(path, notify=notices.append).values())
    assert "'checked' (6)" in notices[-1]


@pytest.mark.parametrize("stray", ["2", "0.7", "maybe"])
@pytest.mark.parametrize("rows", [2, 6])
def test_a_stray_value_in_a_column_of_flags_is_an_error_and_never_drops_the_label(tmp_path, stray, rows):
    cells = [[int(name in labels) for name in NAMES] for labels in ROWS.values()][:rows]
    cells[1][2] = stray
    with pytest.raises(
        InputError, match=f"line 3: the column 'login' stands for a label, and holds '{stray}'"
    ):
        read(table(tmp_path, cells, ("text", *NAMES)))


def test_lists_in_json_parquet_and_fasttext(tmp_path):
    frame = pd.DataFrame({"text": list(ROWS), "labels": list(map(list, ROWS.values()))})
    frame.to_json(tmp_path / "rows.jsonl", orient="records", lines=True)
    frame.to_parquet(tmp_path / "rows.parquet")
    assert read(tmp_path / "rows.jsonl") == read(tmp_path / "rows.parquet") == ROWS

    lines = [" ".join([*(f"__label__{label}" for label in labels), text]) for text, labels in ROWS.items()]
    (tmp_path / "rows.txt").write_text("\n".join(lines))
    assert read(tmp_path / "rows.txt") == {t: tuple(f"__label__{x}" for x in own) for t, own in ROWS.items()}


def test_hugging_face_class_numbers_become_their_names(tmp_path):
    features = {"info": {"features": {"labels": {"feature": {"names": NAMES}}}}}
    rows = pa.table({"text": list(ROWS), "labels": [list(map(NAMES.index, own)) for own in ROWS.values()]})
    pq.write_table(
        rows.replace_schema_metadata({"huggingface": json.dumps(features)}), tmp_path / "rows.parquet"
    )
    assert read(tmp_path / "rows.parquet") == ROWS


@pytest.mark.parametrize(
    "write", [json.dumps, lambda bits: str(bits).replace(",", ""), lambda bits: ",".join(map(str, bits))]
)
def test_a_vector_of_0_and_1_is_not_taken_for_the_labels_0_and_1(tmp_path, write):
    path = table(tmp_path, [write([int(name in labels) for name in NAMES]) for labels in ROWS.values()])
    assert read(path, NAMES) == ROWS
    assert read(path) == {text: tuple(map(NAMES.index, labels)) for text, labels in ROWS.items()}
    with pytest.raises(InputError, match="3 values of 0 or 1, and 4 labels"):
        read(path, [*NAMES, "other"])


@pytest.mark.parametrize("header", [("label", "label2", "label3"), ("Tag 1", "Tag 2", "Tag 3")])
def test_numbered_columns_with_a_label_each(tmp_path, header):
    assert (
        read(table(tmp_path, [[*labels, "", "", ""][:3] for labels in ROWS.values()], ("text", *header)))
        == ROWS
    )


def test_an_object_with_a_number_for_each_label(tmp_path):
    rows = [
        {"text": text, "cats": {name: float(name in own) for name in NAMES}} for text, own in ROWS.items()
    ]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    assert read(tmp_path / "rows.json") == ROWS


def test_two_columns_that_could_hold_the_labels_are_not_guessed_between(tmp_path):
    path = table(tmp_path, [["a", "b;c"], ["b", "c"]], ("text", "category", "tags"))
    with pytest.raises(InputError, match="could be in any of 'category', 'tags'"):
        read(path)


def test_a_row_for_each_label_of_a_text(tmp_path):
    pairs = [(text, label) for text, labels in ROWS.items() for label in labels or [""]]
    assert read(table(tmp_path, [label for _, label in pairs], texts=[text for text, _ in pairs])) == ROWS


@pytest.mark.parametrize(
    ("cells", "flag", "meant"),
    [
        (["Cards, lost", "Cards, new", "Loans"], ";", [("Cards, lost",), ("Cards, new",), ("Loans",)]),
        (["a b", "a", "b"], "space", [("a", "b"), ("a",), ("b",)]),
        (["a/b", "a", "b"], "/", [("a", "b"), ("a",), ("b",)]),
        (["a;b", "b|c", "c"], "|", [("a;b",), ("b", "c"), ("c",)]),
    ],
)
def test_an_ambiguous_cell_asks_for_the_separator(tmp_path, cells, flag, meant):
    with pytest.raises(InputError, match=r"line \d: is .* one label or several\? Pass --label-separator"):
        read(table(tmp_path, cells))
    assert list(read(table(tmp_path, cells), label_separator=flag).values()) == meant


def test_a_name_keeps_the_characters_that_part_nothing(tmp_path):
    cells = ["C#;Cards, lost", "C#", "TCP/IP;lost card", "Cards, lost"]
    expected = [("C#", "Cards, lost"), ("C#",), ("lost card", "TCP/IP"), ("Cards, lost",)]
    assert list(read(table(tmp_path, cells)).values()) == expected


def test_a_sheet_takes_any_separator_and_leaves_out_what_nobody_filled_in(tmp_path):
    typed = [
        "Billing",
        "billing, late_parcel",
        "",
        "(fits no label)",
        "login ",
        "login; billing | late_parcel",
    ]
    found = read(table(tmp_path, typed, ("text", "correct_label")), NAMES, label_separator="#")
    assert [tuple(map(label_key, own)) for own in found.values()] == [
        own for at, own in enumerate(ROWS.values()) if at != 2
    ]


@given(st.sets(st.text("ab ;|#,[]'\"\\é(", min_size=1, max_size=6).map(str.strip).filter(bool), max_size=4))
def test_what_ucpof_writes_of_a_set_is_read_back(labels):
    [found] = split_cells([as_label(label_set(labels))], ["here"], None, set(map(label_key, labels)), ignore)
    assert {label for label in found if not fits_no_label(label)} == labels


def test_a_single_label_read_names_the_flag(tmp_path):
    (tmp_path / "rows.jsonl").write_text(
        "\n".join(json.dumps({"text": t, "labels": x}) for t, x in ROWS.items())
    )
    (tmp_path / "none.jsonl").write_text(
        "\n".join(json.dumps({"text": t, "labels": x}) for t, x in list(ROWS.items())[3:])
    )
    flags = table(tmp_path, [[int(name in own) for name in NAMES] for own in ROWS.values()], ("text", *NAMES))
    for path in (tmp_path / "rows.jsonl", tmp_path / "none.jsonl", flags):
        with pytest.raises(InputError, match="--multi-label"):
            read_labelled(path, TableOptions(), ignore)


def test_a_table_without_any_label_or_with_a_contradiction_is_refused(tmp_path):
    with pytest.raises(InputError, match="no row has a label"):
        read(table(tmp_path, ["", "[]", " "]))
    with pytest.raises(InputError, match="line 3: the text has labels, and is also marked as fitting none"):
        read(table(tmp_path, ["a", "b;(fits no label)"]))


@pytest.mark.parametrize(
    "cell", ["[['a'], ['b']]", '[{"name": "a"}]', "{'a': 0.7}", "a;" * 60_000], ids=range(4)
)
def test_a_cell_that_holds_more_than_labels_is_refused(tmp_path, cell):
    with pytest.raises(InputError, match="line 3: "):
        read(table(tmp_path, ["a", cell]))
