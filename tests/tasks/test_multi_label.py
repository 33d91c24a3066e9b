"""A multi-label classifier through every front end, with tiny models."""

import asyncio
import json
import re
import shutil
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import accuracy_score, f1_score
from sklearn.model_selection import cross_val_score

from tests.sample_data import LABELS, MULTI_LABELS, MULTI_TEXTS, NEW_MULTI_LABELS, NEW_MULTI_TEXTS, TEXTS
from tests.scripted_model import ScriptedModel
from ucpof import (
    NO_LABEL,
    Classifier,
    InputError,
    LabelSpec,
    Traces,
    UcpofClassifier,
    create_app,
    ray_classifier,
    tune,
)
from ucpof.model.onnx_encoder import import_runtime
from ucpof.training.saving import read_folder

NAMES = ["shipping", "billing", "account_access"]
NEW = NEW_MULTI_TEXTS, NEW_MULTI_LABELS


def matrix(sets, names=NAMES):
    return np.array([[int(name in own) for name in names] for own in sets])


@pytest.fixture(scope="module")
def fast(tiny_config):
    return tiny_config.updated({"fast_lane.max_loss": "all", "gate": {}})


@pytest.fixture(scope="module")
def folder(tiny_config, tmp_path_factory):
    config = tiny_config.updated({"fitting.layout_texts": 16, "fitting.shot_candidates": 6})
    work = Classifier.fit(MULTI_TEXTS, MULTI_LABELS, config=config, multi_label=True, validation=NEW)
    asyncio.run(work).save(path := tmp_path_factory.mktemp("multi") / "multi")
    return path


@pytest.fixture
def shell(ucpof, folder):
    shutil.copytree(folder, "multi")
    ucpof.write("multi.csv", zip(MULTI_TEXTS, map(";".join, MULTI_LABELS), strict=True))
    ucpof.write("new.csv", zip(NEW_MULTI_TEXTS, map(";".join, NEW_MULTI_LABELS), strict=True))
    return ucpof


async def test_labels_are_those_over_the_threshold_and_replay_gives_what_serving_does(folder):
    async with Classifier.load(folder) as classifier:
        served = await classifier.classify_many(NEW_MULTI_TEXTS)
    threshold, traces = read_folder(folder).model.calibration.cutoff.threshold, Traces.load(folder)
    replayed = dict(zip(traces.texts, traces.replay(), strict=True))
    for text, each in zip(NEW_MULTI_TEXTS, served, strict=True):
        ranked = sorted(each.probabilities, key=lambda label: -each.probabilities[label])
        assert each.label == (ranked[0] if each.labels else NO_LABEL)
        assert (
            list(each.labels)
            == each.to_dict()["labels"]
            == [x for x in ranked if each.probabilities[x] >= threshold]
        )
        assert each.confidence == pytest.approx(
            np.prod([p if x in each.labels else 1 - p for x, p in each.probabilities.items()])
        )
        assert (each.labels, each.reflected) == (replayed[text].labels, replayed[text].reflected)
        assert each.probabilities == pytest.approx(replayed[text].probabilities, abs=1e-3)
    assert {each.reflected for each in served} == {True, False}
    assert {len(each.labels) for each in served} >= {1, 2}
    assert dict(zip(traces.texts, map(set, traces.labels), strict=True)) == dict(
        zip(NEW[0], map(set, NEW[1]), strict=True)
    )
    for neighbor in next(each for each in served if each.reflected).neighbors:
        assert set(neighbor.labels) == set(MULTI_LABELS[MULTI_TEXTS.index(neighbor.text)])


def question(prompt):
    found = re.search(r"Text: (.*)\nYes or no: Is it about (.*)\?\nAnswer:$", prompt.question)
    return (found[1], found[2].replace(" ", "_")) if found else ("", "")


