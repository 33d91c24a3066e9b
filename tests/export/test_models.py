"""The exported graph gives what torch and the prior give."""

import asyncio
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from onnx.external_data_helper import ExternalDataInfo
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Pooling, StaticEmbedding, Transformer
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoModel

from retrieval import Embedder
from tests.sample_data import NEW_TEXTS, TEXTS
from tests.tiny_models import build_tokenizer
from ucpof import Classifier
from ucpof.data.measurements import Trace
from ucpof.data.texts import normalize
from ucpof.export.body import trace_body
from ucpof.export.graph import Graph, pack
from ucpof.export.int8 import quantize
from ucpof.export.tokenizer import export_tokenizer
from ucpof.model.onnx_encoder import OnnxEncoder, import_runtime
from ucpof.model.torch_encoder import TorchEncoder
from ucpof.training.data import OtherTexts, Sampled
from ucpof.training.saving import read_folder, write_folder

RELEASED = Path(__file__).parents[1] / "fixtures"
ODD = ["a", "my </s> parcel", "包裹在哪里 🙂", "late " * 200, "x" + " " * 3000 + "y"]


def save(folder, kind, pooling="mean", **options):
    tokenizer = build_tokenizer(chat_template=None)
    tokenizer.model_max_length = 48
    torch.manual_seed(0)
    if kind == "static":
        modules = [StaticEmbedding(tokenizer, embedding_dim=32)]
    else:
        sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 48}
        config = AutoConfig.for_model(kind, vocab_size=len(tokenizer), pad_token_id=1, **sizes)
        for part in AutoModel.from_config(config), tokenizer:
            part.save_pretrained(folder / "body")
        pooled = Pooling(32, pooling, include_prompt=False)
        modules = [Transformer(str(folder / "body")), pooled, Dense(32, 24)]
    SentenceTransformer(modules=modules, **options).save(str(folder), create_model_card=False)
    return TorchEncoder(Embedder(str(folder), device="cpu", prefix="query: "))


def convert(encoder, *, leading=True, int8=False):
    model = trace_body(encoder, leading=leading)
    if int8:
        quantize(model)
    return pack(model, export_tokenizer(encoder.loaded).to_str().encode())


def alone(folder, texts):
    batch = Tokenizer.from_file(f"{folder}/tokenizer.json").encode_batch(texts)
    inputs = {"input_ids": [e.ids for e in batch], "attention_mask": [e.attention_mask for e in batch]}
    return import_runtime().InferenceSession(f"{folder}/model.onnx").run(["probabilities"], inputs)[0]


def probabilities(classifier, texts):
    return np.array(
        [list(each.probabilities.values()) for each in asyncio.run(classifier.classify_many(texts))]
    )


@pytest.mark.parametrize(
    ("kind", "pooling", "options"),
    [
        ("bert", "cls", {"truncate_dim": 16}),
        ("mpnet", "mean", {"prompts": {"own": "Classify: "}, "default_prompt_name": "own"}),
        ("xlm-roberta", "max", {}),
        ("llama", "lasttoken", {}),
        ("static", None, {}),
    ],
)
def test_each_kind_of_embedder_gives_its_vectors_features_and_truncation(tmp_path, kind, pooling, options):
    encoder, texts = save(tmp_path, kind, pooling, **options), [*TEXTS[:5], *ODD]
    expected = encoder.read(texts)
    vectors, leading, truncated = OnnxEncoder(convert(encoder, leading=kind != "static")).read(texts)
    np.testing.assert_allclose(vectors, expected[0], atol=1e-5)
    np.testing.assert_allclose(leading, expected[1], atol=1e-5)
    assert truncated == expected[2]


@pytest.fixture(scope="module")
def quantized(tmp_path_factory):
    encoder = save(tmp_path_factory.mktemp("bert"), "bert")
    export = convert(encoder, int8=True)
    return encoder, export, OnnxEncoder(export)


def test_int8_is_near_float32_and_no_product_can_saturate(quantized):
    encoder, export, opened = quantized
    assert (opened.read(TEXTS)[0] * encoder.encode(TEXTS)[0]).sum(axis=1).min() > 0.999
    graph = onnx.load_from_string(export.model).graph
    tensors = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    weights = [tensors[node.input[1]] for node in graph.node if node.op_type == "MatMulInteger"]
    assert len(weights) == 2 * 6
    assert b"modeling_bert.py" not in export.model
    assert 2 * 255 * max(int(np.abs(each).max()) for each in weights) < 2**15


