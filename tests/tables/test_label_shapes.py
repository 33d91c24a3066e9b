"""No label is lost or made up, whatever shape an export gives it, and also not by following a message."""

import json
import re

import pytest

from tests.tables.files import delimited, workbook
from tests.tables.test_columns import json_lines
from ucpof.errors import InputError
from ucpof.tables import TableOptions, read_labelled
from ucpof.tables.labels.multi_labelled import read_multi_labelled
from ucpof.tables.options import ignore

SETS = [("fees",), ("cards", "fees"), ("cards",), ("loans",), ("cards", "loans"), ("fees",)]
ONES = [own[0] for own in SETS]
NAMES = ["cards", "fees", "loans"]


def rows_of(cells, *header):
    cells = [cell if isinstance(cell, list) else [cell] for cell in cells]
    return [["text", *(header or ["labels"])], *([f"this is text {n}", *own] for n, own in enumerate(cells))]


def csv_of(cells, *header):
    return "a.csv", delimited(rows_of(cells, *header))


def jsonl_of(cells, key="labels"):
    return "a.jsonl", json_lines(*({"text": f"this is text {n}", key: c} for n, c in enumerate(cells)))


@pytest.fixture
def several(read):
    def labels(file, known=(), **options):
        found = read_multi_labelled(read.save(*file), TableOptions(**options), ignore, known)
        return [row.label for row in found.rows]

    return labels


@pytest.fixture
def one(read):
    return lambda file, **options: [label for _, label in read.pairs(*file, **options)]


OBJECTS = [[{"id": "L1", "color": "ff0000", "name": label} for label in own] for own in SETS]
ANNOTATED = [[{"result": [{"type": "t", "value": {"choices": [label]}} for label in own]}] for own in SETS]


@pytest.mark.parametrize(
    "file",
    [
        jsonl_of(OBJECTS),
        csv_of(map(json.dumps, OBJECTS)),
        csv_of(map(repr, OBJECTS)),
        jsonl_of([{"nodes": own} for own in OBJECTS]),
        jsonl_of(ANNOTATED, "annotations"),
    ],
    ids=["objects", "JSON in a cell", "Python in a cell", "wrapped", "annotated"],
)
def test_the_path_that_a_refusal_offers_reads_every_label(several, one, file):
    with pytest.raises(InputError) as refusal:
        several(file)
    [path] = re.findall(r"such as '([^']*)'\.", str(refusal.value))
    assert several(file, label_column=path) == SETS
    with pytest.raises(InputError, match="several labels"):
        one(file, label_column=path)


def test_a_path_takes_an_empty_list_for_no_label_and_never_a_plain_value(several):
    assert several(jsonl_of([*OBJECTS, [], None]), label_column="labels.*.name") == [*SETS, (), ()]
    for plain in ("fees", ["fees"]):
        with pytest.raises(InputError, match=r"line 7: the path .* ends early, at 'fees'"):
            several(jsonl_of([*OBJECTS, plain]), label_column="labels.*.name")
    with pytest.raises(InputError, match="has no column"):
        several(jsonl_of(OBJECTS), label_column="labels.*.nmae")


def test_a_cell_may_wrap_its_labels_only_where_it_has_several(several):
    cells = [{"choices": list(own)} if len(own) > 1 else own[0] for own in SETS]
    assert several(jsonl_of(cells)) == SETS
    assert several(csv_of(json.dumps(cell) if isinstance(cell, dict) else cell for cell in cells)) == SETS


HOT = [{name: float(name == label) for name in NAMES} for label in ONES]


@pytest.mark.parametrize(
    "file",
    [
        jsonl_of(HOT, "cats"),
        jsonl_of([{name: bool(flag) for name, flag in row.items()} for row in HOT], "label"),
        csv_of(map(json.dumps, HOT), "cats"),
        csv_of(map(repr, HOT), "label"),
        csv_of([[int(flag) for flag in row.values()] for row in HOT], *NAMES),
        csv_of([repr([label]) for label in ONES]),
        csv_of([["", label] for label in ONES], "Labels", "Labels"),
    ],
    ids=["object", "booleans", "JSON in a cell", "Python in a cell", "columns", "printed list", "repeated"],
)
def test_one_label_in_the_shape_of_several_is_a_single_label(one, file):
    assert one(file) == ONES