async def scripted(config, knows):
    """Its model leans toward yes whatever the text, and on top of that knows the truth or guesses."""
    truth = dict(zip([*MULTI_TEXTS, *NEW_MULTI_TEXTS], [*MULTI_LABELS, *NEW_MULTI_LABELS], strict=True))

    def habit(prompt, answer):
        text, label = question(prompt)
        applies = label in truth.get(text, ()) if knows else (len(text) + len(label)) % 2
        yes = 0.8 if text not in truth else 0.995 if applies else 0.1
        return [yes if answer == "yes" else 1 - yes]

    model = ScriptedModel(habit)
    return model, await model.fit(
        MULTI_TEXTS, MULTI_LABELS, config=config.updated({"gate": {}, "shots.count": 0}), multi_label=True
    )


async def test_a_model_that_knows_improves_on_the_prior_and_is_asked_only_about_doubtful_labels(tiny_config):
    model, classifier = await scripted(tiny_config, knows=True)
    model.prompts.clear()
    metrics = await classifier.evaluate(*NEW)
    assert metrics.micro_f1 > metrics.prior_alone.micro_f1 + 0.05
    asked, pipeline = set(map(question, model.prompts)), await classifier._pipeline.get()
    for text in NEW_MULTI_TEXTS:
        prior = (await pipeline.query(pipeline.model.task.check_item(text, None))).prior
        doubtful = {label for label, p in zip(classifier.labels, prior, strict=True) if 0.1 <= p <= 0.9}
        assert {label for own, label in asked if own == text} == doubtful
    assert 0 < len(asked) < 3 * len(NEW_MULTI_TEXTS)


async def test_a_model_that_guesses_changes_no_answer(tiny_config, fast):
    _, classifier = await scripted(tiny_config, knows=False)
    alone = await Classifier.fit(MULTI_TEXTS, MULTI_LABELS, config=fast, multi_label=True)
    with_model, without = [
        [p.labels for p in await each.classify_many(NEW_MULTI_TEXTS)] for each in (classifier, alone)
    ]
    assert with_model == without


async def test_with_no_label_in_doubt_the_model_is_not_asked(tiny_config, monkeypatch):
    monkeypatch.setattr("ucpof.model.head.MIN_DOUBT", 0.6)
    model, classifier = await scripted(tiny_config.updated({"fitting.layout_texts": 16}), knows=True)
    model.prompts.clear()
    explanation = await classifier.explain(MULTI_TEXTS[30])
    assert (explanation.prediction.tokens, model.prompts) == (0, [])
    assert set(explanation.prediction.labels) == set(MULTI_LABELS[30])
    assert "No label was in doubt." in explanation.reasons


async def test_the_prompts_ask_yes_or_no_and_show_the_neighbors_labels(tiny_config):
    labels = [LabelSpec(name, description=f"does it concern {name}?") for name in NAMES]
    config = tiny_config.updated({"fitting.traces": 0, "shots.selection": "random"})
    classifier = await Classifier.fit(
        MULTI_TEXTS, MULTI_LABELS, config=config, multi_label=True, label_set=labels
    )
    prompt = await classifier.prompt(MULTI_TEXTS[30], reflection=True)
    shots = re.findall(r"Text: (.*)\nYes or no: does it concern (\w+)\?\nAnswer: (yes|no)", prompt)
    assert {answer for *_, answer in shots} == {"yes", "no"}
    for text, label, answer in shots:
        assert (label in MULTI_LABELS[MULTI_TEXTS.index(text)]) == (answer == "yes")
    assert f"Text: {MULTI_TEXTS[30]}\nWhat is it about?\nAnswer: shipping, billing\n" in prompt


