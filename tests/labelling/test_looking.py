"""What the API says of texts, examples and validation rows, for a front end to show."""

from itertools import product

import pytest

from tests.sample_data import LABELS, MULTI_LABELS, MULTI_TEXTS, NEW_LABELS, NEW_TEXTS, TEXTS
from ucpof import Classifier, InputError

FAST = {"fast_lane.max_loss": "all", "gate": {}}
ENDS = ("again", "today", "sadly", "now", "alas")
SAMPLE = [(f"{text} {end}", label) for end, (text, label) in product(ENDS, zip(TEXTS, LABELS, strict=True))]


@pytest.fixture
async def fast(tiny_config):
    async with await Classifier.fit(TEXTS, LABELS, config=tiny_config.updated(FAST)) as classifier:
        yield classifier


@pytest.mark.parametrize(("texts", "labels"), [(TEXTS, LABELS), (MULTI_TEXTS, MULTI_LABELS)])
async def test_a_guess_is_what_the_classifier_answers_without_a_language_model(tiny_config, texts, labels):
    config, several = tiny_config.updated(FAST), labels is MULTI_LABELS
    async with await Classifier.fit(texts, labels, config=config, multi_label=several) as classifier:
        pairs = zip(await classifier.guess(NEW_TEXTS), await classifier.classify_many(NEW_TEXTS), strict=True)
    for guess, answer in pairs:
        assert (guess.label, guess.labels) == (answer.label, answer.labels)
        assert guess.probabilities == pytest.approx(answer.probabilities, abs=0.01)


async def test_the_most_similar_text_comes_first(fast):
    found = await fast.similar("please send the invoice", TEXTS, 3)
    assert (len(found), TEXTS[found[0]]) == (3, "please send the invoice again")
    with pytest.raises(InputError, match="limit must be"):
        await fast.similar("invoice", TEXTS, 0)


async def test_own_words_leave_out_the_quoted_message(fast):
    reply = "My parcel is still missing today.\n\nOn Monday, Support <s@example.com> wrote:\n> We sent it."
    assert fast.own_words(reply) == "My parcel is still missing today."


async def test_unlearning_undoes_adding(fast):
    before = fast.examples
    await fast.add(NEW_TEXTS[:2], ["billing", "(fits no label)"])
    await fast.unlearn(NEW_TEXTS[:2])
    assert fast.examples == before


async def test_a_corrected_validation_row_keeps_its_place_and_calls_for_a_refit(fast):
    await fast.hold_out(*zip(*SAMPLE[:40], strict=True))
    await fast.refit()
    before = {each.row_id: each.label for each in fast.validation_rows}
    await fast.correct_validation([SAMPLE[0][0]], ["Billing"])
    [changed] = [each for each in fast.validation_rows if before[each.row_id] != each.label]
    assert (changed.text, changed.label, changed.fair) == (SAMPLE[0][0], "billing", True)
    assert fast.info.needs_refit
    with pytest.raises(InputError, match=r"labels\[0\]: no validation row"):
        await fast.correct_validation([TEXTS[0]], ["billing"])


async def test_without_rows_a_goal_takes_those_that_the_manual_lists_for_two_errors(fast):
    found = await fast.outlook()
    assert (found.rows, found.accuracy, found.measured) == (0, None, False)
    assert {goal.max_error: goal.more_rows for goal in found.goals}.items() >= {0.1: 75, 0.05: 153}.items()


async def test_the_outlook_agrees_with_evaluating_and_tuning(fast):
    rows = [*SAMPLE, *zip(NEW_TEXTS, NEW_LABELS, strict=True)]
    await fast.hold_out(*zip(*rows, strict=True))
    forecast = await fast.outlook()
    await fast.refit()
    found = await fast.outlook()
    assert (forecast.measured, found.measured, found.rows) == (False, True, len(rows))
    assert forecast.accuracy == found.accuracy == (await fast.evaluate(*zip(*rows, strict=True))).accuracy
    assert {goal.more_rows == 0 for goal in found.goals} == {True, False}
    for goal in found.goals:
        if goal.more_rows == 0:
            tuning = await fast.tune(max_error=goal.max_error)
            assert goal.share == pytest.approx(1 - tuning.abstention_rate)
        else:
            with pytest.raises(InputError):
                await fast.tune(max_error=goal.max_error)


async def test_wrong_answers_and_lost_rows_leave_no_guarantee_in_sight(fast):
    texts, labels = zip(*SAMPLE, strict=True)
    await fast.hold_out(texts, labels[10:] + labels[:10])
    assert {goal.more_rows for goal in (await fast.outlook()).goals} == {None}
    await fast.correct_validation(texts, labels)
    await fast.remove(texts[:1])
    found = await fast.outlook()
    assert "no fair sample" in found.flaw
    assert 0 not in {goal.more_rows for goal in found.goals}


async def test_a_check_finds_the_mislabelled_example_and_never_a_validation_row(fast):
    await fast.add(*zip(*SAMPLE[:30], strict=True))
    await fast.add(["the courier has my parcel for delivery"], ["billing"])
    await fast.hold_out(["I forgot the login password"], ["shipping"])
    disputes = {each.text: (each.label, each.answer) for each in (await fast.check_examples()).disputes}
    assert disputes["the courier has my parcel for delivery"] == ("billing", "shipping")
    assert "I forgot the login password" not in disputes
