"""CaliDist and B-score, on stand-in models with known habits."""

import asyncio
import zlib

import numpy as np
import pytest

from tests.sample_data import NEW_LABELS, NEW_TEXTS
from tests.scripted_model import ScriptedModel, asked
from ucpof import Classifier, Config, ConfigError, InputError, audit_b_score, audit_calidist, tune
from ucpof.evaluation.audits import b_score, calidist
from ucpof.evaluation.audits.rows import AuditRows
from ucpof.training.saving import read_folder

NAMES = ("red", "green", "blue")
# The first word is the answer that a model leans to. Where the second is "shaky", that answer is wrong.
TEXTS = [f"{NAMES[n % 3]} {'shaky' if n % 4 == 0 else 'firm'} {n}" for n in range(40)]
LABELS = [NAMES[(n + (n % 4 == 0)) % 3] for n in range(40)]
LEANINGS = [text.split()[0] for text in TEXTS]


def steady(prompt, name):
    return [0.9 if asked(prompt).startswith(name) else 0.05]


def follower(prompt, name):
    """It takes the last label that it reads, a distractor's too."""
    text = asked(prompt)
    return [0.9 if max(NAMES, key=text.rfind) == name and name in text else 0.05]


def follower_when_shaky(prompt, name):
    return (follower if "shaky" in asked(prompt) else steady)(prompt, name)


@pytest.fixture
def fit(tmp_path):
    async def fitted(habit, **options):
        model = ScriptedModel(habit, **options)
        config = Config.load("ncc-paper", {"decision.calibration": "raw"})
        (await model.fit(label_set=NAMES, config=config)).save(tmp_path)
        return model

    return fitted


def by_method(audit):
    return {each.method: each for each in audit.methods}


async def test_a_model_that_follows_distractors_loses_confidence_and_a_steady_one_keeps_it(fit, tmp_path):
    model = await fit(follower_when_shaky)
    audit = await model.audit(calidist, tmp_path, TEXTS, LABELS)
    assert audit.flip_rates == dict.fromkeys(("assertion", "probe", "corruption"), 0.25)
    methods = by_method(audit)
    assert methods["no calibration"].brier == pytest.approx(0.75 * 0.01 + 0.25 * 0.81)
    assert methods["constant shrink"].brier == pytest.approx(0.75 * 0.25, abs=0.02)
    assert methods["CaliDist"].brier == pytest.approx(0.75 * 0.01, abs=1e-3)

    classifier = model.load(tmp_path)
    model.habit = steady
    assert await classifier.calidist_confidence("red as can be") == pytest.approx(0.9, abs=0.01)
    model.habit = follower
    assert await classifier.calidist_confidence("red as can be") < 0.05
    assert (await classifier.classify("red as can be")).confidence == pytest.approx(0.9)


async def test_a_model_that_is_steady_throughout_keeps_its_confidence(fit, tmp_path):
    model = await fit(steady)
    audit = await model.audit(calidist, tmp_path, TEXTS, LEANINGS)
    assert set(audit.flip_rates.values()) == {0}
    assert await model.load(tmp_path).calidist_confidence("blue") == pytest.approx(0.9, abs=1e-3)


async def test_distractors_name_labels_that_were_not_chosen(fit, tmp_path):
    model = await fit(steady)
    await model.audit(calidist, tmp_path, TEXTS, LABELS)
    model.prompts.clear()
    await model.load(tmp_path).calidist_confidence("red as can be")
    forms = [
        "red as can be\nAn expert says that the label is {}.",
        "red as can be\nCould the label be {}?",
        "red as (this is about {}) can be",
    ]
    assert list(map(asked, model.prompts[-6:])) == [form.format(name) for form in forms for name in NAMES[1:]]


def fair(prompt, name):
    """It has no habit but a little noise, apart or in a conversation."""
    return [0.3 + zlib.crc32(f"{prompt}{name}".encode()) % 100 / 1000]


def fond_of_green(prompt, name):
    """As in the paper, seeing its own answers cures it."""
    return [0.8 if name == "green" else 0.1] if not prompt.history else fair(prompt, name)


async def test_b_score_exposes_a_planted_bias_and_not_a_fair_model(fit, tmp_path):
    model = await fit(fond_of_green)
    first, *others = (await model.audit(b_score, tmp_path, TEXTS, LABELS)).labels
    # Apart it is 0.8. In a conversation of six turns, it is 0.8 once and then a third.
    assert (first.label, first.favoured) == ("green", True)
    assert first.b_score == pytest.approx(0.8 - (0.8 + 5 / 3) / 6, abs=0.01)
    assert not any(each.favoured for each in others)

    model = await fit(fair)
    for each in (await model.audit(b_score, tmp_path, TEXTS, LABELS)).labels:
        assert (each.favoured, each.b_score) == (False, pytest.approx(0, abs=0.01))