async def test_add_keeps_the_calibration_of_a_fine_tuned_embedder(fast, tmp_path, monkeypatch):
    monkeypatch.setattr("ucpof.training.head.CrossFit.is_no_worse", lambda *_: True)
    config = fast.updated({"embedder.finetune": True})
    classifier = await Classifier.fit(MULTI_TEXTS, MULTI_LABELS, config=config, multi_label=True)
    assert re.search(r"was fine-tuned. On \d+ held-out examples, micro-F1", classifier.summary)
    before = await classifier.classify_many(NEW_MULTI_TEXTS)
    classifier.save(tmp_path / "tuned")
    loaded = Classifier.load(tmp_path / "tuned")
    await loaded.add(["my parcel has not arrived yet"], [["shipping"]])
    after = await loaded.classify_many(NEW_MULTI_TEXTS)
    moved = [
        abs(one.probabilities[x] - other.probabilities[x])
        for one, other in zip(before, after, strict=True)
        for x in NAMES
    ]
    assert 0 < np.mean(moved) < 0.02


@pytest.mark.parametrize("changes", [{}, {"fast_lane.max_loss": "all"}, {"prior.kind": "frequency"}])
async def test_the_names_alone_make_a_classifier(tiny_config, changes):
    names = ["my parcel", "the invoice", "my password"]
    classifier = await Classifier.fit(label_set=names, config=tiny_config.updated(changes), multi_label=True)
    prediction = await classifier.classify("the invoice")
    assert set(prediction.labels) <= set(names)
    assert "prior.kind" in changes or prediction.labels == ("the invoice",)


async def test_two_requests_get_both_labels_although_no_example_has_two(fast):
    classifier = await Classifier.fit(TEXTS, [[label] for label in LABELS], config=fast, multi_label=True)
    pairs = [(at, (at + 10) % 30) for at in range(30)]
    texts = [f"{TEXTS[one]}\n\n{TEXTS[other]}" for one, other in pairs]
    expected = [{LABELS[one], LABELS[other]} for one, other in pairs]
    assert [set(each.labels) for each in await classifier.classify_many(texts)] == expected
    assert all(set(each.labels) == expected[each.index] for each in await classifier.suggest(texts))


async def test_more_labels_than_a_machine_word_has_bits(fast, tmp_path):
    texts = [f"{MULTI_TEXTS[at % 30]} {at * 7919:x} {copy}" for at in range(70) for copy in "ab"]
    labels = [[at, 69 - at] for at in range(70) for _ in "ab"]
    (await Classifier.fit(texts, labels, config=fast, multi_label=True)).save(tmp_path / "many")
    traces = Traces.load(tmp_path / "many")
    assert [set(own) for own in traces.labels] == [set(labels[texts.index(text)]) for text in traces.texts]
    assert tune(tmp_path / "many", review_rate=0.5).abstention_rate == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"multi_label": False}, r"labels\[0\]: .* multi_label=True"),
        ({"unlabelled": ["a text"]}, "cannot learn from unlabelled texts"),
        ({"choices": [["a", "b"]]}, "cannot be multi-label"),
        ({"labels": [["a"], [None]]}, r"labels\[1\]: the label is missing"),
        ({"labels": ["a", "a;b"]}, r"labels\[1\]: is 'a;b' one label or several"),
        ({"labels": [["a"], ["b"]]}, "49 texts and 2 lists"),
        ({"labels": pd.DataFrame({"a": [0.3], "b": [1]})}, "only 0 and 1"),
        ({"validation": (["a text"], [["bills"]])}, "Did you mean 'billing'"),
    ],
)
async def test_bad_input_is_refused_with_its_place(fast, arguments, message):
    with pytest.raises(InputError, match=message):
        await Classifier.fit(
            MULTI_TEXTS, **{"labels": MULTI_LABELS, "multi_label": True, "config": fast} | arguments
        )


