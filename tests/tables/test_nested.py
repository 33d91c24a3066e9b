"""Rows that JSON wraps, and texts and labels that it nests."""

import json

import pyarrow as pa
import pytest

from tests.tables.files import delimited, parquet
from tests.tables.test_columns import PAIRS, json_lines

RECORDS = [{"text": text, "label": label} for text, label in PAIRS]
TEXTS = [text for text, _ in PAIRS]
ABOUT = "What customers wrote to us in May"

WRAPPED = {
    "described": {"description": ABOUT, "version": 3, "data": RECORDS},
    "titled": {"title": ABOUT, "authors": [{"name": "Kim"}], "tickets": RECORDS},
    "a reply of an API": {"message": "OK", "response": {"page": 1, "items": RECORDS}},
    "unfamiliar note": {"remark": ABOUT, "tickets": RECORDS},
    "in an array": [{"description": ABOUT, "data": RECORDS}],
    "arrays": [["text", "label"], *PAIRS],
    "arrays with unfamiliar names": [["Anliegen", "Team"], *PAIRS],
    "arrays without names": PAIRS,
    "wrapped arrays": {"title": ABOUT, "values": [["text", "label"], *PAIRS]},
    "pandas split": {"columns": ["text", "label"], "index": [0, 1, 2], "data": PAIRS},
    "pandas table": {"schema": {"fields": [{"name": "text", "type": "string"}]}, "data": RECORDS},
}


@pytest.mark.parametrize("form", WRAPPED)
def test_the_rows_are_found_and_the_metadata_is_not_one(read, form):
    assert read.pairs("a.json", json.dumps(WRAPPED[form])) == PAIRS


def test_wrapped_strings_are_rows(read):
    content = json.dumps({"description": ABOUT, "tickets": TEXTS})
    assert read.texts("a.json", content) == read.texts("a.json", content, text_columns=("tickets",)) == TEXTS


def test_arrays_on_lines_may_have_a_header(read):
    assert read.pairs("a.jsonl", json_lines(["text", "label"], *PAIRS)) == PAIRS
    assert "line 3" in read.refusal("a.jsonl", json_lines(["text", "label"], PAIRS[0], RECORDS[1]))


def test_of_several_lists_the_path_chooses_one(read):
    content = json.dumps({"train": RECORDS[:2], "test": RECORDS[2:]})
    assert "under 'train', 'test'" in read.refusal("a.json", content)
    assert read.pairs("a.json", content, text_columns=("test.text",)) == PAIRS[2:]
    assert (
        read.pairs("a.json", content, text_columns=("train.text",), label_column="train.label") == PAIRS[:2]
    )


def test_an_object_that_is_as_much_a_row_as_its_items_is_asked_about(read):
    ticket = {"text": ABOUT, "label": "a", "replies": RECORDS}
    assert "--text-column 'replies.text'" in read.refusal("a.json", json.dumps(ticket))
    assert read.pairs("a.json", json.dumps(ticket), text_columns=("replies.text",)) == PAIRS
    assert read.pairs("a.json", json.dumps(ticket), format="jsonl") == [(ABOUT, "a")]
    assert read.pairs("a.json", json.dumps([ticket])) == [(ABOUT, "a")]


@pytest.mark.parametrize("key", ["text", "message", "Anliegen"])
def test_a_single_row_may_hold_lists(read, key):
    row = {key: ABOUT, "files": [{"size": 3}], "choices": TEXTS}
    assert read.texts("a.json", json.dumps(row)) == [ABOUT]


def test_a_description_is_not_taken_for_rows_that_are_keyed_by_id(read):
    content = json.dumps({"description": ABOUT, "data": dict(zip("abc", RECORDS, strict=True))})
    assert "Save the rows as an array" in read.refusal("a.json", content)


TASKS = [
    {
        "id": number,
        "file_upload": "7f-may.csv",
        "data": {"text": text},
        "annotations": [{"result": [{"type": "choices", "value": {"choices": [label]}}]}],
    }
    for number, (text, label) in enumerate(PAIRS)
]
LABEL_PATH = "annotations.0.result.0.value.choices"
EVERY_LABEL = "annotations.*.result.*.value.choices"
NESTED = {
    "a.json": json.dumps(TASKS),
    "a.jsonl": json_lines(*TASKS),
    "a.parquet": parquet(pa.Table.from_pylist(TASKS)),
    "a.csv": delimited(
        [
            ["id", "data", "annotations"],
            *([t["id"], json.dumps(t["data"]), json.dumps(t["annotations"])] for t in TASKS),
        ]
    ),
}


@pytest.mark.parametrize("name", NESTED)
@pytest.mark.parametrize(
    "label",
    [
        LABEL_PATH,
        EVERY_LABEL,
        "annotations[].result[*].value.choices",
        "annotations[0].result[0].value.choices[0]",
    ],
)
def test_paths_lead_to_a_nested_text_and_label(read, name, label):
    assert read.pairs(name, NESTED[name], text_columns=("data.text",), label_column=label) == PAIRS


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "--text-column 'data.text'"),
        ({"text_columns": ("data.txt",)}, "'data.text'"),
        ({"text_columns": ("data.text",)}, EVERY_LABEL),
        ({"text_columns": ("data.text",), "label_column": "annotations"}, EVERY_LABEL),
    ],
)
def test_a_refusal_names_the_path(read, count, options, words):
    assert words in read.refusal("a.json", json.dumps(TASKS[:count]), **options)


def test_an_object_in_the_text_column_is_refused_with_a_path_into_it(read):
    content = json_lines(*[{"text": {"en": ABOUT}, "label": "a"}] * 2)
    assert "--text-column a path into it, such as 'text.en'" in read.refusal("a.jsonl", content)


def test_a_title_is_not_taken_for_a_nested_text(read):
    content = json_lines(*({"title": "Ticket", "data": record} for record in RECORDS))
    assert "any of 'title', 'data.text'" in read.refusal("a.jsonl", content)


def test_the_descriptions_of_several_pages_are_not_taken_for_their_rows(read):
    assert "any of 'description', 'data.0.text'" in read.refusal(
        "a.jsonl", json_lines(*[WRAPPED["described"]] * 2)
    )


def test_nested_asides_do_not_rival_a_plain_text_column(read):
    aside = {"user": {"description": ABOUT}, "replies": [{"text": ABOUT}]}
    assert read.texts("a.jsonl", json_lines(*({"body": text} | aside for text in TEXTS))) == TEXTS


def test_a_key_may_have_dots(read):
    content = json_lines(*({"v1.0": {"body.en": text}} for text in TEXTS))
    assert read.texts("a.jsonl", content, text_columns=("v1.0.body.en",)) == TEXTS
