import codecs
from types import SimpleNamespace

import pytest

from ucpof import Config, ConfigError
from ucpof.config import flatten
from ucpof.config.presets import _presets, preset_for
from ucpof.model.embedder import own_prefix


@pytest.mark.parametrize(
    ("preset", "model"),
    [
        ("cpu", "SmolLM2-360M-Instruct"),
        ("cpu-large", "SmolLM2-1.7B-Instruct"),
        ("gpu", "Qwen2.5-7B-Instruct"),
    ],
)
def test_a_preset_is_found_by_name(preset, model):
    assert Config.load(preset).model.name.endswith(f"/{model}")


UNDECLARED = SimpleNamespace(default_prompt_name=None, prompts={"query": "", "document": ""})


@pytest.mark.parametrize(("preset", "size"), [("cpu", "small"), ("cpu-large", "base"), ("gpu", "base")])
def test_a_larger_model_comes_with_a_larger_embedder_and_its_prefix(preset, size):
    embedder = Config.load(preset).embedder
    assert (embedder.name, own_prefix(UNDECLARED, [embedder.name])) == (f"intfloat/e5-{size}-v2", "query: ")


def test_every_preset_loads_and_only_cpu_repeats_the_defaults():
    assert [name for name in _presets() if Config.load(name) == Config()] == ["cpu"]


def test_the_paper_preset_is_the_published_method():
    config = Config.load("paper")
    assert (config.prior.kind, config.shots.count, config.retrieval.neighbors) == ("frequency", 3, 3)
    assert (config.prompt.format, config.prompt.first_answer) == ("chat", True)
    assert (config.decision.weights, config.gate.error_coverage) == ("last_pass", 0.9)


@pytest.mark.parametrize(
    ("device", "gib", "preset"),
    [("cuda", 24, "gpu"), ("cuda", 8, "cpu-large"), ("mps", 3, "cpu"), ("cpu", 64, "cpu")],
)
def test_the_default_preset_follows_the_device_and_its_free_memory(device, gib, preset):
    assert preset_for(device, gib * 2**30) == preset


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        ("model.nmae", "model.name"),
        ("modle.name", "model.name"),
        ("retrieval.neighbours", "retrieval.neighbors"),
        ("neighbors", "retrieval.neighbors"),
        ("gate.trigger-rate", "gate.trigger_rate"),
    ],
)
def test_a_misspelt_key_suggests_the_right_one(key, meant):
    with pytest.raises(ConfigError, match=f"{key} is not a setting. Did you mean {meant}"):
        Config.load("cpu", {key: 1})


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"shots.count": -1}, "shots.count has a wrong value"),
        ({"gate.threshold": "nan"}, "finite"),
        ({"gate.threshold": 0, "gate.trigger_rate": 0.1}, "only one of"),
        ({"prompt.format": "xml"}, "'plain' or 'chat'"),
    ],
)
def test_a_wrong_value_names_its_key_and_what_is_allowed(overrides, cause):
    with pytest.raises(ConfigError, match=cause):
        Config.load("cpu", overrides)


def test_a_later_gate_rule_replaces_the_presets():
    assert Config.load("paper", {"gate.trigger_rate": 0.2}).gate.error_coverage is None


@pytest.mark.parametrize(
    "encode", [str.encode, lambda text: codecs.BOM_UTF8 + text.encode(), lambda text: text.encode("utf-16")]
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_file_builds_on_a_preset_however_it_was_saved(tmp_path, encode, ending):
    (path := tmp_path / "mine.toml").write_bytes(
        encode(ending.join(['preset = "paper"', "[prompt]", 'task = "Trié"']))
    )
    assert Config.load(path) == Config.load("paper", {"prompt.task": "Trié"})


def test_a_missing_or_broken_file_is_named(tmp_path):
    with pytest.raises(ConfigError, match="Did you mean 'cpu-large'"):
        Config.load("cpu_large")
    (tmp_path / "mine.toml").write_text("seed = 1\n[model\n")
    with pytest.raises(ConfigError, match=r"mine\.toml is not valid TOML.*line 2"):
        Config.load(tmp_path / "mine.toml")


def test_the_manual_has_every_setting(pytestconfig):
    manual = "".join(
        page.read_text(encoding="utf-8") for page in (pytestconfig.rootpath / "docs").rglob("*.md")
    )
    assert [key for key in flatten(Config().model_dump()) if f"`{key}`" not in manual] == []


@pytest.mark.parametrize(
    ("overrides", "prefix"),
    [
        ({}, "query: "),
        ({"embedder.name": "intfloat/multilingual-e5-large"}, "query: "),
        ({"embedder.name": "/models/e5-base-v2/"}, "query: "),
        ({"embedder.name": "sentence-transformers/all-MiniLM-L6-v2"}, ""),
        ({"embedder.name": "intfloat/multilingual-e5-large-instruct"}, ""),
        ({"embedder.path": "/models/copy"}, "query: "),
        ({"embedder.name": "mine", "embedder.path": "/models/e5-base-v2"}, "query: "),
        ({"embedder.name": "nomic-ai/modernbert-embed-base"}, "classification: "),
    ],
)
def test_only_the_embedders_that_were_trained_with_a_prefix_get_it(overrides, prefix):
    embedder = Config.load("cpu", overrides).embedder
    assert own_prefix(UNDECLARED, [embedder.name, embedder.path or ""]) == prefix


@pytest.mark.parametrize(
    ("settings", "has_llm"),
    [({}, False), ({"seed": 3}, False), ({"model.name": "gpt2"}, True), ({"gate.trigger_rate": 0.2}, True)],
)
def test_a_cpu_gets_a_language_model_only_where_the_settings_are_about_one(settings, has_llm):
    assert Config.load(None, {"model.device": "cpu"} | settings).fast_lane.needs_llm is has_llm