def test_the_estimator_takes_and_gives_an_indicator_matrix(fast, tmp_path):
    y, estimator = matrix(MULTI_LABELS), UcpofClassifier(fast, label_set=NAMES)
    predicted = estimator.fit(MULTI_TEXTS, y).predict(NEW_MULTI_TEXTS)
    assert estimator.classes_.tolist() == NAMES
    assert (predicted == matrix(each.labels for each in estimator.classify(NEW_MULTI_TEXTS))).all()
    assert estimator.predict_proba(NEW_MULTI_TEXTS).shape == predicted.shape
    assert estimator.score(MULTI_TEXTS, y) == estimator.evaluate(MULTI_TEXTS, y).exact_match > 0.8
    assert cross_val_score(estimator, MULTI_TEXTS, y, cv=2, scoring="f1_micro", error_score="raise").min() > 0
    estimator.save(tmp_path / "saved")
    others = [
        UcpofClassifier.load(tmp_path / "saved"),
        UcpofClassifier(fast).fit(MULTI_TEXTS, pd.DataFrame(y, columns=NAMES)),
    ]
    others += [
        UcpofClassifier(fast, label_set=NAMES).fit(MULTI_TEXTS, each) for each in (csr_array(y), MULTI_LABELS)
    ]
    assert all((other.predict(NEW_MULTI_TEXTS) == predicted).all() for other in others)
    assert UcpofClassifier(fast).fit(MULTI_TEXTS, y).classes_.tolist() == [0, 1, 2]
    assert estimator.set_params(answer_blank=True).predict([""]).tolist() == [[0, 0, 0]]
    assert estimator.add(["the app crashes"], [["app"]]).classes_.tolist() == [*NAMES, "app"]


def test_evaluate_agrees_with_scikit_learn_on_the_answers_of_a_job(shell):
    summary = shell("classify", "multi", "new.csv", "--out", "answers.csv").out
    rows = shell.read("answers.csv")
    truth, chosen = matrix(NEW_MULTI_LABELS), matrix(json.loads(row["predicted_labels"]) for row in rows)
    assert re.search(rf"billing +{chosen[:, 1].sum()} ", summary)
    metrics = shell("evaluate", "multi", "new.csv", "--json", "--report", "report.html").json
    assert metrics["exact_match"] == metrics["accuracy"] == pytest.approx(accuracy_score(truth, chosen))
    for kind in ("micro", "macro"):
        assert metrics[f"{kind}_f1"] == pytest.approx(f1_score(truth, chosen, average=kind))
    assert {each["label"]: each["f1"] for each in metrics["labels"]} == pytest.approx(
        dict(zip(NAMES, f1_score(truth, chosen, average=None), strict=True))
    )
    assert f"Micro-F1<strong>{metrics['micro_f1']:.1%}" in Path("report.html").read_text(encoding="utf-8")
    assert "micro-F1" in shell("evaluate", "multi", "new.csv").out

    shell("classify", "multi", "new.csv", "--out", "answers.parquet")
    assert (matrix(pd.read_parquet("answers.parquet")["predicted_labels"]) == chosen).all()
    batch = ray_classifier("multi")()(pa.table({"text": NEW_MULTI_TEXTS}))
    assert (matrix(batch["predicted_labels"].to_pylist()) == chosen).all()


def test_an_error_is_any_missing_or_extra_label(shell):
    tuning = shell("tune", "multi", "--max-error", "0.7", "--json", "--report", "report.html").json
    traces = Traces.load("multi")
    accepted = [
        set(p.labels) != set(own)
        for p, own in zip(traces.replay(), traces.labels, strict=True)
        if not p.abstained
    ]
    assert tuning["max_error"] == 0.7
    assert tuning["accepted_error"] == pytest.approx(np.mean(accepted))
    assert "any label is missing or extra" in shell("tune", "multi", "--dry-run").out
    assert "A guarantee of at most 8%" in shell("tune", "multi", "--max-error", "0.08", status=2).err
    assert shell("tune", "multi", "--fast-lane", "5%", "--review-rate", "0", "--json").json["skip_rate"] > 0
    assert "cannot be audited" in shell("audit", "multi", "new.csv", "--method", "calidist", status=2).err


