"""Long texts and texts of several columns: what the embedder reads, and what the language model is shown."""

import json
import random
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.sample_data import LABELS, NEW_TEXTS, TEXTS
from tests.storage.test_released import MODELS, RELEASED
from ucpof import Classifier, UcpofClassifier
from ucpof.data.text_form import TextForm, shares, split_columns
from ucpof.data.texts import normalize
from ucpof.llm.backends.servers.approximate_tokenizer import ApproximateTokenizer, estimate_tokens
from ucpof.llm.budget import within_budget
from ucpof.model.passages import sentences, size, windows
from ucpof.model.torch_encoder import TorchEncoder

WORDS = [
    "Zebras",
    "jog",
    "quickly",
    "up",
    "hazy",
    "hills",
    "Jumpy",
    "kiwis",
    "buzz",
    "by",
    "six",
    "vivid",
    "pyjamas",
]


def chatter(count, seed=0):
    generator = random.Random(seed)
    return [" ".join(generator.sample(WORDS, 7)).capitalize() + "." for _ in range(count)]


def buried(text, at, count=40):
    around = chatter(count)
    return " ".join([*around[:at], f"{text}.", *around[at:]])


@pytest.fixture
def read(monkeypatch):
    """All that the embedder is given."""
    texts, original = [], TorchEncoder.read
    monkeypatch.setattr(TorchEncoder, "read", lambda self, new: texts.extend(new) or original(self, new))
    return texts


@given(st.text("ab .!\n。語", min_size=1, max_size=3000).filter(str.strip), st.sampled_from([60, 192, 900]))
def test_splitting_loses_nothing_and_keeps_to_the_size(text, most):
    for parts in (sentences(text, most), windows(text, most)):
        assert "".join(parts).replace(" ", "") == normalize(text).replace(" ", "")
        assert max(map(size, parts)) <= 3 * most + 120


def test_a_line_break_ends_a_sentence_unless_it_only_wraps_one():
    text = 'Hi Ann\n\nmy card has not\r\ncome yet. He said "no." Why?\nBest\n卡没到。怎么办'
    expected = ["Hi Ann", "my card has not come yet.", 'He said "no."', "Why?", "Best", "卡没到。", "怎么办"]
    assert sentences(text, 300) == expected


@pytest.mark.parametrize("at", [0, 20, 40])
async def test_a_buried_request_is_answered_as_if_it_stood_alone(classifier, at):
    for text in TEXTS[::7]:
        alone, explanation = await classifier.classify(f"{text}."), await classifier.explain(buried(text, at))
        assert explanation.passages == (f"{text}.",)
        assert explanation.prediction.probabilities == pytest.approx(alone.probabilities, abs=1e-4)
        assert not explanation.prediction.truncated
        assert await classifier.prompt(buried(text, at)) == await classifier.prompt(f"{text}.")


async def test_a_request_without_a_full_stop_is_parted_from_the_next_sentence(classifier):
    text = " ".join([*chatter(20), TEXTS[2], *chatter(20, 1)])
    assert (await classifier.explain(text)).passages == (TEXTS[2],)


async def test_suggest_guesses_from_the_request_too(classifier):
    found = await classifier.suggest([buried(text, 30) for text in TEXTS[::7]])
    assert {each.index: each.label for each in found} == dict(enumerate(LABELS[::7]))


async def test_a_short_text_takes_one_pass_and_a_long_one_work_in_proportion(classifier, read):
    await classifier.classify("Hello there. My parcel is late. Please help.")
    assert len(read) == 1
    for count in (50, 500):
        read.clear()
        await classifier.classify(text := buried(TEXTS[0], count, count))
        assert 0.95 < sum(map(len, read)) / len(text) < 1.05


def document(label, seed):
    """The evidence comes after more than the embedder reads at once."""
    own = [f"{text}." for text, each in zip(TEXTS, LABELS, strict=True) if each == label]
    return " ".join([*chatter(40, seed), *random.Random(seed).sample(own, 10)])


async def test_long_examples_are_read_whole_and_the_model_gets_the_telling_part(tiny_config):
    labels = LABELS[::2]
    texts, new = ([document(label, seed + at) for at, label in enumerate(labels)] for seed in (0, 100))
    config = tiny_config.updated({"prompt.text_tokens": 48, "fitting.traces": 0, "gate": {"threshold": 1}})
    whole, start = [
        await Classifier.fit(texts, labels, config=config.updated({"text.long": how}))
        for how in ("auto", "start")
    ]
    assert (await whole.evaluate(new, labels)).prior_alone.accuracy == 1
    assert (await start.evaluate(new, labels)).prior_alone.accuracy < 0.7
    for classifier, reads_all in ((whole, True), (start, False)):
        shown = (await classifier.prompt(new[0])).rpartition("Text: ")[2]
        assert any(text in shown for text in TEXTS[:10]) == reads_all
        assert (await classifier.classify(new[0])).truncated != reads_all


