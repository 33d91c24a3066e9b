"""The calibration family and length penalties, through the public API."""

import random
from pathlib import Path

import numpy as np
import pytest

from tests.sample_data import LABELS, NEW_LABELS, NEW_TEXTS, TEXTS
from tests.scripted_model import ScriptedModel, asked
from tests.tiny_models import save_taught_model
from ucpof import Classifier, Config, ConfigError, Traces
from ucpof.cli import main
from ucpof.config.methods import METHODS
from ucpof.data.texts import LabelledRow, batch_texts
from ucpof.evaluation.results import Lengths, served
from ucpof.llm.backends.protocol import Generated
from ucpof.llm.probe_texts import domain_texts
from ucpof.system.concurrency import Lazy
from ucpof.system.progress import quiet
from ucpof.training.saving import read_folder


@pytest.fixture
def alone(tiny_config):
    """Settings under which the model's calibrated scores alone decide."""

    def config(calibration, **decision):
        overrides = {f"decision.{key}": value for key, value in decision.items()}
        models = {"model": tiny_config.model.model_dump(), "embedder": tiny_config.embedder.model_dump()}
        return Config.load("ncc-paper", models).updated(overrides | {"decision.calibration": calibration})

    return config


# Each name's token probabilities after the text, and after any other.
TOY = {
    "good": ([0.3], [0.4]),
    "very good": ([0.2, 0.8], [0.02, 0.5]),
    "it was the best": ([0.05, 1, 1, 1], [0.001, 1, 1, 1]),
}


def toy(prompt, name):
    return TOY[name][asked(prompt) != "superb"]


@pytest.mark.parametrize(
    ("calibration", "winner", "scores"),
    [
        ("Raw", "good", [0.3, 0.16, 0.05]),
        ("Norm", "it was the best", [0.3, 0.4, 0.47287]),
        ("CC", "it was the best", [0.75, 16, 50]),
        ("NCC", "very good", [0.75, 4, 2.65915]),
    ],
)
async def test_raw_favours_short_labels_norm_predictable_long_ones_and_ncc_is_right(
    alone, calibration, winner, scores
):
    model = ScriptedModel(toy)
    classifier = await model.fit(label_set=list(TOY), config=alone(calibration))
    prediction = await classifier.classify("superb")
    assert prediction.label == winner
    assert list(prediction.probabilities.values()) == pytest.approx(np.divide(scores, sum(scores)), abs=1e-5)


async def test_the_report_gets_label_lengths_before_and_after_calibration(alone, tmp_path):
    model = ScriptedModel(toy)
    (await model.fit(label_set=list(TOY), config=alone("ncc"))).save(tmp_path)
    answers = await served(
        fitted := read_folder(tmp_path, model.open),
        Lazy(fitted.open),
        [LabelledRow("superb", "it was the best", "")],
        quiet,
    )
    assert answers.rows[0].lengths == Lengths(true=4, raw=1, calibrated=2, final=2)


def by_kind_of_text(prompt, name):
    """The second label has two tokens, each with a probability that tells the kinds of text apart."""
    text = asked(prompt)
    kinds = {"new": 0.8, "written": 0.1, "example": 0.5, "batch": 0.25}
    chance = kinds.get(text.split(" ")[0], 0.9) if text.count("example") < 2 and not text.isdigit() else 0.4
    return [0.5] if name == "one" else [chance, chance]


class WritingModel(ScriptedModel):
    async def generate(self, generation):
        self.generation = generation
        return Generated(("written",) * generation.count, 0)


@pytest.mark.parametrize(("calibration", "odds"), [("gc", 64), ("ngc", 8), ("bc", 2.56), ("nbc", 1.6)])
async def test_gc_divides_by_generated_texts_and_bc_by_real_ones(alone, calibration, odds):
    model = WritingModel(by_kind_of_text)
    config = alone(calibration).updated({"fitting.traces": 0})
    classifier = await model.fit([f"example {n}" for n in range(6)], ["one", "two words"] * 3, config=config)
    probabilities = (await classifier.classify("new")).probabilities
    assert probabilities["two words"] / probabilities["one"] == pytest.approx(odds)
    if "g" in calibration:
        assert (model.generation.count, len(model.generation.prompt.history)) == (100, 5)
        assert model.generation.prompt.plain().endswith("\n\nText:")


@pytest.mark.parametrize(("calibration", "odds"), [("dc", 4), ("ndc", 2)])
async def test_dc_divides_by_texts_of_the_examples_words(alone, calibration, odds):
    model = ScriptedModel(by_kind_of_text)
    classifier = await model.fit(
        ["example example", "example example example"], ["one", "two words"], config=alone(calibration)
    )
    probabilities = (await classifier.classify("new")).probabilities
    assert probabilities["two words"] / probabilities["one"] == pytest.approx(odds)


def test_domain_texts_have_the_examples_words_and_mean_length():
    texts = domain_texts(["a b", "c d e f"], seed=0)
    assert (len(texts), {len(text.split()) for text in texts}, set(" ".join(texts).split())) == (
        20,
        {3},
        set("abcdef"),
    )
    assert {len(text) for text in domain_texts(["苹果很甜", "橘子"], seed=0)} == {3}