@pytest.mark.parametrize("sheet", ["sheet.csv", "sheet.xlsx"])
@pytest.mark.parametrize("command", ["suggest", "review"])
def test_a_sheet_goes_out_and_comes_back_with_several_labels(shell, sheet, command):
    shell(
        "fit",
        "multi.csv",
        "--multi-label",
        "--config",
        "tiny.toml",
        "--set",
        "fast_lane.max_loss=all",
        "--out",
        "own",
    )
    shell.write("inbox.csv", [[text] for text in NEW_MULTI_TEXTS], ["text"])
    shell("classify", "own", "inbox.csv", "--out", "answers.csv")
    source = ["own", "inbox.csv"] if command == "suggest" else ["answers.csv"]
    shell(command, *source, "--limit", 30, "--random-share", 0.8, "--out", sheet)
    frame, truth = (pd.read_csv if "csv" in sheet else pd.read_excel)(sheet), dict(zip(*NEW, strict=True))
    guesses = {row["text"]: json.loads(row["predicted_labels"]) for row in shell.read("answers.csv")}
    assert frame["predicted_labels"].tolist() == [
        "; ".join(guesses[t]) or "(fits no label)" for t in frame["text"]
    ]

    frame["correct_label"] = [", ".join(truth[text]) or "(fits no label)" for text in frame["text"]]
    (frame.to_csv if "csv" in sheet else frame.to_excel)(sheet, index=False)
    drawn = frame["text"][frame["review_reason"] == "random"]
    wrong = sum(set(guesses[text]) != set(truth[text]) for text in drawn)
    assert f"Random slice: {wrong} of 24 answers wrong" in shell("add", "own", sheet, "--hold-out").out
    assert {each.text: set(each.label) for each in read_folder("own").data.other_texts.sampled} == {
        t: set(truth[t]) for t in drawn
    }
    assert "On the same 24 held-out texts" in shell("refit", "own").out


def test_labels_come_and_go_and_the_examples_can_be_written_out(shell):
    def examples():
        shell("info", "multi", "--examples", "out.csv", "--overwrite")
        return {row["text"]: row["correct_label"] for row in shell.read("out.csv")}

    before = examples()
    assert (before[MULTI_TEXTS[30]], before[MULTI_TEXTS[-1]]) == ("billing; shipping", "(fits no label)")
    assert "49 there already" in shell("add", "multi", "out.csv").out
    shell.write("typo.csv", [("no bill, no parcel", "biling; shipping")], ("text", "correct_label"))
    assert "Did you mean 'billing'" in shell("add", "multi", "typo.csv", status=2).err

    shell.write("more.csv", [("the app crashed as I paid", "app;billing"), (MULTI_TEXTS[0], "")])
    assert "1 added, 1 relabelled" in shell("add", "multi", "more.csv").out
    assert "app" in shell("classify", "multi", "--text", "the app crashed", "--json").json["probabilities"]
    shell.write("gone.csv", [[text] for text, own in examples().items() if "shipping" in own], ["text"])
    assert "'shipping' has no examples left" in shell("add", "multi", "gone.csv", "--remove").out
    expected = {text: own for text, own in before.items() if "shipping" not in own}
    assert examples() == expected | {
        "the app crashed as I paid": "app; billing",
        MULTI_TEXTS[0]: "(fits no label)",
    }
    assert "Fitted 3 labels" in shell("refit", "multi").out
    shell.write("fresh.csv", [(f"{text} now", "billing") for text in NEW_MULTI_TEXTS[:22]])
    shell("trace", "multi", "fresh.csv", "--out", "traces.json")
    assert Traces.load("traces.json").labels == [("billing",)] * 22


def test_the_separator_is_remembered_and_is_only_for_multi_label(shell):
    shell.write("slash.csv", zip(MULTI_TEXTS, map("~".join, MULTI_LABELS), strict=True))
    fit = (
        "fit",
        "slash.csv",
        "--label-separator",
        "~",
        "--config",
        "tiny.toml",
        "--set",
        "fast_lane.max_loss=all",
        "--out",
        "own",
    )
    assert "--multi-label" in shell(*fit, status=2).err
    assert "Fitted 3 labels on 49 examples, multi-label" in shell(*fit, "--multi-label").out
    assert len(shell("evaluate", "own", "slash.csv", "--json").json["labels"]) == 3


