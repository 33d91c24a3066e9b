"""A fit spends the language model's tokens only where they can change the result."""

import random
from itertools import product

import pytest

from tests.sample_data import LABELS, TEXTS
from tests.scripted_model import ScriptedModel, asked
from ucpof import Traces, tune

PAIRS = list(product(range(30), range(0, 30, 3)))
MANY = [f"{TEXTS[a]} and {TEXTS[b]} {a * 30 + b}" for a, b in PAIRS], [LABELS[a] for a, _ in PAIRS]


def clueless(prompt, name):
    return [0.3]


def reflections(model):
    return [prompt for prompt in model.prompts if prompt.question.count("Text:") > 1]


@pytest.fixture
def config(tiny_config):
    return tiny_config.updated({"gate": {}, "fitting.layout_texts": 32, "prompt.first_answer": "auto"})


async def test_traces_serve_every_threshold_and_skip_what_has_no_weight(config, tmp_path):
    model = ScriptedModel(clueless)
    (await model.fit(*MANY, config=config)).save(tmp_path)
    traces = Traces.load(tmp_path)
    assert len(traces) == 200
    assert all(each.reflected for each in traces.replay(-10))
    assert not any(each.reflected for each in traces.replay())
    assert tune(tmp_path, trigger_rate=0.5).trigger_rate == pytest.approx(0.5, abs=0.1)

    # Only the first round had content-free texts, and no prompt showed a first answer.
    assert sum(asked(prompt) == "N/A" for prompt in reflections(model)) <= 16 + 8
    assert not [prompt for prompt in model.prompts if "A first answer" in prompt.question]


async def test_a_layout_that_changes_nothing_loses_in_the_first_round(config):
    model = ScriptedModel(clueless)
    await model.fit(*MANY, config=config)
    assert (
        sum("The labels are" not in prompt.preamble and asked(prompt) in MANY[0] for prompt in model.prompts)
        == 8
    )


async def test_the_progress_of_the_layout_search_never_goes_back(config):
    reports = []
    await ScriptedModel(clueless).fit(*MANY, config=config, progress=lambda *report: reports.append(report))
    counts = [done for stage, done, _ in reports if stage == "Choosing the layout"]
    assert len(set(counts)) > 2
    assert counts == sorted(counts)


async def test_a_repeated_validation_row_is_scored_once_and_counts_each_time(config):
    model = ScriptedModel(clueless)
    validation = ["is it late"] * 30 + ["a fee"], ["shipping"] * 30 + ["billing"]
    classifier = await model.fit(TEXTS, LABELS, config=config, validation=validation)
    assert "On 31 validation rows" in classifier.summary
    assert sum(asked(prompt) == "is it late" for prompt in reflections(model)) == 1


async def test_the_summary_compares_the_three_ways_and_says_whether_the_gain_is_chance(config):
    shuffled = random.Random(0).sample(MANY[1], len(MANY[1]))
    truth = dict(zip(MANY[0], shuffled, strict=True))

    def knows_all(prompt, name):
        return [0.9 if truth.get(asked(prompt), "").replace("_", " ") == name else 0.05]

    helps, idle = [
        (await ScriptedModel(habit).fit(MANY[0], shuffled, config=config)).summary
        for habit in (knows_all, clueless)
    ]
    assert "The language model helps" in helps
    assert "adds nothing on this data: it fixes 0 answers and breaks 0, which is within chance" in idle
    for name, flag in {
        "no language model": "all",
        "fast lane": "0.005",
        "whole pipeline": "0 (as it is now)",
    }.items():
        [line] = [line for line in helps.splitlines() if line.startswith(f"  {name}")]
        assert "texts a second" in line
        assert line.endswith(f"tune with fast lane {flag}")