def test_a_batchs_sample_depends_on_neither_order_nor_repeats():
    texts = [f"text {n}" for n in range(1000)]
    assert len(batch_texts(texts)) == 100
    assert batch_texts(texts) == batch_texts(random.Random(0).sample(texts * 2, 2000))


async def test_bc_uses_a_batchs_own_texts_in_the_api_and_in_a_job(alone, monkeypatch, tmp_path, capsys):
    model = ScriptedModel(by_kind_of_text)
    monkeypatch.chdir(tmp_path)
    config = alone("nbc").updated({"fitting.traces": 0})
    classifier = await model.fit([f"example {n}" for n in range(6)], ["one", "two words"] * 3, config=config)
    batch = ["new", *(f"batch {n}" for n in range(21))]
    odds = 0.8 / ((0.8 + 21 * 0.25) / 22)
    assert (await classifier.classify_many(batch))[0].confidence == pytest.approx(odds / (1 + odds))
    assert (await classifier.classify_many(batch[:3]))[0].confidence == pytest.approx(1.6 / 2.6)

    classifier.save("bc")
    Path("in.txt").write_text("\n".join(batch))
    assert main(["classify", "bc", "in.txt", "--out", "out.csv"], model.open) == 0
    assert f"new,two words,{odds / (1 + odds):.6f}"[:-1] in Path("out.csv").read_text()


async def test_gen_sbert_takes_the_label_nearest_to_what_the_model_writes(alone, tmp_path):
    lessons = ["Text: late\nLabel: the delivery address\n\n", "Text: fee\nLabel: the payment card\n\n"]
    config = alone("gen+sbert").updated({"model.name": save_taught_model(tmp_path / "model", lessons)})
    (await Classifier.fit(label_set=["payment card", "delivery address", "login"], config=config)).save(
        tmp_path / "fitted"
    )
    predictions = await Classifier.load(tmp_path / "fitted").classify_many(["late", "fee"])
    assert [prediction.label for prediction in predictions] == ["delivery address", "payment card"]


@pytest.mark.parametrize(
    "calibration", [name for name in METHODS if name not in ("cc", "ncc", "dc", "gc", "bc")]
)
async def test_each_kind_saves_and_replays_as_it_classifies(tiny_config, tmp_path, calibration):
    config = tiny_config.updated(
        {"decision.calibration": calibration, "prompt.example_tokens": 8, "shots.selection": "random"}
    )
    validation = NEW_TEXTS[::4], NEW_LABELS[::4]
    (await Classifier.fit(TEXTS, LABELS, config=config, validation=validation)).save(tmp_path)
    traces = Traces.load(tmp_path)
    served = await Classifier.load(tmp_path).classify_many(traces.texts)
    assert {prediction.reflected for prediction in served} == {True, False}
    for live, replayed in zip(served, traces.replay(), strict=True):
        assert (live.label, live.tokens) == (replayed.label, replayed.tokens)
        assert live.probabilities == pytest.approx(replayed.probabilities, abs=1e-4)


async def test_alpha_is_tuned_on_traces_unless_it_is_given(alone, tmp_path):
    def habit(prompt, name):
        """log P = √T·(-1 for the right label, else -1.3), so only α near 0.5 ranks all rightly."""
        tokens = len(name.split())
        return [np.exp((-1 if asked(prompt).startswith(name[0]) else -1.3) / np.sqrt(tokens))] * tokens

    model = ScriptedModel(habit)
    labels = ["a", "b b b b", "c " * 8 + "c"] * 15
    texts = [f"{label[0]} {word}" for label, word in zip(labels, TEXTS + NEW_TEXTS, strict=False)]
    tuned = await model.fit(texts, labels, config=alone("raw", length_penalty="power"))
    assert "power, with α = 0.5" in tuned.summary
    tuned.save(tmp_path)
    assert [p.label for p in await model.load(tmp_path).classify_many(["a", "b", "c"])] == labels[:3]

    given = await model.fit(texts, labels, config=alone("raw", length_penalty="power", length_alpha=0))
    assert {p.label for p in await given.classify_many(["a", "b", "c"])} == {"a"}


async def test_random_shots_spread_over_the_labels(alone):
    classifier = await Classifier.fit(TEXTS, LABELS, config=alone("ncc").updated({"fitting.traces": 0}))
    prompt = await classifier.prompt("hello")
    assert sorted(prompt.count(f"Label: {name}") for name in ("shipping", "billing", "account")) == [1, 2, 2]
    assert "Classify" not in prompt


@pytest.mark.parametrize(
    ("calibration", "decision", "cause"),
    [
        ("ngc", {}, "needs a model that writes text"),
        ("gen+sbert", {}, "needs a model that writes text"),
        ("ncc", {"length_penalty": "gnmt"}, "one estimate a label"),
        ("ndc", {}, "from the examples or the validation rows"),
        ("ncc", {"length_alpha": 0.5}, "needs a length_penalty"),
        ("gen+sbert", {"length_penalty": "mean"}, "scores no tokens"),
    ],
)
async def test_what_a_method_lacks_is_said_before_anything_is_scored(alone, calibration, decision, cause):
    model = ScriptedModel(toy, exact=False)
    with pytest.raises(ConfigError, match=cause):
        await model.fit(label_set=list(TOY), config=alone(calibration, **decision))
    assert model.prompts == []
