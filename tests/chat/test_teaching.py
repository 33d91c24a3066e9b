"""The model labels texts and writes examples, and the classifier learns from them."""

import asyncio
from functools import partial

import pytest

from tests.chat.world import LABELS, WORDS, accuracy, asked, columns, recorded, rows
from tests.scripted_model import ScriptedModel
from tests.scripted_model import asked as text_of
from ucpof import Classifier, Traces
from ucpof.data.labels import NO_LABEL

ALL = [*LABELS, NO_LABEL]
EXAMPLES, POOL, NEW = rows(0, 90), rows(1, 240, words=5, labels=ALL), rows(2, 100, words=5, labels=ALL)
ANSWERS = recorded(EXAMPLES, POOL)


def fit(config, examples=EXAMPLES, pool=POOL, **more):
    config = config.updated({"fast_lane.model_share": 0})
    return Classifier.fit(*columns(examples), unlabelled=columns(pool)[0], config=config, **more)


@pytest.mark.parametrize("finetune", [False, True])
async def test_its_labels_teach_new_words_and_are_never_shots_neighbors_or_evidence(chat, tmp_path, finetune):
    server, config = chat(ANSWERS, embedder__finetune=finetune)
    (await fit(config)).save(tmp_path / "saved")
    calls, server.calls = server.calls, []
    async with Classifier.load(tmp_path / "saved") as classifier:
        assert await accuracy(classifier, NEW) > 0.95
    assert not server.calls
    assert classifier.examples == EXAMPLES
    assert {(each.text, each.label) for each in classifier.model_labels} == set(POOL)

    measured = set(Traces.load(tmp_path / "saved").texts)
    assert len(measured) > 50
    assert measured <= set(columns(EXAMPLES)[0])
    for call in calls:
        whole = "\n".join(message["content"] for message in call.body["messages"])
        shown, _, last = whole.rpartition("Text: ")
        assert not any(text in shown for text, _ in POOL)
        if last.partition("\n")[0] in dict(POOL):  # What it says here must owe nothing to a measured example.
            assert shown.count("Text: ") == 3 + 8
            assert not any(text in shown for text in measured)


@pytest.mark.parametrize("wrong", [1 / 3, 1])
async def test_a_model_that_errs_is_found_out_early_and_changes_nothing(chat, wrong):
    server, config = chat(recorded(EXAMPLES, POOL, wrong=wrong))
    without = config.updated({"fast_lane.max_loss": "all", "student.share": 0})
    taught, alone = await fit(config), await fit(without)
    assert set(asked(server)).isdisjoint(columns(POOL)[0])
    assert "did not teach" in taught.summary
    one, other = [await each.classify_many(columns(NEW)[0]) for each in (taught, alone)]
    assert [each.confidence for each in one] == pytest.approx([each.confidence for each in other], abs=1e-3)


async def test_from_names_alone_it_writes_examples(chat):
    written = recorded(rows(3, 30), [("Here are some:", "billing"), ("2. an overdraft", "billing")])
    _, config = chat((), written)
    async with await fit(config, (), (), label_set=LABELS) as classifier:
        assert await accuracy(classifier, rows(4, 60)) > 0.85
        texts = [each.text for each in classifier.model_labels if each.written]
        assert sorted(texts) == sorted([*columns(rows(3, 30))[0], "an overdraft"])
        assert not classifier.examples
        await classifier.refit()
        assert len(classifier.model_labels) == len(texts)


async def test_unmeasured_labels_that_have_nothing_to_do_with_the_texts_are_not_learnt(chat):
    server, config = chat(())  # It names the first label for every text.
    classifier = await Classifier.fit(label_set=LABELS, unlabelled=columns(POOL)[0], config=config)
    server.calls.clear()
    assert len({each.label for each in await classifier.classify_many(columns(NEW)[0])}) > 1
    assert not server.calls
    assert "no better than chance" in classifier.summary


