"""What goes before a text, for embedders that were trained with a prompt."""

from pathlib import Path

import pytest
from sentence_transformers import SentenceTransformer

from tests.sample_data import LABELS, TEXTS
from ucpof import Classifier
from ucpof.training.saving import read_folder

QWEN = "Instruct: Given a web search query, retrieve relevant passages that answer the query\nQuery:"


@pytest.mark.parametrize(
    ("declared", "given", "expected"),
    [
        ({"prompts": {"query": "find: ", "Classification": "sort: "}}, "auto", "sort: "),
        ({"prompts": {"query": "find: "}}, "auto", "find: "),
        ({"prompts": {"query": "find: "}, "default_prompt_name": "query"}, "auto", "find: "),
        ({"prompts": {"query": "find: "}}, "", ""),
        ({"prompts": {"query": QWEN, "document": ""}}, "auto", "Instruct: Classify the given text\nQuery:"),
        ({"prompts": {"query": "Represent this sentence for searching relevant passages: "}}, "auto", ""),
    ],
)
async def test_a_declared_prompt_goes_before_each_text_once(tiny_config, tmp_path, declared, given, expected):
    SentenceTransformer(tiny_config.embedder.name, **declared).save(str(tmp_path))
    settings = {"embedder.name": tmp_path, "embedder.prefix": given, "fast_lane.max_loss": "all"}
    classifier = await Classifier.fit(TEXTS, LABELS, config=tiny_config.updated(settings))
    plain = SentenceTransformer(tiny_config.embedder.name).encode(
        expected + TEXTS[0], normalize_embeddings=True
    )
    assert classifier.fitted.data.vectors[0] == pytest.approx(plain, abs=1e-5)


def test_a_zero_shot_folder_saves_the_prefix_that_its_first_examples_were_embedded_with(ucpof, tiny_config):
    Path("labels.txt").write_text("shipping\nbilling\naccount_access\n")
    Path("e5-small-v2").symlink_to(tiny_config.embedder.name)
    ucpof(
        "fit",
        "--labels",
        "labels.txt",
        "--out",
        "zero",
        "--config",
        "tiny.toml",
        "--set",
        "prior.kind=frequency",
    )
    ucpof("add", "zero", "examples.csv", "--set", "embedder.path=e5-small-v2")
    assert read_folder("zero").config.embedder.prefix == "query: "
    found = ucpof("classify", "zero", "--text", TEXTS[0], "--json").json
    assert found["label"] in LABELS  # Opening has compared the first example's vector with the saved one.