@given(st.lists(st.sampled_from([*TEXTS, *NEW_TEXTS, *ODD]), min_size=2, max_size=40))
def test_under_int8_a_texts_vector_does_not_depend_on_its_batch(quantized, texts):
    opened = quantized[2]
    np.testing.assert_allclose(opened.read(texts)[0][0], opened.read(texts[:1])[0][0], atol=1e-6)


@pytest.fixture(scope="module")
def tokenizers_pair(quantized):
    return quantized[0].loaded.model.tokenizer, Tokenizer.from_buffer(quantized[1].tokenizer)


@given(st.text("ab, \t\r\n\u200b\x00\xa0\u0301é包", max_size=12))
def test_the_tokenizer_alone_normalizes_and_adds_the_prefix_as_ucpof_does(tokenizers_pair, text):
    source, exported = tokenizers_pair
    assert exported.encode(f"{text}a{text}").ids == source("query: " + normalize(f"{text}a{text}")).input_ids


@pytest.mark.parametrize("version", [1, 3])
def test_a_released_folder_exports_with_its_priors_answers(ucpof, version):
    source, embedder = RELEASED / f"classifier-{version}", RELEASED / "embedder"
    texts = json.loads((RELEASED / f"answers-{version}.json").read_bytes())["texts"]
    ucpof("export", source, "--out", "out", "--set", f"embedder.path={embedder}")
    fitted, export = read_folder(source).with_overrides({"embedder.path": embedder}), read_folder("out")

    expected = probabilities(Classifier(fitted.with_rules(export.rules)), texts)
    assert bool(export.model.head.leading_weights.size) == (version == 3)
    np.testing.assert_allclose(probabilities(Classifier(export), texts), expected, atol=1e-4)
    np.testing.assert_allclose(alone("out", texts), expected, atol=0.1)


@pytest.mark.parametrize("scope", [None, "answered", "spread"])
def test_the_model_alone_computes_the_whole_prior(ucpof, scope):
    """With terms, repeats, parts of words, texts unlike all examples, and a temperature."""
    fitted, generator = read_folder("tickets"), np.random.default_rng(0)
    prior = fitted.model.head
    if scope:
        prior = replace(
            prior,
            weights=np.vstack([prior.weights, generator.normal(size=prior.weights.shape[1])]),
            term_weights=np.column_stack([prior.term_weights, generator.normal(size=len(prior.terms))]),
            bias=np.append(prior.bias, 1.0),
            spreads_no_label=np.array(scope == "spread"),
        )
    traces = tuple(
        Trace(text, at // 8, fitted.trace_set.traces[0].first.alone(), None)
        for at, text in enumerate(NEW_TEXTS)
    )
    trace_set = replace(fitted.trace_set, source="validation", traces=traces)
    rows = tuple(Sampled(trace.text, fitted.labels[trace.label].label) for trace in traces)
    data = replace(fitted.data, other_texts=OtherTexts(sampled=rows))
    write_folder(replace(fitted.with_model(head=prior), trace_set=trace_set, data=data), "tickets")
    ucpof("export", "tickets", "--out", "out")
    texts = [*TEXTS, "my parcel my parcel my parcel", "my parcels", "the invoices", "zzz qqq"]
    expected = probabilities(Classifier.load("out"), texts)
    assert prior.terms.size > 20
    assert read_folder("out").model.calibration.temperature != 1
    np.testing.assert_allclose(alone("out", texts), expected, atol=1e-4)


def test_large_tensors_lie_where_the_runtime_can_use_them_without_a_copy():
    model = onnx.helper.make_model(onnx.helper.make_graph([], "graph", [], []))
    arrays = [np.random.default_rng(size).random(2000 + size, np.float32) for size in range(8)]
    for size, array in enumerate(arrays):
        Graph(model, "a" * size)("Add", array, 1.0)
        packed = pack(model, b"")
    tensors = [each for each in onnx.load_from_string(packed.outline).graph.initializer if each.external_data]
    for tensor, array in zip(tensors, arrays, strict=True):
        offset = ExternalDataInfo(tensor).offset
        assert offset % 4 == 0
        assert np.array_equal(np.frombuffer(packed.model, np.float32, len(array), offset), array)
