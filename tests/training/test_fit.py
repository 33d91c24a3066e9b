"""Fitting from examples, on tiny real models."""

import random
from itertools import product

import numpy as np
import pytest

from tests.sample_data import LABELS, NEW_LABELS, NEW_TEXTS, TEXTS
from tests.tiny_models import save_taught_model
from ucpof import Classifier, Config, Traces
from ucpof.llm import shots
from ucpof.llm.backends.local.engine import LocalEngine
from ucpof.llm.evidence import Weights
from ucpof.llm.policy import Policy
from ucpof.model.head import hash_terms
from ucpof.model.scorer import Rules
from ucpof.training.saving import read_folder
from ucpof.training.summary import summarise


async def fit(config, texts=TEXTS, labels=LABELS, settings=None, **options):
    return (await Classifier.fit(texts, labels, config=config.updated(settings or {}), **options)).fitted


@pytest.mark.parametrize("each", [1, 2])
async def test_one_or_two_examples_a_label_are_enough(tiny_config, each):
    rows = [at for at in range(len(TEXTS)) if at % 10 < each]
    texts, labels = [TEXTS[at] for at in rows], [LABELS[at] for at in rows]
    classifier = await Classifier.fit(texts, labels, config=tiny_config)
    assert [prediction.label for prediction in await classifier.classify_many(texts)] == labels
    assert "confidence is not calibrated" in classifier.summary


async def test_zero_shot_with_a_frequency_prior_needs_no_embedder_and_never_reflects(tiny_config, tmp_path):
    config = tiny_config.updated({"embedder.name": tmp_path / "absent", "prior.kind": "frequency"})
    (await Classifier.fit(label_set=LABELS[::10], config=config, validation=(TEXTS, LABELS))).save(
        tmp_path / "z"
    )
    async with Classifier.load(tmp_path / "z") as classifier:
        assert not any(prediction.reflected for prediction in await classifier.classify_many(NEW_TEXTS))
    assert {trace.first.prior for trace in read_folder(tmp_path / "z").trace_set.traces} == {(1 / 3,) * 3}


async def test_a_seed_decides_the_whole_fit(tiny_config, tiny_folder):
    same, other = await fit(tiny_config), await fit(tiny_config, settings={"seed": 1})
    assert same.fingerprint == read_folder(tiny_folder).fingerprint != other.fingerprint


async def test_model_work_does_not_grow_with_the_examples(tiny_config, monkeypatch):
    asked, score = [], LocalEngine.score
    monkeypatch.setattr(LocalEngine, "score", lambda self, batch: asked.extend(batch) or score(self, batch))
    rows = [(f"{TEXTS[a]} and {TEXTS[b]}", LABELS[a]) for a, b in product(range(30), repeat=2)]
    stages = []
    settings = {"fitting.traces": 24, "fitting.shot_candidates": 8}
    await fit(tiny_config, *zip(*rows, strict=True), settings, progress=lambda *step: stages.append(step))
    assert 24 * 2 + 8 <= len(asked) <= 24 * 3 + 8 + 4
    assert {("Choosing the prompt", 8, 8), ("Measuring", 0, 24), ("Measuring", 24, 24)} <= set(stages)


async def test_no_example_meets_itself_or_a_near_copy(tiny_config):
    """The labels are random, so only a leak could make them predictable."""
    generator = random.Random(0)
    words = sorted(set(" ".join(TEXTS).split()))
    texts = [" ".join(generator.sample(words, 12)) for _ in range(60)]
    labels = [generator.choice("ab") for _ in texts]
    fitted = await fit(tiny_config, texts + [f"{text}!" for text in texts], labels * 2)

    traces = fitted.trace_set.traces
    assert len(traces) == 120 - 2 * len(fitted.data.shots)
    for trace in traces:
        met = [each.text.rstrip("!") for each in (*trace.reflection.neighbors, *fitted.data.shots)]
        assert trace.text.rstrip("!") not in met
    truth = [example.label for example in fitted.data.examples]
    terms = [hash_terms(each.text) for each in fitted.data.examples]
    logits = map(fitted.model.head.logits, fitted.data.vectors, fitted.data.leading_features, terms)
    assert np.mean(np.argmax(list(logits), axis=1) == truth) > 0.9
    assert np.mean([np.argmax(trace.first.prior) == trace.label for trace in traces]) < 0.7


@pytest.mark.parametrize(("selection", "best"), [("lowest", min), ("highest", max)])
async def test_gold_shots_are_right_answers_at_one_end_of_lsfu(tiny_config, monkeypatch, selection, best):
    seen, rank = {}, shots.rank_candidates

    async def watch(tracer, cases, *others):
        for case in cases.values():
            [first] = await tracer.passes.first([case.query])
            answer, uncertainty = tracer.scorer.first_answer(first, Policy().first)
            if answer == case.label:
                seen.setdefault(answer, []).append((uncertainty, case.query.text))
        return await rank(tracer, cases, *others)

    monkeypatch.setattr(shots, "rank_candidates", watch)
    fitted = await fit(tiny_config, settings={"shots.selection": selection, "fitting.traces": 0})
    assert {shot.text for shot in fitted.data.shots} == {best(found)[1] for found in seen.values()}


