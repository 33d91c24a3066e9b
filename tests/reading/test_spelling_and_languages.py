"""Typos, symbols and languages. All texts are model-written."""

import pytest

from tests.sample_data import TEXTS
from ucpof import Config
from ucpof.reading.languages import EMBEDDERS, choose_embedder, foreign_language
from ucpof.reading.spelling import Vocabulary
from ucpof.reading.symbols import name_symbols

VOCABULARY = Vocabulary.of([*TEXTS, "my otp failed", "send the otp"])
GERMAN = [
    "Mein Paket ist noch nicht angekommen",
    "Ich habe mein Passwort vergessen",
    "Wo ist meine Rechnung?",
]
RUSSIAN = ["Где моя посылка?", "Я забыл свой пароль", "Пришлите мне счёт ещё раз"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("my pracel is late", "my parcel is late"),
        ("the invoce, the refundd, the passwprd", "the invoice, the refund, the password"),
        ("Wehre is my carrd?", "Where is my card?"),
        ("I didnt recieve it", "I didn't receive it"),
    ],
)
def test_a_typo_is_mended(typed, meant):
    assert VOCABULARY.corrected(typed) == meant


@pytest.mark.parametrize(
    "text",
    [
        "the otp came late",
        "ask Ms Parcell",
        "Boeing pays",
        "see pracel.example.org/invoce",
        "INVOCE x2 pracel7",
    ],
)
def test_jargon_names_and_codes_stay(text):
    assert VOCABULARY.corrected(text) == text


def test_symbols_become_words():
    assert name_symbols("Got it 👍🏽") == "Got it  thumbs up"
    assert name_symbols("👎") == "thumbs down"
    assert name_symbols("★★★") != name_symbols("★★★★★")
    assert name_symbols("𝐥𝐚𝐭𝐞 ｆｅｅ, café €5") == "late fee, café €5"


@pytest.mark.parametrize(
    "text",
    [*GERMAN, *RUSSIAN, "да", "我的包裹在哪里", "Не работает Apple Pay", "Mi tarjeta no funciona", "مرحبا"],
)
def test_another_language_is_noticed(text):
    assert foreign_language(text, {"en"})


@pytest.mark.parametrize(
    "text",
    [
        *("ok", "12345", "👍", "pls hlp asap thx", "upi otp kyc", "wher iz my crad", "5 µg", "¯\\_(ツ)_/¯"),
        *("José María García", "Nguyễn Văn An", "Refund for 山田太郎", "My name is Дмитрий Иванов"),
        "https://example.de/mein/paket/ist/nicht/da",
    ],
)
def test_short_texts_names_and_addresses_are_not_refused(text):
    assert not foreign_language(text, {"en"})


def test_the_first_embedder_that_reads_the_texts_is_chosen():
    english, european, widest = EMBEDDERS
    assert english == Config().embedder.name
    assert choose_embedder([*TEXTS, GERMAN[0]]) == english
    assert choose_embedder([*GERMAN, *TEXTS[:3]]) == european
    assert choose_embedder(RUSSIAN) == widest


def test_naming_an_embedder_turns_the_choice_off(tmp_path):
    (own := tmp_path / "own.toml").write_text('preset = "gpu"\n[embedder]\nname = "mine"')
    assert all(Config.load(preset).embedder.by_language for preset in ("fast", "cpu", "gpu"))
    assert not Config.load("fast", {"embedder.name": Config().embedder.name}).embedder.by_language
    assert not Config.load(own).embedder.by_language
