"""A reading that would drop part of a line or whole rows is certain, or it is refused with its flag."""

import csv
import json

import pyarrow as pa
import pytest

from tests.tables.files import delimited, parquet, workbook
from tests.tables.test_columns import FLIPPED, PAIRS
from ucpof.data.labels import LabelSpec
from ucpof.tables import TableOptions, read_label_specs, read_labelled, read_texts

SENTENCES = {
    "money": ["You took $1,450 from my card", "Send the 3,000 euros back today", "My limit is only 7,500"],
    "decimals": ["Die Gebühr von 2,50 ist falsch", "Ich habe 19,99 bezahlt", "Danke, es fehlen 0,80 Euro"],
    "chinese": ["早上好,订单怎么还没发货", "对不起,我填错了地址", "麻烦了,请帮我取消订单"],
    "one greeting": ["您好,订单怎么还没发货", "您好,我填错了收货地址", "您好,请帮我取消订单"],
    "unspaced": ["Hello,where is my order", "Sorry,that was the wrong card", "Thanks,it came this morning"],
    "spaced": ["It broke, so send another", "I paid on Monday, and nothing came", "No, that is not mine"],
    "semicolons": ["I paid;nothing came after that", "It broke;send me another", "Call me;it is urgent"],
}


@pytest.mark.parametrize("kind", SENTENCES)
def test_sentences_with_one_comma_each_stay_whole(read, kind):
    assert read.texts("a.txt", "\n".join(SENTENCES[kind])) == SENTENCES[kind]


@pytest.mark.parametrize("kind", ["money", "decimals"])
def test_a_comma_inside_a_number_separates_nothing(read, kind):
    lines = SENTENCES[kind]
    assert read.texts("a.csv", "\n".join(lines)) == lines
    assert read.texts("a.csv", "\n".join(["What they wrote", *lines]), header=True) == lines
    assert "--header" in read.refusal("a.csv", "\n".join(["What they wrote", *lines]))


@pytest.mark.parametrize("kind", ["chinese", "one greeting", "unspaced", "spaced", "semicolons"])
def test_in_a_csv_file_a_comma_that_may_be_punctuation_is_asked_about(read, kind):
    content, separator = "\n".join(SENTENCES[kind]), ";" if kind == "semicolons" else ","
    assert f"--separator {separator!r} to split there, or --format lines" in read.refusal("a.csv", content)
    assert read.texts("a.csv", content, format="lines") == SENTENCES[kind]
    split = read.texts("a.csv", content, separator=separator, header=False, text_columns=("1",))
    assert split == [line.split(separator)[0] for line in SENTENCES[kind]]


@pytest.mark.parametrize("name", ["a.csv", "a.txt"])
@pytest.mark.parametrize(
    "pairs",
    [
        [
            ("the parcel never came", "shipping"),
            ("I paid it two times", "billing"),
            ("I am locked out", "it"),
        ],
        [
            ("the parcel never came", "late order"),
            ("I paid it two times", "a fee"),
            ("is it on its way", "late order"),
        ],
        [("订单怎么还没发货", "物流"), ("请再给我开一张发票", "账单"), ("快递员没有来我家", "物流")],
        [("it has been late since 2023", "1"), ("I was billed for order 77", "2"), ("where is box 5", "1")],
    ],
)
def test_a_table_without_a_header_is_still_a_table(read, name, pairs):
    assert read.pairs(name, delimited(pairs)) == pairs


def test_a_list_of_labels_is_split_though_it_has_no_flags(read):
    path = read.save("a.csv", "acq,one firm buys another\nearn,reports of profit or loss\n")
    assert read_label_specs(path)[0] == LabelSpec("acq", "one firm buys another")


SAVES = [("a.csv", delimited), ("a.xlsx", lambda rows: workbook(A=rows)), ("a.json", json.dumps)]


@pytest.mark.parametrize(("name", "save"), SAVES)
@pytest.mark.parametrize("odd", [("review", "topic"), ("text", "label")])
@pytest.mark.parametrize("above", [1, 3])
def test_rows_of_data_above_familiar_names_are_not_dropped(read, name, save, odd, above):
    pairs = [*PAIRS[:above], odd, *PAIRS[above:]]
    assert "--no-header" in read.refusal(name, save(pairs))
    assert read.pairs(name, save(pairs), header=False) == pairs
    assert read.pairs(name, save([("Anliegen", "Team"), *pairs]), header=True) == pairs


def test_a_line_of_familiar_names_among_lines_is_one_of_them(read):
    lines = ["where is my order now", "question,comment", "it came in two pieces", "call me back today"]
    assert read.texts("a.txt", "\n".join(lines)) == lines


def test_facts_about_an_export_may_stand_above_its_header(read):
    assert read.pairs("a.csv", delimited([("Exported by", "Kim"), ("text", "label"), *PAIRS])) == PAIRS


QUESTIONS = ["End Date", "Finished", "Tell us what happened", "Who should answer"]
ANSWERS = [[f"2025-05-0{day} 09:30:00", "1", *pair] for day, pair in enumerate(PAIRS, 1)]
SURVEY_COLUMNS = {"text_columns": ("Q4",), "label_column": "Q5"}