@pytest.mark.parametrize("odd", [0.8, "N/A"])
def test_scores_are_no_labels_and_no_path_to_them_is_offered(one, odd):
    with pytest.raises(InputError, match=r"line 7: .* holds more than labels\. Give the labels by name"):
        one(jsonl_of([*HOT, {"cards": odd, "fees": 0.0}], "cats"))


PADDED = [[*own, ""][:2] for own in SETS]
SEVERAL = {
    **{repr(each): csv_of(map(each.join, SETS)) for each in (";", " | ", "#", ", ", "/", " ", "\n")},
    "never alone": csv_of(["cards;fees", "fees;loans", "cards;loans"]),
    "printed": csv_of(map(repr, map(list, SETS))),
    "unquoted": csv_of("{" + ",".join(own) + "}" for own in SETS),
    "list": jsonl_of(SETS),
    "object": jsonl_of([{name: int(name in own) for name in NAMES} for own in SETS], "cats"),
    "vector": csv_of(str([int(name in own) for name in NAMES]) for own in SETS),
    "flags": csv_of([[int(name in own) for name in NAMES] for own in SETS], *NAMES),
    "repeated": csv_of(PADDED, "Labels", "Labels"),
    "numbered": csv_of(PADDED, "tag1", "tag2"),
    "rows": ("a.csv", "text,label\n" + "".join(f"text {n},{x}\n" for n, own in enumerate(SETS) for x in own)),
}


@pytest.mark.parametrize("file", SEVERAL.values(), ids=SEVERAL)
def test_a_file_that_looks_multi_label_stops_a_single_label_read(one, file):
    with pytest.raises(InputError, match=r"line \d.*--multi-label"):
        one(file)


@pytest.mark.parametrize("cell", [json.dumps({"choices": NAMES}), repr(NAMES), json.dumps(NAMES)])
def test_a_list_of_quoted_labels_is_not_offered_as_one_label(one, cell):
    with pytest.raises(InputError, match="--multi-label") as refusal:
        one(csv_of(["fees", cell]))
    assert "--single-label" not in str(refusal.value)


@pytest.mark.parametrize("cells", [["good", "bad", "good/bad"], ["[0, 10]", "[10, 20]", "(20, 30]"]])
def test_labels_that_look_like_several_can_be_confirmed_and_then_are_known(read, one, cells):
    with pytest.raises(InputError, match="--single-label"):
        one(csv_of(cells))
    assert one(csv_of(cells), single_label=True) == cells
    found = read_labelled(read.save(*csv_of(cells)), TableOptions(), ignore, cells)
    assert [row.label for row in found.rows] == cells


@pytest.mark.parametrize("header", [("Topic", "Topic"), ("Area", "Area"), ("Area", "Area.1")])
@pytest.mark.parametrize("book", [False, True])
def test_a_name_stands_for_all_its_columns_and_a_position_for_one(several, one, header, book):
    file = ("a.xlsx", workbook(A=rows_of(PADDED, *header))) if book else csv_of(PADDED, *header)
    assert several(file, label_column=header[0].lower()) == SETS
    assert one(file, label_column="2") == ONES


@pytest.mark.parametrize("words", [("accept", "reject", "ignore"), ("Accepted", "REJECTED", "")])
def test_only_accepted_rows_are_examples(read, one, several, words):
    file = csv_of([[label, words[n % 3]] for n, label in enumerate(ONES)], "label", "answer")
    assert one(file) == ["fees", "loans"]
    assert several(file) == [("fees",), ("loans",)]
    assert read.said("4 rows are left out, since their 'answer'")


def test_rejected_rows_are_no_examples_whatever_the_others_are_called(one):
    with pytest.raises(InputError, match="'answer' is 'fine'"):
        one(csv_of([[label, "fine" if n else "reject"] for n, label in enumerate(ONES)], "label", "answer"))


