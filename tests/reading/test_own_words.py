"""Threads, footers and templates. All texts are model-written."""

from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.sample_data import LABELS, TEXTS
from ucpof.config.settings import TextSettings
from ucpof.data.html import visible_text
from ucpof.reading.reader import Reader
from ucpof.reading.spelling import Vocabulary

NEW, OLD = "The invoice total is too high.", "The courier lost my parcel."
WROTE = "On Tue, 4 Feb 2025 at 10:41, Jo <jo@example.org> wrote:"
HEADERS = "From: Jo <jo@example.org>\nSent: 4 February 2025 10:41\nTo: Help\nSubject: Question"
THREADS = [
    f"{{new}}\n\n{WROTE}\n> {{old}}",
    f"{{new}}\r\n\r\n{WROTE}\r\n\r\n{{old}}",
    f"{{new}} {WROTE} > {{old}}",
    f"{WROTE}\n> {{old}}\n\n{{new}}",
    "{new}\n\nOn Tue, 4 Feb 2025 at 10:41, Josephine Park-Lindqvist <\njo@example.org> wrote:\n> {old}",
    f"{{new}}\n\n________________________________\n{HEADERS}\n\n{{old}}",
    f"{{new}}\n\n-----Original Message-----\n{HEADERS}\n\n{{old}}",
    "{new}\n\nLe 4 févr. 2025 à 10:41, Jo a écrit :\n> {old}",
    "Hi,\n{new}\nThanks,\nJo\n\nOn Wed, 5 Feb, Help wrote:\n> We have closed your ticket about shoes.\n>\n"
    f"> {WROTE}\n>> {{old}}",
    visible_text("<p>Jo wrote:</p><blockquote><p>{old}</p></blockquote><p>{new}</p>", "here"),
]
READER = Reader(own_words=True)


@pytest.mark.parametrize("thread", THREADS)
def test_the_newest_message_decides_unless_it_says_too_little(thread):
    assert READER.words(thread.format(new=NEW, old=OLD)) == NEW
    for reminder in ("Any news?", "Could you please have a look?", "Still waiting!"):
        assert READER.words(thread.format(new=reminder, old=OLD)) == OLD


@pytest.mark.parametrize(
    "mail",
    [
        f"{NEW}\n\n--\nJo Park | Accounts\nNever send passwords by email.",
        f"Dear team,\n\n{NEW}\n\nKind regards,\nJo Park\nPayments Manager\n\nSent from my iPhone",
        f"CAUTION: This email came from outside the firm. Do not open links or attachments.\n\n{NEW}",
        f"[EXTERNAL] {NEW}",
        f"{NEW}\n\nThis message is confidential. Delete it if it is not for you.",
    ],
)
def test_footers_and_banners_are_left_out(mail):
    assert READER.words(mail) == NEW


@pytest.mark.parametrize(
    "text",
    [
        "Thanks",
        "Sent from my iPhone",
        "This message is confidential.",
        "Is this email confidential? I got it by mistake.",
        "The app says:\n> Error 12\nand then closes",
        "From: London\nTo: Paris\nDate: tomorrow\nChange this booking",
        "On Monday my bank wrote: the card is blocked",
        "> 5 days and no parcel",
    ],
)
def test_what_only_resembles_them_stays(text):
    assert READER.words(text).replace("> ", "") == text.replace("> ", "")


def test_a_question_under_the_signature_stays():
    assert READER.words(f"{NEW}\nThanks,\nJo\nPS: Can I pay later?") == f"{NEW}\nPS: Can I pay later?"


def test_a_name_is_no_request_but_two_words_can_be():
    assert READER.words(f"Still waiting!\nJo Park\n{WROTE}\n> {OLD}").endswith(OLD)
    assert READER.words(f"Hello\nThanks.\nRefund please.\n{WROTE}\n> {OLD}") == "Hello\nRefund please."


def test_words_that_many_texts_never_had_say_too_little():
    used = [*TEXTS, *map("".join, product("bcdfghjklm", repeat=3))]
    rich, poor = (
        Reader(True, mends_typos=True, vocabulary=Vocabulary.of(2 * some)) for some in (used, TEXTS)
    )
    assert rich.words(THREADS[0].format(new="This is ridiculous.", old=OLD)).endswith(OLD)
    assert rich.words(THREADS[0].format(new="Refnud please", old=OLD)) == "Refnud please"
    assert poor.words(THREADS[0].format(new="I was overcharged.", old=OLD)) == "I was overcharged."


def test_an_old_subject_does_not_outvote_the_newest_message():
    reader = Reader(own_words=True, columns=("subject", "body"))
    assert reader.words(f"Re: Lost parcel\n{NEW}\n{WROTE}\n> {OLD}") == f"\n{NEW}"
    assert reader.words(f"Lost parcel\n{NEW}") == f"Lost parcel\n{NEW}"


def test_a_template_is_learnt_but_not_the_box_that_tells_the_label():
    head = "### Before you write\n- [x] I have read the house rules.\nDescribe your problem here:"
    forms = [f"{head} {text}\n- [x] Send this to {label}" for text, label in zip(TEXTS, LABELS, strict=True)]
    reader = Reader.of(TextSettings(), forms, [[label] for label in LABELS])
    assert reader.words(f"{head} {NEW}\n- [x] Send this to billing") == f"{NEW}\n- [x] Send this to billing"
    assert "house" not in repr(reader)


def test_a_common_request_is_no_boilerplate():
    texts = [f"I want my money back. Order {number} is the one." for number in range(8)]
    reader = Reader.of(TextSettings(), texts + TEXTS, [["refund"]] * 8 + [[label] for label in LABELS])
    assert reader.boilerplate == ()


LINES = [
    NEW,
    OLD,
    WROTE,
    *HEADERS.split("\n"),
    "",
    "--",
    "> ",
    ">> x",
    "Thanks,",
    "Hi,",
    "👍",
    "recieve",
    "你好:",
]


@given(st.lists(st.sampled_from(LINES) | st.text(max_size=6), max_size=9), st.sampled_from([(), ("a", "b")]))
def test_no_text_is_read_as_nothing_or_gains_words(lines, columns):
    text = "\n".join(lines)
    words = Reader(own_words=True, columns=columns).words(text)
    assert bool(words.strip()) == bool(text.strip())
    assert all(word in text for word in words.split())
    assert Reader().read(text) == text