@pytest.mark.parametrize(("name", "save"), SAVES)
@pytest.mark.parametrize(
    "extra",
    [
        [QUESTIONS, [json.dumps({"ImportId": key}) for key in ("endDate", "finished", "QID4", "QID5")]],
        [["", "", "Open-Ended Response", "Response"]],
    ],
    ids=["Qualtrics", "SurveyMonkey"],
)
def test_a_surveys_further_header_rows_are_no_examples(read, name, save, extra):
    content = save([["EndDate", "Finished", "Q4", "Q5"], *extra, *ANSWERS])
    assert read.pairs(name, content, **SURVEY_COLUMNS) == PAIRS
    assert read.said("survey's header")


@pytest.mark.parametrize(("name", "save"), SAVES[:2])
def test_a_second_header_row_without_a_mark_is_asked_about(read, name, save):
    content = save([["V1", "V2", "Q4", "Q5"], QUESTIONS, *ANSWERS])
    assert "2 looks like a second row of column names" in read.refusal(name, content, **SURVEY_COLUMNS)
    assert read.pairs(name, content, skip_rows=1, text_columns=(QUESTIONS[2],), label_column="4") == PAIRS
    assert len(read.pairs(name, content, header=True, **SURVEY_COLUMNS)) == 4


def test_a_first_row_without_its_numbers_is_data(read):
    rows = [["age", "score", "text", "label"], ["none", "none", *PAIRS[0]], *([7, 8, *p] for p in PAIRS[1:])]
    assert read.pairs("a.csv", delimited(rows)) == PAIRS


@pytest.mark.parametrize("separator", ",;\t")
def test_quotes_escaped_with_a_backslash_are_plain_quotes(read, separator):
    texts = ['it says "new" on the box', 'my 24" screen, sadly, broke', 'you call it "fast"', 'a 5", b; c']
    pairs = [(text, "a") for text in [*texts, 'see "C:\\tmp"', "plain"]]
    dialect = {"doublequote": False, "escapechar": "\\", "quoting": csv.QUOTE_ALL, "delimiter": separator}
    assert read.pairs("a.csv", delimited([("text", "label"), *pairs], **dialect)) == pairs
    assert read.said("line 2: a quote with a backslash")


def test_a_backslash_may_end_a_cell_in_standard_csv(read):
    pairs = [("it is in C:\\, or in D:\\", "a"), ('type \\"x\\" there', "b")]
    assert read.pairs("a.csv", delimited([("text", "label"), *pairs])) == pairs


def test_an_escaped_quote_in_a_cell_of_several_lines_is_named_as_the_cause(read):
    assert "backslash" in read.refusal("a.csv", 'text,label\n"the \\"new\\" one\nis broken",a\n')


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "train"])
@pytest.mark.parametrize(
    "form", ["{0} {1}", "{0},{1}", "{0};{1}", "{1} {0}", "{1}\t{0}", "{1},{0}", "  {0}  {1}"]
)
def test_a_fasttext_label_may_stand_at_either_end(read, name, form):
    pairs = [(text, f"__label__{label}") for text, label in PAIRS]
    assert read.pairs(name, "\n".join(form.format(label, text) for text, label in pairs)) == pairs


def test_a_fasttext_label_may_stand_inside_the_text_or_hold_punctuation(read):
    content = "where is __label__LOC:city the shop\n__label__food,drink is it vegan"
    assert read.pairs("a.txt", content) == [
        ("where is the shop", "__label__LOC:city"),
        ("is it vegan", "__label__food,drink"),
    ]
    whole = read.pairs("a.txt", "__label__food,drink is it vegan", format="lines", separator="space")
    assert whole == [("is it vegan", "__label__food,drink")]


@pytest.mark.parametrize(("line", "cause"), [("__label__a two __label__b", "several"), ("two", "missing")])
def test_a_fasttext_line_without_exactly_one_label_is_a_text_but_no_example(read, line, cause):
    content = f"__label__a one\n{line}\n__label__b three"
    assert read.texts("a.txt", content) == ["one", "two", "three"]
    refusal = read.refusal("a.txt", content)
    assert refusal.startswith("a.txt, line 2")
    assert cause in refusal


def class_labels(numbers, feature=None):
    feature = feature or {"_type": "ClassLabel", "names": ["billing", "shipping"]}
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": feature}}})}
    return parquet(pa.table({"text": [text for text, _ in PAIRS], "label": numbers}, metadata=metadata))


def test_class_numbers_take_the_names_in_parquets_metadata(read):
    assert read.pairs("a.parquet", class_labels([1, 0, 1])) == PAIRS
    listed = {"_type": "List", "feature": {"_type": "ClassLabel", "names": ["billing", "shipping"]}}
    assert read.pairs("a.parquet", class_labels([[1], [0], [1]], listed)) == PAIRS
    assert "row 2: the label is missing" in read.refusal("a.parquet", class_labels([1, -1, 1]))


def test_class_numbers_stay_in_the_rows_and_for_a_classifier_that_knows_them(read):
    content = class_labels([1, 0, 1])
    assert [values["label"] for values in read.values("a.parquet", content)] == [1, 0, 1]
    found = read_labelled(read.save("a.parquet", content), TableOptions(), print, [0, 1])
    assert [row.label for row in found.rows] == [1, 0, 1]


def test_what_was_read_is_said(read):
    path = read.save("a.csv", delimited([("team", "body"), *FLIPPED]))
    said = "Read 3 rows of a.csv. The text is in 'body'. The first is 'the parcel never came to me'."
    read_labelled(path, TableOptions(), read.notices.append)
    read_texts(path, TableOptions(), read.notices.append)
    assert read.notices == [said, "Labels in 'team': 'shipping' (2), 'billing' (1).", said]
