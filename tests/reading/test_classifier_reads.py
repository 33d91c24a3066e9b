"""A classifier reads a text the same way wherever it meets it. All texts are model-written."""

import pytest

from tests.sample_data import LABELS, NEW_TEXTS, TEXTS
from tests.tiny_models import save_embedder
from ucpof import Classifier, Config
from ucpof.reading import languages
from ucpof.training import reading

FORM = "### Before you write\n\n- [x] I have searched the help centre.\n- [x] I agree to the house rules.\n\n"
GERMAN = [
    f"{subject} {state}"
    for subject in ("Mein Paket", "Meine Rechnung", "Mein Passwort")
    for state in ("ist noch nicht angekommen", "fehlt seit gestern leider", "stimmt schon wieder nicht")
]
GERMAN_LABELS = [label for label in ("shipping", "billing", "account_access") for _ in range(3)]


def mail(text, older=TEXTS[0]):
    return f"{FORM}{text}\n\nRegards,\nJo Park\n\nOn Tue, 4 Feb 2025 at 10:41, Jo wrote:\n> {older}"


@pytest.fixture
def fast(tiny_config):
    return tiny_config.updated({"fast_lane.max_loss": "all", "gate": {}})


async def test_mails_teach_and_get_what_their_requests_would(fast, tmp_path):
    mails, unlabelled = (
        list(map(mail, TEXTS)),
        [f"{a} and {b}" for a in NEW_TEXTS[:6] for b in NEW_TEXTS[6:12]],
    )
    plain = await Classifier.fit(TEXTS[1:], LABELS[1:], config=fast, unlabelled=unlabelled)
    fitted = await Classifier.fit(mails[1:], LABELS[1:], config=fast, unlabelled=map(mail, unlabelled))
    fitted.save(tmp_path / "mails")
    loaded = Classifier.load(tmp_path / "mails")
    assert [text for text, _ in loaded.examples] == mails[1:]
    assert len(loaded.fitted.trace_set.traces) == len(plain.fitted.trace_set.traces) > 20
    assert "house rules" not in repr(loaded.fitted.model)

    await plain.add(["the bank kept my money"], ["billing"])
    await loaded.add([mail("the bank kept my money")], ["billing"])
    expected = await plain.classify("the invoice is wrong")
    for text in (
        mail("the invoice is wrong"),
        "the invioce is wrong",
        mail("Any news?", "the invoice is wrong"),
    ):
        assert (await loaded.classify(text)).probabilities == pytest.approx(expected.probabilities, abs=1e-4)
    assert "were left out" in " ".join((await loaded.explain(mail("the invoice is wrong"))).reasons)
    [suggestion] = await loaded.suggest([mail("the invoice is wrong")], 1)
    assert suggestion.confidence == pytest.approx(expected.confidence, abs=1e-2)


async def test_prompts_show_the_authors_own_words_as_typed(tiny_config):
    config = tiny_config.updated({"fitting.traces": 0})
    async with await Classifier.fit(map(mail, TEXTS), LABELS, config=config) as classifier:
        prompt = await classifier.prompt(mail("the invioce is wrong"), reflection=True)
    assert "Text: the invioce is wrong\n" in prompt
    assert not any(word in prompt for word in ("Before you", "Regards", "wrote"))


async def test_emoji_tell_labels_apart(fast):
    texts = [f"{text} {emoji}" for emoji in "👍👎" for text in TEXTS[:8]]
    classifier = await Classifier.fit(texts, ["happy"] * 8 + ["unhappy"] * 8, config=fast)
    assert [each.label for each in await classifier.classify_many(["👍", "👎"])] == ["happy", "unhappy"]


async def test_a_long_example_is_learnt_from_the_passages_that_answer_it(fast):
    chat = " ".join(f"Zebra number {number} grazed quietly beside volcanoes." for number in range(20))
    long = [f"{chat} {text}." for text in ("please send the parcel", "please send the courier")]
    texts = [*TEXTS, *(f"{text} now" for text in TEXTS), *long]
    classifier = await Classifier.fit(texts, LABELS * 2 + ["shipping"] * 2, config=fast)
    pipeline = await classifier.fitted.open()
    query = await pipeline.query(classifier.fitted.task.check_item(long[1], None))
    assert query.passages
    assert classifier.fitted.data.vectors[-1] == pytest.approx(query.vector, abs=1e-5)
    assert classifier.examples[-1] == (long[1], "shipping")


async def test_an_unseen_footer_is_left_out_where_examples_are_single_lines(fast):
    classifier = await Classifier.fit(TEXTS, LABELS, config=fast)
    explanation = await classifier.explain("the invoice total is wrong\n\nZebra Bakers, proud since 1962")
    assert explanation.passages == ("the invoice total is wrong",)
    assert not (await classifier.explain("the invoice total is wrong\n\nCan I see a zebra?")).passages


async def test_another_language_abstains_until_it_is_learnt(fast):
    classifier = await Classifier.fit(TEXTS, LABELS, config=fast)
    found = await classifier.classify_many([GERMAN[0], "Где моя посылка?", "parcel for Дмитрий"])
    assert [each.abstention_reason == "unreadable" for each in found] == [True, True, False]
    await classifier.add(GERMAN, GERMAN_LABELS)
    assert (await classifier.classify("Mein Paket ist leider weg")).abstention_reason != "unreadable"
    await classifier.refit(overrides={"text.check_language": False})
    assert (await classifier.classify("Где моя посылка?")).abstention_reason != "unreadable"


async def test_fit_and_refit_choose_the_embedder_by_language(fast, tmp_path, monkeypatch):
    english, other = fast.embedder.name, save_embedder(tmp_path / "other", seed=1)
    for module in (languages, reading):
        monkeypatch.setattr(module, "EMBEDDERS", {english: {"en"}, other: {"en", "de"}})
    choosing = fast.updated({"embedder.by_language": True})
    assert (await Classifier.fit(TEXTS, LABELS, config=choosing)).config.embedder.name == english

    classifier = await Classifier.fit(GERMAN, GERMAN_LABELS, config=fast)
    assert classifier.config.embedder.name == english
    assert "may not be made for these texts' language (100% de)" in classifier.summary
    summary = await classifier.refit(overrides={"embedder.by_language": True})
    assert f"The embedder is {other}, chosen for the texts' language (100% de)" in summary
    assert classifier.config.embedder.name == other


@pytest.mark.real_model
async def test_the_default_embedder_reads_mail_and_typos():
    classifier = await Classifier.fit(TEXTS, LABELS, config=Config.load("fast", {"embedder.finetune": False}))
    texts = [
        "I was overcharged\n\nOn Mon, 3 Mar, Jo wrote:\n> The courier lost my parcel, says the tracking.",
        "My box never turned up\n\n--\nJo Park\nNever send your password or login code by email.",
        "The <title> on my receipt is wrong and I was billed twice",
        "frogot my pasword",
    ]
    found = [each.label for each in await classifier.classify_many(texts)]
    assert found == ["billing", "shipping", "billing", "account_access"]
