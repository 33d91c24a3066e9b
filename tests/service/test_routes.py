"""What each route answers, to good requests and to bad ones."""

import asyncio
import json
import logging
import math
from collections import Counter
from dataclasses import replace

import pytest
import schemathesis
from huggingface_hub import InferenceClient
from hypothesis import given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.sample_data import NEW_TEXTS, TEXTS
from tests.scripted_model import ScriptedModel, asked
from tests.service.running import total
from ucpof import Classifier, Config, ConfigError, create_app
from ucpof.service.body import TextCounter
from ucpof.training.saving import read_folder, write_folder
from ucpof.training.tuning import tuned

SECRET = "my secret diagnosis"


def rounded(value):
    """Batches of other sizes give slightly other numbers."""
    return json.loads(json.dumps(value), parse_float=lambda text: pytest.approx(float(text), abs=1e-3))


async def test_it_answers_as_the_python_api_does_and_names_the_version(serve, classifier, tiny_folder):
    running, version = await serve(access={"show_examples": True}), read_folder(tiny_folder).fingerprint
    texts = [*NEW_TEXTS[:6], "half an emoji \ud83d"]
    expected = [prediction.to_dict() for prediction in await classifier.classify_many(texts)]
    # As `curl -d` sends it from a file that Notepad saved: with a byte order mark, and not declared as JSON.
    reply = await running.client.post(
        "/v1/classify", content=json.dumps({"texts": texts}).encode("utf-8-sig")
    )
    assert reply.json() == {"predictions": rounded(expected), "version": version}
    assert (await running.classify()).json()["predictions"] == []

    explained = await running.client.post("/v1/explain", json={"texts": texts[:1]})
    assert explained.json()["explanations"] == rounded([(await classifier.explain(texts[0])).to_dict()])
    info = await running.client.get("/v1/info")
    assert (info.json()["examples"], info.json()["limits"]["max_texts"]) == (30, 256)
    missing = await running.client.get("/nowhere")
    assert (missing.status_code, missing.json()["error_type"]) == (404, "Validation")
    assert {each.headers["x-classifier-version"] for each in (reply, explained, info, missing)} == {version}


async def test_predict_has_the_shapes_of_text_embeddings_inference(serve, classifier):
    client = (await serve()).client

    async def predict(inputs, **fields):
        return (await client.post("/predict", json={"inputs": inputs} | fields)).json()

    async def scores(text, scale=float):
        found = Counter((await classifier.classify(text)).probabilities).most_common()
        return rounded([{"score": scale(p), "label": label} for label, p in found])

    one, pair = await scores("my parcel"), await scores("my parcel is late")
    assert await predict("my parcel") == await predict(["my parcel"], parameters={}) == one
    assert await predict(["my parcel", "is late"], truncation_direction="Right") == pair
    assert await predict([["my parcel"], ["my parcel", "is late"]]) == [one, pair]
    assert await predict([["my parcel"]], truncate=False) == [one]
    assert await predict("my parcel", raw_scores=True) == await scores("my parcel", math.log)

    assert len(await predict("parcel " * 15_000)) == 3
    for inputs, fields, start in [
        (["a", "b", "c"], {}, "inputs: it must be one string or a pair"),
        ([], {}, "inputs: it must be"),
        ([["a"], "b"], {}, "inputs[1]: it must be"),
        ([["a"], [" "]], {}, "inputs[1]: the text is empty"),
        ([["a"], ["parcel " * 15_000]], {"truncate": False}, "inputs[1]: the text is too long"),
        ("a", {"parameters": {"top_k": 0}}, "parameters: top_k must be"),
        ("a", {"truncation_direction": "Left"}, "truncation_direction: "),
    ]:
        error = await predict(inputs, **fields)
        assert (error["error"][: len(start)], error["error_type"]) == (start, "Validation")


