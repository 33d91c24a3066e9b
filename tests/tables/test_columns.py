"""Finding the header, the text and the label."""

import json

import pyarrow as pa
import pytest

from tests.tables.files import delimited, parquet
from ucpof.errors import InputError
from ucpof.tables import TableOptions, read_labelled

PAIRS = [
    ("the parcel never came to me", "shipping"),
    ("I was charged twice, again", "billing"),
    ("where is the courier right now", "shipping"),
]
FLIPPED = [pair[::-1] for pair in PAIRS]


def json_lines(*records):
    return "\n".join(map(json.dumps, records))


@pytest.mark.parametrize(
    "header", [("TEXT", "Label"), (" Text ", "category"), ("Message", "Intent"), ("Anliegen", "Team")]
)
def test_plain_columns_are_found_whatever_they_are_called(read, header):
    rows = [("Ticket ID", *header), *((number, *pair) for number, pair in enumerate(PAIRS))]
    assert read.pairs("a.csv", delimited(rows)) == PAIRS


@pytest.mark.parametrize(
    ("name", "content"), [("a.csv", delimited(PAIRS)), ("a.txt", delimited(FLIPPED, delimiter="\t"))]
)
def test_without_a_header_the_first_row_is_data(read, name, content):
    assert read.pairs(name, content) == PAIRS
    assert read.said("no header")


def test_a_label_that_looks_like_a_column_name_does_not_make_a_header(read):
    pairs = [("how do I send it back", "question"), *PAIRS]
    assert read.pairs("a.csv", delimited(pairs)) == pairs


def test_a_survey_question_can_be_a_column_name(read):
    rows = [("id", "What went wrong for you", "Team"), *((n, *pair) for n, pair in enumerate(PAIRS))]
    assert read.pairs("a.csv", delimited(rows)) == PAIRS


def test_a_header_that_cannot_be_told_from_data_is_asked_about(read):
    content = "apple,fruit\nleek,vegetable\n"
    assert "--no-header" in read.refusal("a.csv", content)
    options = {"text_columns": ("1",), "label_column": "2"}
    assert read.pairs("a.csv", content, header=False, **options)[0] == ("apple", "fruit")
    assert read.pairs("a.csv", content, header=True, **options) == [("leek", "vegetable")]


@pytest.mark.parametrize("separator", ["\t", " "])
def test_fasttext_lines_keep_their_labels_and_quotes(read, separator):
    pairs = [('" A dull film from the start', "__label__1"), ('It ends well , mostly "', "__label__4")] * 2
    assert read.pairs("dev.txt", "".join(f"{label}{separator}{text}\n" for text, label in pairs)) == pairs


def test_two_possible_texts_are_listed_with_the_flag_and_can_be_joined(read):
    content = "Class Index,Title,Description\n3,Rates rise,The bank moved on Monday\n"
    refusal = read.refusal("news.csv", content)
    assert all(part in refusal for part in ("'Title'", "'Description'", "'Class Index'", "--text-column"))
    joined = read.pairs("news.csv", content, text_columns=("title", "DESCRIPTION"))
    assert joined == [("Rates rise\nThe bank moved on Monday", "3")]


def test_a_premise_and_a_hypothesis_make_one_text(read):
    content = json_lines({"premise": "It rained.", "hypothesis": "it is wet", "label": "yes", "idx": 0})
    assert "--text-column" in read.refusal("a.jsonl", content)
    options = {"text_columns": ("premise", "hypothesis")}
    assert read.pairs("a.jsonl", content, **options) == [("It rained.\nit is wet", "yes")]


def test_a_number_label_stays_a_number_and_another_column_can_be_chosen(read):
    content = json_lines(*[{"label": 100, "label_desc": "story", "sentence": "今天下雨了", "id": 0}] * 2)
    assert read.pairs("a.json", content)[0] == ("今天下雨了", 100)
    assert read.pairs("a.json", content, label_column="label_desc")[0] == ("今天下雨了", "story")


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        ("text,topic,intent\na,b,c\n", {}, "any of 'topic', 'intent'"),
        ("text,label,label\na,b,c\n", {}, "first of 'label', 'label_2' counts, pass --label-column 2"),
        ("id,text\n1,a\n", {}, "no column looks like labels"),
        ("text,label\na,b\n", {"text_columns": ("body",)}, "Its columns are 'text', 'label'"),
        ("text,label\na,b\n", {"text_columns": ("text",), "label_column": "1"}, "both text and label"),
    ],
)
def test_a_doubt_about_columns_is_never_settled_silently(read, content, options, words):
    assert words in read.refusal("a.csv", content, **options)


def test_parquet_strings_that_are_marked_as_bytes_are_text(read):
    content = parquet(pa.table({"text": ["où est-il".encode()], "label": ["a"]}))
    assert read.pairs("a.parquet", content) == [("où est-il", "a")]


FITTED = {"fitted_text_column": "message", "fitted_label_column": "team"}


@pytest.mark.parametrize(
    ("content", "options", "pair"),
    [
        ("text,Message,Team,label\nT1,hello,sales,open\n", {}, ("hello", "sales")),
        (
            "text,message,team,label\nT1,hello,sales,open\n",
            {"text_columns": ("text",), "label_column": "label"},
            ("T1", "open"),
        ),
        ("text,message,team,correct_label\nT1,hello,sales,legal\n", {}, ("hello", "legal")),
        ("text,label\nhello,legal\n", {}, ("hello", "legal")),
        ("id,message,label\n1,hello,sales\n", {}, ("hello", "sales")),
    ],
    ids=["fitted", "flags", "review sheet", "other names", "known labels"],
)
def test_the_columns_of_fitting_apply_where_a_table_has_them(read, content, options, pair):
    found = read_labelled(read.save("a.csv", content), TableOptions(**FITTED, **options), print, ["sales"])
    assert [(row.text, row.label) for row in found.rows] == [pair]


def test_a_column_that_fitting_passed_over_does_not_stand_in_for_the_labels(read):
    path = read.save("a.csv", "text,message,label\nT1,hello,open\n")
    with pytest.raises(InputError, match="none of the classifier's labels"):
        read_labelled(path, TableOptions(**FITTED), read.notices.append, ["sales"])
    assert read.said("no column 'team'")