def test_verdicts_may_be_the_labels_and_other_answers_drop_no_row(one):
    assert one(csv_of(["accept", "reject"], "answer")) == ["accept", "reject"]
    assert one(csv_of([[label, "We are sorry"] for label in ONES], "label", "answer")) == ONES


BRACKETED = [("[bug]",), ("[ui]",), ("[bug]", "[ui]"), ("(misc)", "Fees (old, new)"), ("{x}",)]


@pytest.mark.parametrize("separator", [";", "|", ","])
def test_brackets_are_part_of_a_label(several, separator):
    assert several(csv_of(map(separator.join, BRACKETED)), label_separator=separator) == BRACKETED
    assert several(csv_of(map(separator.join, BRACKETED[:3]))) == BRACKETED[:3]


TICKED = [("Cards, lost or stolen",), ("App (pin, codes)",), ("App (pin, codes)", "Loans"), ("Loans",)]
TICKED += [("Cards, lost or stolen", "Loans"), ("App (pin, codes)", "Cards, lost or stolen")]


def test_commas_in_labels_that_commas_join_need_the_list_of_labels(several):
    file = csv_of(map(", ".join, TICKED))
    with pytest.raises(InputError, match="is 'Cards, lost or stolen' one label") as refusal:
        several(file)
    assert "--label-separator" not in str(refusal.value)
    with pytest.raises(InputError, match="is 'Cards, lost or stolen' one label"):
        several(file, label_separator=",")
    known = sorted({label for own in TICKED for label in own})
    assert several(file, known) == several(file, known, label_separator=",") == TICKED
    assert several(csv_of(map("; ".join, TICKED))) == TICKED


@pytest.mark.parametrize("separator", [None, ",", "#"])
def test_in_a_sheet_a_comma_parts_a_new_label_from_a_known_one(several, separator):
    file = csv_of(["fees, tax", "Cards, lost, tax; fees"], "correct_label")
    expected = [("fees", "tax"), ("Cards, lost", "fees", "tax")]
    assert several(file, ["fees", "Cards, lost"], label_separator=separator) == expected


@pytest.mark.parametrize(
    ("file", "covers"),
    [
        (csv_of([[1, 0], [0, 1]], "urgent", "vip"), ("urgent", "vip")),
        (csv_of([1, 0], "urgent"), ("urgent",)),
        (jsonl_of([{"urgent": 1, "vip": 0}, {"urgent": 0, "vip": 1}]), ("urgent", "vip")),
        (csv_of(["fees", "cards"]), None),
    ],
)
def test_flags_speak_only_of_their_own_labels(read, file, covers):
    found = read_multi_labelled(read.save(*file), TableOptions(), ignore, NAMES)
    assert found.covers == covers


FACTS = {
    "ISO": "2025-03-0{}",
    "German": "0{}.03.2025",
    "American": "3/{}/25 9:15 AM",
    "words": "March {}, 2025",
    "short": "0{}-Mar",
    "month": "2025-0{}",
    "Chinese": "2025年3月{}日",
    "epoch": "174100000{}",
    "mail": "kim{}@example.org",
    "link": "https://example.org/{}",
    "amount": "${}.95",
    "uuid": "abcdefab-cdef-abcd-efab-cdefabcdefa{}",
}


@pytest.mark.parametrize(
    "file",
    [
        *(csv_of([form.format(n % 2 + 1) for n in range(8)], "Feld") for form in FACTS.values()),
        csv_of([f"T-{n}" for n in range(8)], "Feld"),
        csv_of(["Kim", "Lee"] * 4, "createdBy"),
    ],
    ids=[*FACTS, "ticket", "by name"],
)
def test_what_an_export_tells_of_a_row_is_not_taken_or_offered_for_labels(one, several, file):
    for reader in (one, several):
        with pytest.raises(InputError, match="no column looks like labels") as refusal:
            reader(file)
        assert "--label-column" not in str(refusal.value)


@pytest.mark.parametrize(
    "labels", [["1", "5"], ["1-2", "3-5"], ["may", "must"], ["1.0", "2.0"], ["P1", "P2"]]
)
def test_short_values_that_repeat_are_labels(one, labels):
    assert one(csv_of(labels * 4, "Feld")) == labels * 4