async def test_a_small_budget_goes_to_the_doubtful_texts(chat):
    _, config = chat(ANSWERS, fitting__unlabelled_answers=30)
    known = {word for label in LABELS for word in WORDS[label][:3]}
    labelled = [each.text for each in (await fit(config)).model_labels]
    assert len(labelled) == 30
    assert sum(text.split()[0] in known for text in labelled) <= 3


async def test_its_labels_can_be_listed_corrected_and_removed(chat, ucpof):
    mistaken = [(text, "billing" if "lorry" in text else label) for text, label in POOL]
    _, config = chat(recorded(EXAMPLES, mistaken))
    (await fit(config)).save("taught")
    run = partial(asyncio.to_thread, ucpof)
    await run("info", "taught", "--model-labels", "sheet.csv")
    sheet = ucpof.read("sheet.csv")
    assert {(row["text"], row["predicted_label"]) for row in sheet} == set(mistaken)
    assert {(row["review_reason"], row["correct_label"]) for row in sheet} == {("model-labelled", "")}
    assert (await Classifier.load("taught").classify("lorry abcd lorry wxyz")).label == "billing"

    lorries = [row for row in sheet if "lorry" in row["text"]]
    for row in lorries[:-3]:
        row["correct_label"] = "shipping"
    ucpof.write("sheet.csv", [row.values() for row in sheet], sheet[0])
    await run("add", "taught", "sheet.csv")
    await run("add", "taught", ucpof.write("gone.csv", [[lorries[-1]["text"]]], ["text"]), "--remove")
    classifier = Classifier.load("taught")
    assert (await classifier.classify("lorry abcd lorry wxyz")).label == "shipping"
    assert await accuracy(classifier, NEW) > 0.9
    await classifier.refit()
    assert sum("lorry" in each.text for each in classifier.model_labels) == 2
    await classifier.aclose()


async def test_it_teaches_and_answers_with_several_labels_in_one_call(chat):
    def pairs(seed, count, words):
        both = zip(rows(seed, count, words=words), rows(seed + 9, count + 1, words=words)[1:], strict=True)
        return [
            (f"{one} and {other}", [first, second]) if at % 2 else (one, [first])
            for at, ((one, first), (other, second)) in enumerate(both)
        ]

    examples, pool, new = pairs(0, 60, 3), pairs(1, 200, 5), pairs(2, 60, 5)
    server, config = chat([{"text": text, "labels": labels} for text, labels in (*examples, *pool, *new)])

    async def right(classifier):
        predictions = await classifier.classify_many(columns(new)[0])
        return sum({*each.labels} == {*labels} for each, (_, labels) in zip(predictions, new, strict=True))

    untaught = await fit(config, examples, (), multi_label=True)
    taught = await fit(config, examples, pool, multi_label=True)
    alone = await right(untaught)
    assert await right(taught) >= max(alone + 10, 52)
    await untaught.tune(model_share=1)
    server.calls.clear()
    async with untaught:
        assert await right(untaught) >= alone + 5
    assert sorted(asked(server)) == sorted(columns(new)[0])


async def test_a_local_model_teaches_once_it_has_proved_itself(tiny_config):
    pool, new = rows(1, 240, words=5), rows(2, 100, words=5)
    truth = dict(EXAMPLES + pool)
    model = ScriptedModel(
        lambda prompt, name: [0.9 if truth.get(text_of(prompt), "").replace("_", " ") == name else 0.05]
    )
    classifier = await model.fit(*columns(EXAMPLES), unlabelled=columns(pool)[0], config=tiny_config)
    assert 90 <= len(classifier.model_labels) <= 100
    await classifier.tune(model_share=0)
    assert await accuracy(classifier, new) > 0.95

    unproven = await model.fit(label_set=LABELS, unlabelled=columns(pool)[0], config=tiny_config)
    assert not unproven.model_labels
    assert "decision.trust_unmeasured" in unproven.summary