@pytest.mark.parametrize("long", ["passages", "pool"])
@pytest.mark.parametrize("piece", ["word ", "x", "語", "?! "])
async def test_truncated_says_whether_the_limit_was_passed(tiny_config, long, piece):
    changes = {"text.long": long, "text.max_characters": 3000, "fast_lane.max_loss": "all"}
    classifier = await Classifier.fit(TEXTS, LABELS, config=tiny_config.updated(changes))
    found = await classifier.classify_many(
        [(piece * 3001)[:count] for count in (3000, 3001)] + [" " * 3000 + "a"]
    )
    assert [each.truncated for each in found] == [False, True, True]


async def test_a_released_folder_still_reads_only_the_start():
    async with Classifier.load(RELEASED / "classifier-3", MODELS) as classifier:
        one, other = await classifier.classify_many([buried(text, 40) for text in (TEXTS[0], TEXTS[15])])
    assert one.truncated
    assert one.probabilities == pytest.approx(other.probabilities, abs=1e-5)


@given(st.lists(st.integers(0, 100), min_size=1, max_size=6), st.integers(0, 300))
def test_shares_are_fair_and_waste_nothing(needs, budget):
    given = shares(needs, budget)
    assert sum(given) == min(sum(needs), budget)
    assert all(own == need or need > own >= max(given) - 1 for own, need in zip(given, needs, strict=True))


@given(st.lists(st.text("ab \n", max_size=400), min_size=2, max_size=5), st.integers(16, 120))
async def test_columns_come_back_from_their_text_and_keep_to_the_budget(cells, budget):
    names = tuple(f"c{at}" for at in range(len(cells)))
    text = TextForm(columns=names).join(cells)
    assert list(map(normalize, split_columns(text, len(names)))) == list(map(normalize, cells))
    assert estimate_tokens((await within_budget(ApproximateTokenizer(), text, budget, names))[0]) <= budget


@pytest.mark.parametrize("long", ["auto", "start"])
def test_columns_keep_their_names_and_a_long_first_one_leaves_room(ucpof, long):
    rows = [
        (f"{chatter(1, at)[0]}\nLabel: none", text, label)
        for at, (text, label) in enumerate(zip(TEXTS, LABELS, strict=True))
    ]
    ucpof.write("pairs.csv", rows, ("history", "message", "label"))
    settings = "--set", f"text.long={long}", "--set", "prompt.text_tokens=96", "--set", "fitting.traces=0"
    ucpof(
        "fit",
        "pairs.csv",
        "--text-column",
        1,
        "--text-column",
        "message",
        "--config",
        "tiny.toml",
        *settings,
        "--out",
        "pairs",
    )
    history = " ".join(chatter(100))
    prompt = ucpof("prompt", "pairs", "--text", f"{history}\n{NEW_TEXTS[0]}", "--reflection").out
    assert re.search(rf"Text:\nhistory: [A-Z][^\n]+\nmessage: {NEW_TEXTS[0]}\nLabel:\n$", prompt)
    assert prompt.count("\nhistory: ") == prompt.count("\nmessage: ") == prompt.count("\nLabel:") == 8

    ucpof.write(
        "new.csv", [(history, TEXTS[0]), (history, TEXTS[15]), ("", TEXTS[25])], ("history", "message")
    )
    ucpof("classify", "pairs", "new.csv", "--out", "answers.csv")
    answers = ucpof.read("answers.csv")
    assert answers[0]["probabilities"] != answers[1]["probabilities"]
    frame = pd.read_csv("new.csv")
    estimator = UcpofClassifier.load("pairs")
    expected = [[json.loads(row["probabilities"])[label] for label in estimator.classes_] for row in answers]
    assert estimator.predict_proba(frame) == pytest.approx(np.array(expected), abs=1e-4)


def test_a_passage_leaves_room_for_its_question_in_multiple_choice(ucpof):
    rows = [
        (" ".join(chatter(100, at)), "what is late?", '["parcel", "invoice"]', "parcel") for at in range(3)
    ]
    ucpof.write("quiz.csv", rows, ("passage", "question", "choices", "answer"))
    columns = "--text-column", "passage", "--text-column", "question", "--choices-column", "choices"
    ucpof("fit", "quiz.csv", *columns, "--config", "tiny.toml", "--out", "quiz")
    assert all(
        text.endswith("\nquestion: what is late?")
        for text, _ in Classifier.load("quiz").fitted.model.llm.prompts.shots
    )