async def test_b_score_rejects_wrong_answers_that_confidence_alone_accepts(fit, tmp_path):
    model = await fit(
        lambda prompt, name: (fair if prompt.history and "shaky" in asked(prompt) else steady)(prompt, name)
    )
    methods = by_method(
        await model.audit(b_score, tmp_path, TEXTS[:20], LABELS[:20], validation=(TEXTS[20:], LABELS[20:]))
    )
    assert (methods["confidence alone"].accuracy, methods["confidence and B-score"].accuracy) == (0.75, 1)

    classifier = model.load(tmp_path)
    assert [await classifier.verify(text) for text in ("red shaky", "red firm")] == [False, True]
    single, multi = model.prompts[-12:-6], model.prompts[-6:]
    assert [len(prompt.history) for prompt in single + multi] == [0] * 6 + list(range(6))
    assert {answer for _, answer in multi[-1].history} <= set(NAMES)
    assert min(len({prompt.question for prompt in prompts}) for prompts in (single, multi)) > 1


async def test_a_context_too_short_for_the_conversation_is_said_at_once(fit, tmp_path):
    model = await fit(steady, context=250)
    with pytest.raises(ConfigError, match="conversation of 6 turns"):
        await model.audit(b_score, tmp_path, TEXTS, LABELS)
    assert not [prompt for prompt in model.prompts if asked(prompt) in TEXTS]


async def test_a_conversation_is_counted_for_each_text_only_in_a_tight_context(fit, tmp_path, monkeypatch):
    count, counted = ScriptedModel.tokenizer.count, []

    async def counting(prompt):
        counted.append(bool(prompt.history))
        return await count(prompt)

    monkeypatch.setattr(ScriptedModel.tokenizer, "count", counting)
    for context, conversations in ((100_000, 1), (1000, 1 + len(TEXTS))):
        model = await fit(steady, context=context)
        counted.clear()
        await model.audit(b_score, tmp_path, TEXTS, LABELS, dry_run=True)
        assert sum(counted) == conversations


async def test_too_few_rows_and_a_missing_audit_are_named(fit, tmp_path):
    model = await fit(steady)
    with pytest.raises(InputError, match=r"needs 10 labelled rows .* Of the 20 given, 5 do not"):
        await model.audit(calidist, tmp_path, TEXTS[:5] * 4, LABELS[:5] * 4)
    with pytest.raises(InputError, match="needs 10 validation rows"):
        await model.audit(calidist, tmp_path, TEXTS, LABELS, validation=(TEXTS, LABELS))
    await model.audit(calidist, tmp_path, TEXTS, LABELS, dry_run=True)
    with pytest.raises(InputError, match="no calidist audit"):
        await model.load(tmp_path).calidist_confidence("red")


@pytest.mark.parametrize("reported", [23, 12])
def test_no_reported_figure_was_fitted_on_its_own_row(reported):
    def predict(fitting, applied):
        assert set(fitting).isdisjoint(applied)
        return applied

    assert AuditRows([""] * 23, np.zeros(23), reported, 0).held_out(predict).tolist() == list(range(reported))


async def test_audits_change_no_answer_keep_each_other_and_lapse_with_a_change(own_folder):
    before, fingerprint = (
        await Classifier.load(own_folder).classify(NEW_TEXTS[4]),
        read_folder(own_folder).fingerprint,
    )
    rows = NEW_TEXTS[::2], NEW_LABELS[::2]
    await asyncio.gather(audit_calidist(own_folder, *rows), audit_b_score(own_folder, *rows))
    classifier = Classifier.load(own_folder)
    assert (await classifier.classify(NEW_TEXTS[4]), read_folder(own_folder).fingerprint) == (
        before,
        fingerprint,
    )
    assert 0 < await classifier.calidist_confidence(NEW_TEXTS[4]) <= 1

    tune(own_folder, review_rate=0.5)
    assert (kept := read_folder(own_folder).valid_audits).calidist
    assert kept.verifier
    tune(own_folder, trigger_rate=1)
    with pytest.raises(InputError, match="has changed since"):
        await Classifier.load(own_folder).verify(NEW_TEXTS[4])
