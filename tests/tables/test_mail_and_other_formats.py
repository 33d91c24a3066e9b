"""Mail is read a message a row. No other structured format is cut into lines."""

import gzip
import mailbox
from email.message import EmailMessage

import pytest

BODIES = ["Hello,\n\nFrom what I see it is late.\nFrom Monday on", "Grüße, die Tür klemmt", "Thanks"]


def mail(body, subject="Öl", **options):
    message = EmailMessage()
    message["From"], message["Subject"] = "Kim <kim@example.org>", subject
    message.set_content(body, **options)
    return message


@pytest.fixture
def box(tmp_path):
    messages = [mail(BODIES[0]), mail(BODIES[1], charset="latin-1", cte="base64"), mail(BODIES[2])]
    messages[1].add_alternative("<p>the same again</p>", subtype="html")
    messages[2].add_attachment("no part of the text", filename="notes.txt")
    folder = mailbox.mbox(tmp_path / "written")
    for message in messages:
        folder.add(message)
    folder.close()
    return (tmp_path / "written").read_bytes().replace(b"\r\n", b"\n")


@pytest.mark.parametrize("name", ["in.mbox", "INBOX", "saved.txt"])
@pytest.mark.parametrize(
    "save",
    [bytes, gzip.compress, lambda b: b.replace(b"\n", b"\r\n"), lambda b: b.replace(b">From", b"From")],
    ids=["plain", "packed", "windows", "unescaped"],
)
def test_a_mailbox_has_a_row_for_each_message(read, box, name, save):
    assert read.texts(name, save(box)) == [f"Öl\n{body}" for body in BODIES]
    assert read.texts(name, save(box), text_columns=("body",)) == BODIES


@pytest.mark.parametrize("name", ["one.EML", "one.txt"])
def test_a_single_mail_is_one_row_and_html_is_read_as_it_shows(read, name):
    content = mail("<style>p {}</style><p>It is <b>late</b></p>", subtype="html").as_bytes()
    [row] = read.values(name, content)
    assert (row["from"], row["subject"], row["body"]) == ("Kim <kim@example.org>", "Öl", "It is late")


def test_a_mail_that_cannot_be_decoded_spoils_no_other(read, box):
    content = box + b"From a@example.org Tue Apr  1 10:00:00 2025\nSubject: x\n\ncaf\xe9\n"
    assert [bool(row.problem) for row in read.rows("a.mbox", content)] == [False, False, False, True]
    assert read.texts("a.mbox", content, encoding="cp1252")[-1] == "x\ncafé"


def test_a_mailbox_has_no_labels(read, box):
    assert "--unlabelled" in read.refusal("a.mbox", box)


STRUCTURED = {
    "a.xml": ("<rows>\n  <row>it is late</row>\n</rows>", "XML"),
    "a.yaml": ("rows:\n  - text: it is late\n    label: a", "YAML"),
    "a.yml": ("---\n- text: it is late\n  label: a", "YAML"),
    "a.toml": ('[[rows]]\ntext = "it is late"', "TOML"),
    "a.md": ("Rows\n\n| text | label |\n|---|---|\n| it is late | a |", "Markdown"),
    "a.sql": ("-- dump\nINSERT INTO t VALUES ('it is late', 'a');", "SQL"),
    "a.arff": ("% rows\n@RELATION rows\n@data\n'it is late',a", "ARFF"),
    "a.srt": ("1\n00:00:01,000 --> 00:00:02,000\nIt is late", "subtitle"),
    "a.ics": ("BEGIN:VCALENDAR\nSUMMARY:it is late", "calendar"),
    "a.rtf": ("{\\rtf1 it is late}", "document"),
    "a.ris": ("TY  - JOUR\nTI  - It is late", "bibliography"),
}


@pytest.mark.parametrize("name", STRUCTURED)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_another_format_is_refused_by_name_whatever_the_file_is_called(read, name, encoding):
    content, called = STRUCTURED[name]
    for each in (name, "a.txt", "a.csv", "a"):
        assert called in read.refusal(each, content.encode(encoding))
    assert len(read.texts(name, content, format="lines")) == len(list(filter(None, content.split("\n"))))


def test_an_unknown_extension_is_not_cut_into_lines(read):
    content = "it is late\nit broke"
    assert "does not know the format .po" in read.refusal("a.po", content)
    assert read.texts("a.log", content) == read.texts("a.2025-03", content) == ["it is late", "it broke"]
    assert read.pairs("a.dat", "text,label\nit is late,a") == [("it is late", "a")]


@pytest.mark.parametrize(
    "lines",
    [
        ["<p>it is late</p>", "<p>it broke</p>"],
        ["- it is late", "- it broke"],
        ["Note: it is late", "From: what I see it broke"],
        ["From here it looks late", "[urgent]", "it broke"],
    ],
)
def test_lines_that_only_recall_a_format_stay_lines(read, lines):
    assert read.texts("a.txt", "\n".join(lines)) == lines


def test_a_cell_may_hold_another_format(read):
    text = "see this\n| a | b |\n|---|---|\n| 1 | 2 |"
    assert read.pairs("a.csv", f'text,label\n"{text}",a') == [(text, "a")]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_mailbox_may_have_any_line_ends(read, end):
    mail = "From a@example.com Mon Mar  3 09:00:00 2025\nSubject: Café\n\nIt is\nclosed\n\n"
    assert read.texts("a.mbox", (mail * 2).replace("\n", end).encode()) == ["Café\nIt is\nclosed"] * 2
