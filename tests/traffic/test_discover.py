import json
from collections import Counter
from pathlib import Path

import pytest

from tests.llm.backends.servers.stand_in import StandIn
from tests.traffic.world import KNOWN, WORDS, tickets
from ucpof import NO_LABEL, Classifier, Config, InputError, UcpofClassifier, discover

SIZES = {"shipping": 50, "billing": 40, "login": 30, "garden": 20}
TEXTS, TOPICS = tickets(SIZES)
FAST = ("--config", "tiny.toml", "--set", "fast_lane.max_loss=all")


def pairs(assignments, topics):
    return Counter(zip(assignments, topics, strict=True))


async def test_it_finds_the_topics_and_names_them_in_their_words(fast):
    found = await discover(TEXTS, config=fast)
    names = [each.name for each in found.topics]
    assert pairs(found.assignments, TOPICS) == dict(
        zip(zip(names, SIZES, strict=True), SIZES.values(), strict=True)
    )
    for each, (topic, size) in zip(found.topics, SIZES.items(), strict=True):
        assert each.size == size
        assert set(each.name.split()) <= {*WORDS[topic].split(), "/"}
        assert [TOPICS[TEXTS.index(text)] for text in each.typical_texts] == [topic] * 3
    assert UcpofClassifier(fast).discover(TEXTS) == found


async def test_repeats_footers_and_thanks_take_no_topic(fast):
    footer = "\nAcme Ltd is a limited company with offices in the harbour district."
    texts = [text + footer * (at % 2) for at, text in enumerate(TEXTS)]
    repeats = [f"{TEXTS[TOPICS.index('garden')]} {number}" for number in range(300)]
    thanks = [
        f"{a}, {b}!" for a in ("ok", "Great", "hello", "perfect") for b in ("thanks", "thank you", "bye")
    ] * 5
    found = await discover([*texts, *repeats, *thanks], 4, config=fast)
    truth = [*TOPICS, *["garden"] * 300, *["thanks"] * 60]
    assert sorted(pairs(found.assignments, truth).values()) == [30, 40, 50, 60, 320]
    assert [each.size for each in found.topics] == [320, 50, 40, 30]
    assert (found.small_talk, found.assignments[-1]) == (60, NO_LABEL)
    assert "Acme" not in str(found.topics)


async def test_with_a_classifier_it_looks_at_what_that_does_not_cover(shop):
    found = await discover(TEXTS, classifier=Classifier.load(shop))
    names, counts = {each.name for each in found.topics}, pairs(found.assignments, TOPICS)
    assert found.covered == sum(counts[topic, topic] for topic in KNOWN) > 80
    assert found.covered + sum(each.size for each in found.topics) == len(TEXTS)
    garden = {name for name, topic in counts if topic == "garden"}
    assert garden <= names
    assert garden.isdisjoint(name for name, topic in counts if topic != "garden")


@pytest.mark.parametrize(
    ("texts", "count", "message"),
    [
        ([], None, "no texts"),
        ("one text", None, "one string"),
        (["a", " "], None, r"texts\[1\]: the text is empty"),
        *((["a"], count, "from 1 to 500") for count in (0, 501, 2.0, True)),
    ],
)
async def test_bad_input_is_refused(texts, count, message, fast):
    with pytest.raises(InputError, match=message):
        await discover(texts, count, config=fast)


async def test_a_language_model_names_the_topics_and_key_phrases_stand_in_where_it_fails(fast):
    replies = {
        "parcel": "Here you are:\n**Name: Orders** | Where a parcel is.",
        "invoice": "orders | What is paid.",
    }

    def api(_, body):
        asked = json.dumps(body)
        content = next((reply for word, reply in replies.items() if word in asked), "yes")
        return {"choices": [{"message": {"role": "assistant", "content": content}, "finish_reason": "stop"}]}

    with StandIn(api) as server:
        model = {"model.url": server.url, "model.name": "large", "model.logprobs": False}
        config, notes = Config.load("chat", model | {"embedder.name": fast.embedder.name}), []
        found = await discover(TEXTS, 4, config=config, notify=notes.append)
    plain = await discover(TEXTS, 4, config=fast)
    named = [(each.name, each.description) for each in found.topics[:2]]
    assert named == [("Orders", "Where a parcel is."), ("orders 2", "What is paid.")]
    assert found.topics[2:] == plain.topics[2:]
    assert found.assignments[TOPICS.index("billing")] == "orders 2"
    assert "no name for 2" in notes[-1]


def test_the_command_writes_labels_that_fit_takes_and_every_row_in_order(ucpof):
    rows = [*enumerate(TEXTS[:70]), (70, ""), *enumerate(TEXTS[70:], 71)]
    ucpof.write("export.csv", rows, ("id", "text"))
    command = (
        "discover",
        "export.csv",
        "--out",
        "labels.csv",
        "--assignments",
        "rows.csv",
        "--count",
        4,
        *FAST,
    )
    shown = ucpof(*command).out
    labels, assigned = ucpof.read("labels.csv"), ucpof.read("rows.csv")
    assert [(int(row["id"]), row["text"]) for row in assigned] == rows
    sizes = Counter(row["predicted_label"] for row in assigned)
    assert sizes == {row["label"]: int(row["size"]) for row in labels} | {"": 1}
    assert all(row["label"] in shown and row["description"] and row["typical_text_3"] for row in labels)

    before = Path("labels.csv").read_bytes()
    assert "--overwrite" in ucpof(*command, status=2).err
    ucpof(*command, "--overwrite")
    assert Path("labels.csv").read_bytes() == before
    assert (
        "different files"
        in ucpof("discover", "export.csv", "--out", "export.csv", "--overwrite", status=2).err
    )

    ucpof("fit", "--labels", "labels.csv", "--out", "found", *FAST)
    assert [(spec.label, spec.description) for spec in Classifier.load("found").fitted.labels] == [
        (row["label"], row["description"]) for row in labels
    ]
