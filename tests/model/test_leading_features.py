"""Leading-token features, and the classifiers that read them."""

import json

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import StaticEmbedding
from transformers import AutoConfig, AutoModel, AutoTokenizer

from retrieval import Embedder
from tests.changes import with_encoder
from tests.sample_data import LABELS, NEW_TEXTS, TEXTS
from tests.tiny_models import build_tokenizer
from ucpof import BackendError, Classifier, InputError, Traces, tune
from ucpof.cli import main
from ucpof.model.torch_encoder import TorchEncoder
from ucpof.training.saving import read_folder

# The first word gives the label, and all the rest is about something else.
STARTS = {"my": "mine", "the": "theirs"}
ASKED = [f"{start} {text}" for text in TEXTS for start in STARTS]
KINDS = [STARTS[text.split()[0]] for text in ASKED]


def encode(folder, texts, prefix=""):
    return TorchEncoder(Embedder(str(folder), device="cpu", prefix=prefix)).encode(texts)


@pytest.mark.parametrize("prefix", ["", "query: "])
@pytest.mark.parametrize("side", ["right", "left"])
def test_leading_features_are_the_fading_sum_of_the_first_states_at_three_quarters_depth(
    tmp_path, prefix, side
):
    tokenizer = build_tokenizer(chat_template=None, adds_bos=True)
    tokenizer.model_max_length, tokenizer.padding_side = 64, side
    sizes = {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2, "intermediate_size": 16}
    model = AutoModel.from_config(AutoConfig.for_model("llama", vocab_size=len(tokenizer), **sizes)).eval()
    for part in model, tokenizer:
        part.save_pretrained(tmp_path)
    texts = ["where is my card", "a parcel", "why was I charged twice for one order"]
    vectors, leading_features = encode(tmp_path, texts, prefix)

    assert vectors == pytest.approx(Embedder(str(tmp_path), prefix=prefix).embed(texts), abs=1e-5)
    skipped = len(tokenizer(prefix.strip())["input_ids"])
    for text, opening in zip(texts, leading_features, strict=True):
        with torch.no_grad():
            ids = tokenizer(prefix + text, return_tensors="pt").input_ids
            states = model(ids, output_hidden_states=True).hidden_states[3][0, skipped:].numpy()
        expected = np.exp(-np.arange(len(states)) / 2) @ states
        assert opening == pytest.approx(expected / np.linalg.norm(expected), abs=1e-4)


def test_a_model_that_cuts_its_vectors_short_keeps_them_apart_from_its_leading_features(
    tiny_config, tmp_path
):
    SentenceTransformer(tiny_config.embedder.name).save(str(tmp_path))
    file = tmp_path / "config_sentence_transformers.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"truncate_dim": 16}))
    vectors, leading_features = encode(tmp_path, TEXTS[:2])
    assert (vectors.shape, leading_features.shape) == ((2, 16), (2, 64))
    assert vectors == pytest.approx(Embedder(str(tmp_path)).embed(TEXTS[:2]), abs=1e-5)


async def test_a_static_embedder_has_no_leading_features_and_fits_without(tiny_config, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(tiny_config.embedder.name)
    SentenceTransformer(modules=[StaticEmbedding(tokenizer, embedding_dim=32)]).save(str(tmp_path))
    classifier = await Classifier.fit(
        TEXTS, LABELS, config=tiny_config.updated({"embedder.name": str(tmp_path)})
    )
    assert classifier.fitted.data.leading_features.shape == (len(TEXTS), 0)
    assert (await classifier.classify(TEXTS[0])).label == LABELS[0]


@pytest.fixture
async def opened(tiny_config, tmp_path):
    classifier = await Classifier.fit(
        ASKED, KINDS, config=tiny_config.updated({"prior.words": False, "fitting.traces": 20})
    )
    classifier.save(tmp_path / "kinds")
    return classifier


async def test_labels_that_follow_the_first_word_are_learnt_from_it_and_saved(opened, tmp_path):
    assert "reads leading-token features" in opened.summary
    texts = [f"{start} {text}" for text in NEW_TEXTS[:5] for start in STARTS]
    async with Classifier.load(tmp_path / "kinds") as loaded:
        for text in texts:
            assert (prediction := await loaded.classify(text)) == await opened.classify(text)
            assert prediction.label == STARTS[text.split()[0]]


def test_labels_that_follow_the_topic_store_no_leading_features(tiny_folder):
    assert read_folder(tiny_folder).data.leading_features.shape == (len(TEXTS), 0)


def test_added_examples_bring_their_leading_features(opened, tmp_path):
    (tmp_path / "more.csv").write_text("text,label\nmy own words,mine\n")
    assert main(["add", str(tmp_path / "kinds"), str(tmp_path / "more.csv")]) == 0
    after = read_folder(tmp_path / "kinds")
    [expected] = encode(after.config.embedder.name, ["my own words"])[1]
    assert after.data.leading_features == pytest.approx(
        np.vstack([opened.fitted.data.leading_features, expected]), abs=1e-5
    )
    assert after.model.head.leading_weights.shape == (2, 64)


async def test_an_embedder_that_gives_other_leading_features_is_refused(opened, tmp_path, monkeypatch):
    monkeypatch.setattr("ucpof.model.torch_encoder._REACH", 100)
    with pytest.raises(BackendError, match="The embedder gives other vectors"):
        await Classifier.load(tmp_path / "kinds").classify("my card")


async def test_traces_from_a_prior_without_leading_features_prove_nothing_for_one_with(
    opened, tmp_path, monkeypatch
):
    monkeypatch.setattr("ucpof.training.draft.MAX_FOR_LEADING_FEATURES", 0)
    same_shots = opened.config.updated({"shots.texts": [shot.text for shot in opened.fitted.data.shots]})
    (await Classifier.fit(ASKED, KINDS, config=same_shots)).save(tmp_path / "plain")
    assert read_folder(tmp_path / "plain").prompts_fingerprint == opened.fitted.prompts_fingerprint
    with pytest.raises(InputError, match="examples"):
        tune(tmp_path / "kinds", max_error=0.2, traces=Traces.load(tmp_path / "plain"))


async def test_a_probe_that_embeds_to_zeros_does_not_excuse_another_embedder(tiny_folder):
    fitted = read_folder(tiny_folder)
    with pytest.raises(BackendError, match="The embedder gives other vectors"):
        await Classifier(with_encoder(fitted, probe_vectors=0 * fitted.model.encoder.probe_vectors)).classify(
            "my card"
        )
