"""A fit measures the model, and sends it the doubtful texts only if it is the better judge of them."""

import numpy as np
import pytest

from tests.chat.world import LABELS, accuracy, asked, columns, recorded, rows
from tests.scripted_model import ScriptedModel
from tests.training.simulation import simulate
from ucpof import Classifier, Config, InputError, Traces, tune
from ucpof.llm.evidence import Weights
from ucpof.llm.policy_fitting import fit_policy

EXAMPLES, NEW, VALIDATION = (rows(seed, count, hard=0.2) for seed, count in enumerate((150, 300, 600)))


async def fit(chat, wrong=0.0, validation=None, **overrides):
    server, config = chat(recorded(EXAMPLES, NEW, VALIDATION, wrong=wrong), **overrides)
    classifier = await Classifier.fit(*columns(EXAMPLES), validation=validation, config=config)
    server.calls.clear()
    return server, classifier


async def test_a_strong_model_gets_the_least_sure_fifth_and_tuning_moves_that_with_no_call(chat, tmp_path):
    server, classifier = await fit(chat)
    async with classifier:
        assert await accuracy(classifier, NEW) > 0.95
    assert len(asked(server)) / len(NEW) == pytest.approx(0.2, abs=0.07)
    [now] = [line for line in classifier.summary.splitlines() if line.endswith("(as it is now)")]
    assert now.startswith("   20%: ")

    classifier.save(folder := tmp_path / "saved")
    server.calls.clear()
    without = tune(folder, model_share=0)
    async with Classifier.load(folder) as alone:
        assert await accuracy(alone, NEW) < 0.92
    half = tune(folder, model_share=0.5)
    assert not server.calls
    assert (without.skip_rate, half.skip_rate) == (1, pytest.approx(0.5, abs=0.02))
    assert without.accuracy + 0.05 < half.accuracy
    async with Classifier.load(folder) as asking:
        await accuracy(asking, NEW)
    assert len(asked(server)) / len(NEW) == pytest.approx(0.5, abs=0.12)
    with pytest.raises(InputError, match="model share"):
        tune(folder, trigger_rate=0.3)


@pytest.mark.parametrize("wrong", [2 / 3, 1])
async def test_a_model_that_guesses_or_lies_is_not_asked_and_can_do_no_harm(chat, wrong):
    server, classifier = await fit(chat, wrong)
    alone = await accuracy(classifier, NEW)
    assert not server.calls
    assert "not clearly better" in classifier.summary
    await classifier.tune(model_share=1)
    async with classifier:
        assert await accuracy(classifier, NEW) >= alone - 0.02


async def test_only_the_less_sure_validation_rows_are_paid_for_and_replay_is_what_is_served(chat, tmp_path):
    server, config = chat(recorded(EXAMPLES, VALIDATION, wrong=0.1), fitting__written_examples=0)
    async with await Classifier.fit(
        *columns(EXAMPLES), validation=columns(VALIDATION), config=config
    ) as fitted:
        assert len(asked(server)) == len(VALIDATION) // 2
        with pytest.raises(InputError, match="only on the least sure 50%"):
            await fitted.tune(model_share=0.8)
        await fitted.tune(max_error=0.06)
        fitted.save(tmp_path / "saved")
        traces = Traces.load(tmp_path / "saved")
        served = await fitted.classify_many(traces.texts)
    assert fitted.error_guarantee == 0.06
    assert sum(each.reflected for each in served) == len(VALIDATION) // 5
    for one, other in zip(served, traces.replay(), strict=True):
        assert (one.label, one.abstained, one.tokens) == (other.label, other.abstained, other.tokens)
        assert one.confidence == pytest.approx(other.confidence, abs=1e-3)


async def test_a_share_holds_on_traffic_that_is_unlike_the_examples(chat):
    pool, new = (rows(seed, 500, words=5, hard=0.5) for seed in (5, 6))
    server, config = chat(recorded(EXAMPLES, pool, new), fitting__unlabelled_answers=0)
    async with await Classifier.fit(
        *columns(EXAMPLES), unlabelled=columns(pool)[0], config=config
    ) as classifier:
        server.calls.clear()
        await accuracy(classifier, new)
    assert len(asked(server)) / len(new) == pytest.approx(0.2, abs=0.08)


async def test_a_trigger_rate_holds_on_traffic_that_is_unlike_the_examples(tiny_config):
    pool, new = (columns(rows(seed, 500, words=5, hard=0.5))[0] for seed in (5, 6))
    config = tiny_config.updated({"gate.trigger_rate": 0.3, "fitting.unlabelled_answers": 0})
    model = ScriptedModel(lambda prompt, name: [0.3])
    async with await model.fit(*columns(rows(0, 30)), unlabelled=pool, config=config) as classifier:
        reflected = np.mean([each.reflected for each in await classifier.classify_many(new)])
    assert reflected == pytest.approx(0.3, abs=0.1)


async def test_without_labelled_rows_a_share_can_still_be_tuned(chat):
    pool = rows(5, 300, hard=0.2)
    server, config = chat(recorded(pool, NEW))
    async with await Classifier.fit(
        label_set=LABELS, unlabelled=columns(pool)[0], config=config
    ) as classifier:
        assert "trusted without having been measured" in classifier.summary
        for share in (0, 0.4):
            assert (await classifier.tune(model_share=share)).accuracy is None
            server.calls.clear()
            await accuracy(classifier, NEW)
            assert len(asked(server)) / len(NEW) == pytest.approx(share, abs=share / 3)


def test_a_strong_model_is_not_shrunk_toward_a_small_ones_weight():
    fitted = [
        fit_policy(simulate(seed, 100, ease=1.5, weights=Weights(1, 3, 0)), Config()).policy.first
        for seed in range(5)
    ]
    assert np.mean([each.first / each.prior for each in fitted]) == pytest.approx(3, rel=0.25)
