"""A chat server that has no log-probabilities."""

import pytest

from tests.llm.backends.servers.apis import refusal
from tests.llm.backends.servers.stand_in import StandIn
from ucpof import BackendError, Classifier, Config, ConfigError, ScoringError, audit_calidist
from ucpof.llm.backends.servers.verbalized import named_label, parse_confidence

NAMES = ("red", "green", "blue")


def talker(path, body):
    """It names the text's first colour, or a shaky text's last, and is 90% sure unless the text is vague."""
    if "max_tokens" in body:
        return refusal("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    *_, question = (
        m["content"] for m in body["messages"] if m["content"].startswith(("Text", "Classify", "Say"))
    )
    text = question.partition("Label:")[0]
    found = sorted((name for name in NAMES if name in text), key=text.find)
    if "percentage" in body["messages"][-1]["content"]:
        answer = "No idea." if "vague" in text else "About 90%."
    else:
        answer = f"**{found[-1 if 'shaky' in text else 0].title()}**" if found else "Yes."
    return {"choices": [{"message": {"content": answer}}], "usage": {"total_tokens": 10}}


async def test_a_verbalized_confidence_classifies_and_feeds_calidist(tmp_path):
    texts = [f"{NAMES[n % 3]} {'shaky' if n % 4 == 0 else 'firm'} {n}" for n in range(20)]
    labels = [NAMES[(n + (n % 4 == 0)) % 3] for n in range(20)]
    with StandIn(talker) as server:
        config = Config.load("verbalized", {"model.url": server.url})
        async with await Classifier.fit(label_set=NAMES, config=config) as classifier:
            classifier.save(tmp_path)
            sure, none = await classifier.classify_many(["a green leaf", "a leaf"])
            with pytest.raises(ScoringError, match="did not state one percentage"):
                await classifier.classify("a vague green")
        assert (sure.probabilities, sure.tokens) == (
            pytest.approx({"red": 0.05, "green": 0.9, "blue": 0.05}),
            20,
        )
        assert none.confidence == pytest.approx(1 / 3)

        await audit_calidist(tmp_path, texts, labels)
        async with Classifier.load(tmp_path) as classifier:
            assert await classifier.calidist_confidence("a firm blue") == pytest.approx(0.9, abs=0.01)
            assert await classifier.calidist_confidence("red and very shaky indeed") < 0.1

        with pytest.raises(ConfigError, match=r"needs prior\.kind=frequency"):
            await Classifier.fit(label_set=NAMES, config=config.updated({"prior.kind": "embedding"}))
        with pytest.raises(BackendError, match="log-probabilities"):
            await Classifier.fit(label_set=NAMES, config=config.updated({"model.backend": "chat"}))


@pytest.mark.parametrize(
    ("answer", "name"),
    [
        ("Catfish.", "catfish"),
        ("very_good, not good", "very good"),
        ("a good cat", "good"),
        ("是苹果。", "苹果"),
        ("cats", None),
    ],
)
def test_the_label_is_the_first_whole_name_in_the_answer(answer, name):
    names = ["cat", "catfish", "good", "very good", "very", "苹果"]
    assert named_label(answer, names) == (name and names.index(name))


@pytest.mark.parametrize(
    ("answer", "confidence"),
    [
        ("85%", 0.85),
        ("85.", 0.85),
        ("0.85", 0.85),
        ("1.0", 1),
        ("0,5 %", 0.005),
        ("Of 3 labels, 100 percent", 1),
    ],
)
def test_a_confidence_is_read_as_models_write_it(answer, confidence):
    assert parse_confidence(answer) == pytest.approx(confidence)


@pytest.mark.parametrize("answer", ["", "very sure", "70% or 80%", "8/10", "250%"])
def test_an_unclear_confidence_is_never_guessed(answer):
    with pytest.raises(ScoringError):
        parse_confidence(answer)
