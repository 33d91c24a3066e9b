"""The visible text of HTML, and a classifier that reads it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.sample_data import LABELS, NEW_TEXTS, TEXTS
from ucpof import Classifier, InputError
from ucpof.data.html import MAX_ELEMENTS, looks_like_html, visible_text
from ucpof.data.text_form import TextForm
from ucpof.training.saving import read_folder

STYLE = "".join(f".c{n} td {{ font-family: Arial; margin: 0 }}\n" for n in range(25))


def mail(text):
    return f'<html><head><style>{STYLE}</style></head><body><div class="c1"><p>{text}</p></div></body></html>'


@pytest.mark.parametrize(
    ("page", "seen"),
    [
        (mail("my parcel"), "my parcel"),
        ("<P>one<BR>two</P><div>three</div>four", "one\ntwo\nthree\nfour"),
        ("<table><tr><td>a<td>b</table>", "a\nb"),
        ("<p>re<b>fund</b> it\n  now</p>", "refund it now"),
        ("<p>Tom &amp; caf&eacute;&nbsp;&#8364;5</p>", "Tom & café €5"),
        ("Tom &amp; Jerry", "Tom & Jerry"),
        ("&lt;p&gt;escaped twice&lt;/p&gt;", "escaped twice"),
        ('<div style="color:red; DISPLAY: none"><b>preview</b><p hidden>x</p></div><p>body</p>', "body"),
        (
            "<title>T</title><!--[if mso]>old<![endif]--><script>a<b</script><p>body</p></html>after",
            "body\nafter",
        ),
        ("<p>unclosed <b>and <i>crossed</b></i>", "unclosed and crossed"),
        ("<div>" * 1000 + "deep", "deep"),
        (f'<img src="data:image/png;base64,{"A" * 300_000}"><p>after a picture</p>', "after a picture"),
        ("<p>my &lt;script&gt; tag fails</p>", "my <script> tag fails"),
        ("<p>new</p><blockquote>old<blockquote>older</blockquote></blockquote>", "new\n> old\n> > older"),
        ("".join(f'<p><font color="#{n:06}">x' for n in range(3000)), "\n".join("x" * 3000)),
    ],
    ids=range(15),
)
def test_the_visible_text(page, seen):
    assert visible_text(page, "here") == seen


@pytest.mark.parametrize(
    "text",
    [
        *("Ann <ann@example.org> wrote:\n> hi", "if a<b and c>d", "I <3 it", "R&D?a=1&copy=2"),
        *("The <title> on my receipt is wrong", "<script> errors stop me", "Why does <br> show in my mail?"),
        "This does not render:\n<div><p>hello</p></div>",
    ],
)
def test_plain_text_is_left_as_it_is(text):
    assert not looks_like_html(text)
    assert visible_text(text, "here") == text


PIECES = [
    "<p>",
    "</p>",
    "<b>",
    "<br>",
    "<html>",
    "<style>",
    "&lt;",
    "&gt;",
    "&amp;",
    "amp;",
    "lt;",
    "<",
    ">",
    "p",
    "word",
    "\n",
    " ",
]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), st.sampled_from([(), ("a", "b")]))
def test_reading_twice_changes_nothing(page, columns):
    form = TextForm(True, columns)
    once = form.read(f"x{page}", "here")
    assert form.read(once, "here") == once


def test_each_column_is_a_page_of_its_own():
    form = TextForm(True, ("subject", "body"))
    assert form.read(form.join(["a < b", mail("one<br>two")]), "here") == "a < b\none\ntwo"
    assert form.read(form.join([mail("one<br>two"), "end"]), "here") == "one\u2028two\nend"
    assert form.read(mail("the whole page"), "here") == "the whole page"


def test_a_page_past_the_limit_is_refused():
    with pytest.raises(InputError, match="row 3: the HTML has more than 20,000 elements"):
        visible_text("<div>" * (MAX_ELEMENTS + 1), "row 3")


def test_mails_get_the_answers_of_their_plain_texts_and_the_output_keeps_them(ucpof):
    ucpof.write("plain.csv", [[text] for text in NEW_TEXTS[::6]], ["text"])
    pages = [*map(mail, NEW_TEXTS[::6]), '<html><img src="a.png"></html>']
    ucpof.write("mails.csv", [[page] for page in pages], ["text"])
    ucpof("refit", "tickets", "--set", "text.html=false")
    notices = ucpof("classify", "tickets", "mails.csv", "--out", "raw.csv").err
    assert notices.count("looks like HTML") == 1
    assert "mails.csv, line 2 looks like HTML" in notices
    assert "text.html=true" in notices

    ucpof("refit", "tickets", "--set", "text.html=true")
    ucpof("classify", "tickets", "plain.csv", "--out", "plain.jsonl")
    result = ucpof("classify", "tickets", "mails.csv", "--out", "mails.jsonl", status=1)
    assert "looks like HTML" not in result.err
    with open("plain.jsonl") as one, open("mails.jsonl") as other:  # noqa: PTH123
        plain, mails = list(map(json.loads, one)), list(map(json.loads, other))
    assert [row["text"] for row in mails] == pages
    assert "no visible text" in mails.pop()["error"]
    for expected, row in zip(plain, mails, strict=True):
        assert row["probabilities"] == pytest.approx(expected["probabilities"], abs=1e-4)
        assert not row["truncated"]


def test_examples_are_kept_as_their_visible_text_and_found_again_by_their_page(ucpof):
    ucpof.write("pages.csv", zip(map(mail, TEXTS), LABELS, strict=True))
    fit = "fit", "pages.csv", "--config", "tiny.toml", "--set", "fast_lane.max_loss=all"
    assert "looks like HTML" in ucpof(*fit, "--set", "text.html=false", "--out", "later").err
    ucpof("refit", "later", "--set", "text.html=true")
    ucpof(*fit, "--out", "own")
    assert [each.text for each in read_folder("own").data.examples] == TEXTS
    assert read_folder("later").fingerprint == read_folder("own").fingerprint
    assert "30 there already" in ucpof("add", "own", "pages.csv").out
    assert "labelled already" in ucpof("suggest", "own", "pages.csv", "--out", "sheet.csv", status=2).err
    ucpof.write("one.csv", [[mail(TEXTS[0])]], ["text"])
    assert "1 removed" in ucpof("add", "own", "one.csv", "--remove").out


async def test_the_python_api_reads_pages_too(tiny_config):
    config = tiny_config.updated({"fitting.traces": 0})
    classifier = await Classifier.fit(map(mail, TEXTS), LABELS, config=config)
    assert await classifier.prompt(mail("my parcel")) == await classifier.prompt("my parcel")
    assert await classifier.classify(mail("my parcel")) == await classifier.classify("my parcel")
    with pytest.raises(InputError, match=r"texts\[1\]: the HTML has no visible text"):
        await classifier.classify_many(["fine", "<p></p>"])