async def test_the_hubs_client_gets_every_label_at_the_root_and_at_predict(serve, classifier, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("UCPOF_SERVE_KEY", "sesame-1234")
    root = str((await serve()).client.base_url).rstrip("/")
    expected = rounded(Counter((await classifier.classify("my parcel")).probabilities).most_common())

    def ask(url, **options):
        with InferenceClient(url, api_key="sesame-1234") as client:
            return [[each.label, each.score] for each in client.text_classification("my parcel", **options)]

    for url in (root, f"{root}/predict"):
        assert await asyncio.to_thread(ask, url) == expected
    assert await asyncio.to_thread(ask, root, top_k=2) == expected[:2]


async def test_predict_gives_no_label_a_score_where_the_classifier_abstains(serve, own_folder):
    write_folder(tuned(read_folder(own_folder), {"abstention": {"review_rate": 0.5}}, None), own_folder)
    running = await serve(own_folder)
    predictions = (await running.classify(*NEW_TEXTS)).json()["predictions"]
    replies = (await running.client.post("/predict", json={"inputs": [[text] for text in NEW_TEXTS]})).json()
    assert {each["abstained"] for each in predictions} == {True, False}
    for prediction, (best, *others) in zip(predictions, replies, strict=True):
        if prediction["abstained"]:
            assert best == {"score": 1, "label": "(abstained)"}
            assert [each["score"] for each in others] == [0, 0, 0]
        else:
            assert (best["label"], len(others)) == (prediction["label"], 2)


@pytest.mark.parametrize("asked_to", [False, True])
async def test_no_route_shows_an_example_unless_asked_to(serve, own_folder, asked_to):
    fitted = tuned(read_folder(own_folder), {"gate": {"trigger_rate": 1}}, None)
    write_folder(replace(fitted, summary=f"{TEXTS[0]!r} has two labels."), own_folder)
    client = (await serve(own_folder, access={"show_examples": asked_to})).client
    replies = [await client.post(path, json={"texts": TEXTS[:3]}) for path in ("/v1/classify", "/v1/explain")]
    for reply in (*replies, await client.get("/v1/info")):
        assert (reply.status_code, any(text in reply.text for text in TEXTS)) == (200, asked_to)


async def test_without_a_key_a_foreign_host_or_origin_is_refused_unless_it_is_public(serve, monkeypatch):
    """Only the headers name other hosts."""
    foreign = [{"Host": name} for name in ("site.example:8000", "localhost.example", "127.0.0.1.example")]
    foreign += [
        {"Origin": name} for name in ("https://site.example", "null", "http://localhost@site.example")
    ]
    local = [{"Host": "LocalHost:1"}, {"Host": "[::1]:8000"}, {"Origin": "http://127.0.0.1:3000"}]

    async def statuses(running, headers, path="/v1/info"):
        return {(await running.client.get(path, headers=each)).status_code for each in headers}

    running = await serve()
    assert [await statuses(running, foreign), await statuses(running, local)] == [{403}, {200}]
    assert await statuses(running, foreign, "/ready") == {200}
    assert await statuses(await serve(access={"public": True}), foreign) == {200}
    monkeypatch.setenv("UCPOF_SERVE_KEY", "sesame")
    assert await statuses(await serve(), [each | {"Authorization": "Bearer sesame"} for each in foreign]) == {
        200
    }


async def test_a_labels_control_characters_are_spelt_out_in_the_metrics(serve, tiny_config, tmp_path):
    config, labels = tiny_config.updated({"fast_lane.max_loss": "all"}), ["a\x1b[2J", "b\u202e"]
    async with await Classifier.fit(TEXTS, labels * 15, config=config) as classifier:
        classifier.save(tmp_path)
    running = await serve(tmp_path)
    assert {each["label"] for each in (await running.classify(*TEXTS)).json()["predictions"]} == set(labels)
    assert not {"\x1b", "\u202e"} & set((await running.client.get("/metrics")).text)
    assert await running.metric("ucpof_predictions_total", label="b\\u202e") > 0


async def test_a_bad_request_is_named_by_its_position_and_never_quoted(serve, caplog):
    caplog.set_level(logging.DEBUG)
    running = await serve()
    running.models.texts.clear()
    for body, status, message in [
        ({"texts": [SECRET, " \u200b"]}, 422, "texts[1]: the text is empty."),
        ({"texts": [SECRET, "a", None]}, 422, "texts[2]: the text is missing"),
        ({"texts": [[SECRET]]}, 422, "texts[0]: the text must be a string, not list."),
        ({"texts": SECRET}, 422, "texts: Input should be a valid list."),
        ({"text": SECRET}, 422, "texts: Field required."),
        ({"texts": ["a"], SECRET: 1}, 422, "no other fields than texts, choices"),
        ([SECRET], 422, "must be a JSON object"),
        ({"texts": ["a"], "choices": [[SECRET, "b"]]}, 422, "has its own labels"),
        ({"texts": ["a"], "choices": [["b", SECRET + "\ud83d"]]}, 422, "choices[0][1]: "),
        ({"texts": ["a"], "choices": []}, 422, "1 texts and 0 lists"),
        (SECRET.encode(), 400, "not JSON, at character 0"),
        (b"", 400, "not JSON"),
        ('{"texts": ["café"]}'.encode("cp1252"), 400, "not UTF-8, at byte 15"),
        (b'{"texts": [' + b"1" * 5000 + b"]}", 400, "too long a number"),
        (b"[" * 100_000, 413, "limit of 256 texts"),
    ]:
        content = body if isinstance(body, bytes) else json.dumps(body)
        reply = await running.client.post("/v1/classify", content=content)
        assert (reply.status_code, message in reply.json()["error"]) == (status, True), reply.text
        assert "secret" not in reply.text
    assert not running.models.texts
    assert (await running.classify(SECRET)).status_code == 200
    assert "secret" not in caplog.text + (await running.client.get("/metrics")).text


@pytest.mark.parametrize(
    "start",
    [
        b"Content-Length: 1001\r\n\r\n",
        b'Transfer-Encoding: chunked\r\n\r\nffff\r\n{"texts": ["' + b"a" * 1000,
        b'Content-Length: 900\r\n\r\n{"texts": ["a", "b", "c", ',
    ],
    ids=["declared size", "size so far", "texts so far"],
)
async def test_a_limit_is_enforced_before_the_body_has_arrived(serve, start):
    running = await serve(max_texts=3, max_body_bytes=1000)
    reader, writer = await running.send(b"POST /v1/classify HTTP/1.1\r\nHost: localhost\r\n" + start)
    assert (await reader.readline()).startswith(b"HTTP/1.1 413")
    writer.close()
    assert (await running.classify("a, b", '"c", [d]', "e\\")).status_code == 200


_TEXT = st.text('a,"\\[]{}é', max_size=5)


@settings(max_examples=200)
@given(st.lists(_TEXT, max_size=6), st.lists(st.lists(_TEXT), max_size=6), st.integers(1, 9))
def test_texts_are_counted_as_a_json_parser_would_wherever_the_chunks_end(texts, choices, size):
    content, counter = json.dumps({"texts": texts, "choices": choices}).encode(), TextCounter(4)
    fits = all(counter.fits(content[at : at + size]) for at in range(0, len(content), size))
    assert fits == (max(len(texts), len(choices)) <= 4)


async def test_metrics_count_each_text_by_its_label_and_route(serve, own_folder):
    changes = {"fast_lane": {"max_loss": 0.02}, "abstention": {"review_rate": 0.2}}
    write_folder(tuned(read_folder(own_folder), changes, None), own_folder)
    running = await serve(own_folder)
    predictions = (await running.classify(*NEW_TEXTS)).json()["predictions"]
    await running.classify("")
    metrics = (await running.client.get("/metrics")).text
    accepted = [each for each in predictions if not each["abstained"]]
    fast = sum(each["uncertainty"] is None for each in accepted)
    reflected = sum(each["reflected"] for each in accepted)
    routes = {
        "abstention": len(predictions) - len(accepted),
        "fast_lane": fast,
        "reflection": reflected,
        "first_pass": len(accepted) - fast - reflected,
    }
    assert sum(map(bool, routes.values())) > 1
    assert {route: total(metrics, "ucpof_predictions_total", route=route) for route in routes} == routes
    for label, count in Counter(each["label"] for each in predictions).items():
        assert total(metrics, "ucpof_predictions_total", label=label) == count
    assert total(metrics, "ucpof_request_duration_seconds_count", path="/v1/classify") == 1
    assert total(metrics, "ucpof_errors_total", path="/v1/classify", status="422") == 1


async def test_multiple_choice_is_served_and_its_choices_stay_out_of_the_metrics(serve, tmp_path):
    model = ScriptedModel(lambda prompt, name: [0.5 if asked(prompt).endswith(name) else 0.01])
    (await model.fit(choices=[], config=Config.load("ncc-paper"))).save(tmp_path)
    running = await serve(tmp_path, models=model)
    body = {"texts": ["say secret", "say 7"], "choices": [["no", "secret"], [7, 8.5, True]]}
    predictions = (await running.client.post("/v1/classify", json=body)).json()["predictions"]
    assert [repr(each["label"]) for each in predictions] == ["'secret'", "7"]
    assert (await running.client.post("/v1/explain", json=body)).status_code == 200
    assert "choices[0] is missing" in (await running.classify("a")).json()["error"]
    assert "/v1/classify" in (await running.client.post("/predict", json={"inputs": "a"})).json()["error"]
    assert await running.metric("ucpof_predictions_total", label="") == 4
    assert "secret" not in (await running.client.get("/metrics")).text


async def test_with_a_key_only_the_probes_and_the_description_are_open(serve, monkeypatch, tiny_folder):
    monkeypatch.setenv("UCPOF_SERVE_KEY", "sesame-1234\n")
    monkeypatch.setenv("UCPOF_API_KEY", "of-the-model")
    client = (await serve()).client
    for path in ("/v1/classify", "/v1/explain", "/predict", "/v1/info", "/metrics"):
        method = "GET" if path in ("/v1/info", "/metrics") else "POST"
        for header in (
            b"",
            b"Bearer sesame-123",
            b"Bearer of-the-model",
            b"Basic sesame-1234",
            b"Bearer \xe9",
        ):
            reply = await client.request(method, path, headers={"Authorization": header})
            assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer")
        body, right = {"inputs" if path == "/predict" else "texts": ["a"]}, "bearer sesame-1234"
        reply = await client.request(method, path, json=body, headers={"Authorization": right})
        assert (reply.status_code, "sesame" in reply.text) == (200, False)
    assert [(await client.get(path)).status_code for path in ("/health", "/ready", "/docs")] == [200] * 3
    assert "key" in (await client.get("/openapi.json")).json()["components"]["securitySchemes"]

    monkeypatch.setenv("UCPOF_SERVE_KEY", "")
    with pytest.raises(ConfigError, match="UCPOF_SERVE_KEY is empty"):
        create_app(tiny_folder)


async def test_schemathesis_finds_no_server_error_and_no_reply_outside_the_schema(
    serve, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    running, statuses = await serve(), Counter()
    wanted = [
        not_a_server_error,
        checks.status_code_conformance,
        checks.content_type_conformance,
        checks.response_schema_conformance,
    ]

    def fuzz():
        schema = schemathesis.openapi.from_url(str(running.client.base_url.join("/openapi.json")))
        for operation in (each.ok() for each in schema.get_all_operations()):
            modes = schemathesis.GenerationMode if operation.body else [schemathesis.GenerationMode.POSITIVE]

            @settings(max_examples=20)
            @given(st.one_of([operation.as_strategy(generation_mode=mode) for mode in modes]))
            def call(case):
                statuses[case.path, case.call_and_validate(checks=wanted).status_code] += 1

            call()

    await asyncio.to_thread(fuzz)
    assert all(statuses[path, s] for path in ("/v1/classify", "/v1/explain", "/predict") for s in (200, 422))
    assert statuses["/v1/info", 200]