async def test_the_layout_that_the_model_understands_wins(tiny_config, tmp_path):
    texts = [f"{letter}{digit}" for letter in "ABCDEFGHIJKL" for digit in "12"]
    labels = ["cat" if text[1] == "1" else "fish" for text in texts]
    pairs = [
        *zip(texts, labels, strict=True),
        *product(("", " ", "N/A", "[MASK]", "Lorem ipsum"), ("cat", "fish")),
    ]
    lessons = [
        f"<|im_start|>user\nText: {t}\nLabel:<|im_end|>\n<|im_start|>assistant\n{a}<|im_end|>"
        for t, a in pairs
    ]
    lessons += [f"Text: {text}\nLabel: {label}" for text, label in product(texts[:8], ("cat", "fish"))]
    settings = {
        "model.name": save_taught_model(tmp_path, lessons),
        "prior.kind": "frequency",
        "prompt.task": "",
        "prompt.label_list": False,
        "shots.count": 0,
        "retrieval.neighbors": 0,
        "fitting.layout_texts": 16,
    }
    fitted = await fit(tiny_config, texts, labels, settings)
    assert fitted.model.llm.prompts.layout.chat
    assert "100% right" in fitted.summary


async def test_validation_rows_are_traced_but_for_those_that_are_examples(tiny_config):
    fitted = await fit(tiny_config, validation=(NEW_TEXTS + TEXTS[:2], NEW_LABELS + LABELS[:2]))
    assert sorted(trace.text for trace in fitted.trace_set.traces) == sorted(NEW_TEXTS)
    assert "Left out 2 of 26 validation rows" in fitted.summary


async def test_duplicates_collapse_and_conflicts_are_reported(tiny_config):
    fitted = await fit(
        tiny_config, [*TEXTS, f" {TEXTS[0]}", TEXTS[0], TEXTS[1]], [*LABELS, "shipping", "billing", "billing"]
    )
    assert len(fitted.data.examples) == 31
    assert "'my parcel has not arrived': 'shipping' (2), 'billing' (1)" in fitted.summary
    assert TEXTS[1] not in [trace.text for trace in fitted.trace_set.traces]


async def test_an_example_that_looks_mislabelled_is_listed(tiny_config):
    texts = [
        f"{topic} {topic} {word}" for topic in ("parcel", "invoice") for word in " ".join(TEXTS).split()[:40]
    ]
    labels = ["billing"] + ["shipping"] * 39 + ["billing"] * 40
    texts[0] = "parcel parcel parcel today"
    fitted = await fit(tiny_config, texts, labels, {"fitting.traces": 0})
    assert fitted.summary.endswith(
        "look mislabelled:\n  'parcel parcel parcel today': 'billing', but it reads like 'shipping'"
    )


def test_the_summary_says_what_adds_nothing(tiny_folder):
    alone = Policy(Weights(1, 0, 0), Weights(1, 0, 0))
    summary = summarise(read_folder(tiny_folder).with_rules(Rules(policy=alone)))
    assert "The language model adds nothing" in summary
    assert "Reflection adds nothing" in summary


async def test_a_risk_bound_that_the_traces_cannot_bear_does_not_cost_the_fit(tiny_config):
    classifier = await Classifier.fit(
        TEXTS, LABELS, config=tiny_config.updated({"abstention.max_error": 0.05}), hold_out=0.2
    )
    assert "needs at least 71 different rows" in classifier.summary
    assert (await classifier.classify(TEXTS[0])).abstained


async def test_the_paper_preset_scores_all_labels_and_lets_the_last_pass_decide(tiny_config, tmp_path):
    config = Config.load(
        "paper", {"model": tiny_config.model.model_dump(), "embedder.name": tiny_config.embedder.name}
    )
    classifier = await Classifier.fit(TEXTS[5:], LABELS[5:], config=config)
    classifier.save(tmp_path)
    assert "but it is uncertain" in await classifier.prompt("hello", reflection=True)
    assert classifier.fitted.model.head.probabilities(
        np.ones(64), np.ones(64), hash_terms("any")
    ) == pytest.approx(np.array([6, 11, 11]) / 28)
    for trace, prediction in zip(
        classifier.fitted.trace_set.traces, Traces.load(tmp_path).replay(-10), strict=True
    ):
        score, *empty = (
            np.exp(list(map(np.mean, each.labels)))
            for each in (trace.reflection.logprobs, *trace.reflection.content_free)
        )
        assert prediction.label == classifier.labels[np.argmax(score / np.mean(empty, axis=0))]