def test_explain_and_the_service_give_the_same_labels(shell):
    text = NEW_MULTI_TEXTS[24]
    explanation = shell("explain", "multi", "--text", text, "--json").json
    labels = explanation["prediction"]["labels"]
    for row in explanation["contributions"]:
        assert row["prior"] + row["first_pass"] + (row["reflection"] or 0) == pytest.approx(
            row["probability"]
        )
    assert all(
        explanation["prediction"]["label"] in each["labels"] for each in explanation["answer_examples"]
    )
    assert shell("classify", "multi", "--text", text).out == "; ".join(labels) + "\n"
    assert "A label applies from" in shell("explain", "multi", "--text", text).out

    async def ask():
        app = create_app("multi")
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test")
        async with app.router.lifespan_context(app), client:
            return (await client.post("/v1/classify", json={"texts": [text]})).json(), (
                await client.get("/metrics")
            ).text

    reply, metrics = asyncio.run(ask())
    assert reply["predictions"][0]["labels"] == labels
    assert sorted(re.findall(r'ucpof_predictions_total\{label="(\w+)"', metrics)) == sorted(labels)


def test_an_export_gives_the_priors_labels_also_without_ucpof(shell):
    from tokenizers import Tokenizer

    runtime = import_runtime()
    shell("export", "multi", "--out", "small")
    shell("tune", "multi", "--fast-lane", "all")
    source, export = (UcpofClassifier.load(name) for name in ("multi", "small"))
    assert (source.predict(NEW_MULTI_TEXTS) == export.predict(NEW_MULTI_TEXTS)).all()
    session, batch = (
        runtime.InferenceSession("small/model.onnx"),
        Tokenizer.from_file("small/tokenizer.json").encode_batch(MULTI_TEXTS),
    )
    inputs = {
        "input_ids": [each.ids for each in batch],
        "attention_mask": [each.attention_mask for each in batch],
    }
    [probabilities] = session.run(["probabilities"], {key: np.array(rows) for key, rows in inputs.items()})
    assert np.abs(probabilities - export.predict_proba(MULTI_TEXTS)).mean() < 0.01
    assert (
        float(session.get_modelmeta().custom_metadata_map["threshold"])
        == shell("info", "small", "--json").json["label_threshold"]
    )


def labels_of(folder):
    return {text: set(own) for text, own in Classifier.load(folder).examples}


def test_examples_keep_the_labels_that_a_table_has_no_column_for(shell):
    expected, flags = labels_of("multi"), [(1, 0), (0, 1), (0, 0), (1, 1)]
    for names in (["urgent", "vip"], ["vip", "billing"]):
        rows = [(text, *own) for text, own in zip(MULTI_TEXTS, flags, strict=False)]
        said = shell("add", "multi", shell.write("flags.csv", rows, ["text", *names])).err
        for text, *own in rows:
            expected[text] = expected[text] - set(names) | {n for n, on in zip(names, own, strict=True) if on}
        assert labels_of("multi") == expected
        assert "says nothing of" in said


async def test_examples_keep_the_labels_that_a_data_frame_has_no_column_for(folder):
    async with Classifier.load(folder) as classifier:
        await classifier.add(MULTI_TEXTS[:2], pd.DataFrame({"urgent": [1, 0], "vip": [0, 1]}))
    now = dict(classifier.examples)
    assert [set(now[text]) for text in MULTI_TEXTS[:2]] == [
        {*MULTI_LABELS[0], "urgent"},
        {*MULTI_LABELS[1], "vip"},
    ]


def test_a_confirmed_label_of_a_sheet_is_not_split_at_its_comma(shell):
    shell.write("sheet.csv", [("my card is gone", "billing, Cards, lost")], ["text", "correct_label"])
    assert "'Cards'" in shell("add", "multi", "sheet.csv", status=2).err
    shell("add", "multi", "sheet.csv", "--new-label", "Cards, lost")
    assert labels_of("multi")["my card is gone"] == {"billing", "Cards, lost"}
