"""Labels in a table of examples, and lists of labels."""

import json

import pytest

from tests.tables.files import delimited, workbook
from ucpof.data.labels import MAX_LABELS, LabelSpec
from ucpof.errors import InputError
from ucpof.tables import read_label_specs


def labels_of(read, labels):
    content = json.dumps([{"text": f"text {n}", "label": label} for n, label in enumerate(labels)])
    return [label for _, label in read.pairs("a.json", content)]


@pytest.mark.parametrize(
    ("given", "merged"),
    [(["spam", " spam", "SPAM", "spam"], "spam"), (["2.0", "2.0", "2"], "2"), ([2.0, 2.0, 2], 2)],
)
def test_spellings_of_one_label_are_merged_with_a_notice(read, given, merged):
    assert list(map(repr, labels_of(read, given))) == [repr(merged)] * len(given)
    assert read.said(f"is read as {merged!r}")


def test_labels_that_only_look_alike_stay_apart_with_a_notice(read):
    assert labels_of(read, ["top up", "top_up"]) == ["top up", "top_up"]
    assert read.said("stay two labels")


@pytest.mark.parametrize(("name", "save"), [("a.csv", delimited), ("a.xlsx", lambda rows: workbook(A=rows))])
def test_words_for_nothing_can_be_labels(read, name, save):
    pairs = [("some text", label) for label in ("None", "NA", "N/A", "null", "nan")]
    assert read.pairs(name, save([("text", "label"), *pairs])) == pairs


@pytest.mark.parametrize(
    ("label", "words"), [(None, "missing"), (" ", "missing"), (["a", "b"], "several"), ([], "missing")]
)
def test_an_unusable_label_is_refused_with_its_place(read, label, words):
    with pytest.raises(InputError, match=f"item 2: .*{words}"):
        labels_of(read, ["a", label])


def test_a_list_of_one_label_is_that_label(read):
    assert labels_of(read, [["fees"], [2], "cards"]) == ["fees", 2, "cards"]


def test_punctuation_may_be_part_of_a_label(read):
    labels = [
        "C",
        "C#",
        "C++",
        "Sci/Tech",
        "fees",
        "fees, other",
        "FOOD#PRICE",
        "[bug]",
        "(misc)",
        "a (b, c)",
    ]
    assert labels_of(read, labels) == labels


def test_too_many_labels_are_refused(read):
    with pytest.raises(InputError, match="limit of 10,000"):
        labels_of(read, range(MAX_LABELS + 1))


PLAIN = [LabelSpec("card_lost"), LabelSpec("fees, other")]
NAMED = [LabelSpec("a", "card lost"), LabelSpec("b", "fees")]
DESCRIBED = [LabelSpec("a", "card lost", "Gone, or stolen"), LabelSpec("b", "fees")]
LISTS = {
    "lines.txt": ("card_lost\r\n\r\nfees, other\r\n", PLAIN),
    "titled.csv": ('Label\ncard_lost\n"fees, other"\n', PLAIN),
    "array.json": ('[\n  "card_lost",\n  "fees, other"\n]', PLAIN),
    "wrapped.json": ('{"labels": ["card_lost", "fees, other"]}', PLAIN),
    "numbers.json": ("[1, 2]", [LabelSpec(1), LabelSpec(2)]),
    "mapping.json": ('{"a": "card lost", "b": "fees"}', NAMED),
    "nested.json": ('{"a": {"name": "card lost"}, "b": {"name": "fees"}}', NAMED),
    "headless.csv": ("a,card lost\nb,fees\n", NAMED),
    "table.csv": ("Description;Label;Name\nGone, or stolen\0;a;card lost\n;b;fees\n", DESCRIBED),
}


@pytest.mark.parametrize("name", LISTS)
def test_a_list_of_labels_is_read_in_any_usual_shape(read, name):
    content, expected = LISTS[name]
    assert read_label_specs(read.save(name, content)) == expected


@pytest.mark.parametrize(
    ("content", "words"),
    [("{}", "needs a column"), ("[]", "has no labels"), ('["a", "A "]', "item 2.*listed twice")],
)
def test_a_bad_list_of_labels_is_refused(read, content, words):
    with pytest.raises(InputError, match=words):
        read_label_specs(read.save("a.json", content))
