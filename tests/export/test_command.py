"""`ucpof export`, and the folder that it writes."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import save

from retrieval import Embedder
from tests.changes import with_encoder
from tests.sample_data import LABELS, NEW_TEXTS, TEXTS
from ucpof import Classifier, FolderError
from ucpof.data.texts import text_hash
from ucpof.model.embedder import FineTunedWeights
from ucpof.model.onnx_encoder import OnnxEncoder
from ucpof.model.torch_encoder import TorchEncoder
from ucpof.training.saving import read_folder, write_folder

RELEASED = Path(__file__).parents[1] / "fixtures"
FAST = ("--config", "tiny.toml", "--set", "fast_lane.max_loss=all")
# Two examples of one label make an easy new text.
EASY = [
    (f"{TEXTS[one]} and {TEXTS[other]}", LABELS[one])
    for one, other in permutations(range(len(TEXTS)), 2)
    if LABELS[one] == LABELS[other] and (one + other) % 3 == 0
]

READ_ONLY = """
import asyncio, socket, sys
from ucpof import Classifier
from ucpof.cli import main

def refuse(*_):
    raise AssertionError("It used the network.")

socket.socket.connect = refuse
for command in (
    "classify tickets-onnx --text parcel",
    "classify tickets-onnx labelled.csv --out answers.csv",
    "evaluate tickets-onnx labelled.csv",
    "trace tickets-onnx labelled.csv --out traces.json",
    "tune tickets-onnx --traces traces.json --review-rate 0.1",
    "explain tickets-onnx --text parcel",
    "info tickets-onnx",
):
    assert main(command.split()) == 0, command

async def classify():
    async with Classifier.load("tickets-onnx") as classifier:
        return await classifier.classify("my parcel is late")

heavy = {"torch", "transformers", "sentence_transformers", "onnx"}
print(asyncio.run(classify()).label, heavy & set(sys.modules))
"""


def python(script):
    environment = os.environ | {"PYTHONPATH": str(RELEASED.parents[1]), "UCPOF_CACHE": ""}
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment)
    assert run.returncode == 0, run.stderr
    return run.stdout


def test_reading_an_export_needs_no_torch_no_network_and_no_other_folder(ucpof, exported):
    gone = {"embedder.name": "nobody/nothing", "model.name": "nobody/nothing"}
    fitted = read_folder(exported)
    write_folder(fitted.with_model(config=fitted.config.updated(gone)), "tickets-onnx")
    assert python(READ_ONLY).splitlines()[-1] == "shipping set()"


def test_the_manuals_lines_classify_with_the_two_files_alone(ucpof, exported, manual_lines):
    Path("tickets-onnx").mkdir()
    for name in "model.onnx", "tokenizer.json":
        shutil.copy(exported / name, "tickets-onnx")
    assert python(manual_lines).startswith("['shipping', 'billing'] [0.")


def test_it_reports_agreement_and_what_the_language_model_added(exported, tiny_folder):
    source, summary = read_folder(tiny_folder), Classifier.load(exported).summary
    traces = source.trace_set.traces
    alone = np.mean([np.argmax(trace.first.prior) == trace.label for trace in traces])
    assert f"On {len(traces)} measured rows, that takes accuracy from" in summary
    assert f" to {alone:.1%}" in summary
    assert (
        "On 30 of its own texts (30 of them examples), it gives the source's own label for 100.0%" in summary
    )
    assert "model.onnx gives the export's label for 100.0%" in summary
    assert read_folder(exported).staleness is None


def test_a_fine_tuned_embedder_is_exported_with_its_weights(ucpof):
    fitted = read_folder("tickets")
    encoder = TorchEncoder(Embedder(fitted.config.embedder.name, device="cpu", prefix=""))
    tuned = save({name: 3 * each.detach() for name, each in encoder.weights().items() if "dense" in name})
    encoder.load_weights(tuned)
    vectors = encoder.encode([example.text for example in fitted.data.examples])[0]
    write_folder(with_encoder(fitted, fine_tuned=FineTunedWeights(tuned), probe_texts=()), "tickets")
    ucpof("export", "tickets", "--out", "out")
    assert np.abs(vectors - fitted.data.vectors).max() > 1e-3
    assert OnnxEncoder(read_folder("out").model.exported).read([fitted.data.examples[0].text])[
        0
    ] == pytest.approx(vectors[:1], abs=1e-5)
    assert not list(Path("out").glob("*.safetensors"))


def test_a_guarantee_is_checked_again_on_the_exports_own_answers(ucpof):
    rule = "--set", "abstention.max_error=0.1"
    ucpof("fit", "examples.csv", "--out", "sure", *FAST, "--validation", ucpof.write("easy.csv", EASY), *rule)
    assert "guarantee was checked again" in ucpof("export", "sure", "--out", "out", "--int8").out
    source, export = read_folder("sure"), read_folder("out")
    assert (export.error_guarantee, export.trace_set.source) == (0.1, "validation")
    before, after = (each.trace_set.traces[0] for each in (source, export))
    text = next(each.text for each in source.trace_set.traces if text_hash(each.text) == after.hash)
    served = ucpof("classify", "out", "--text", text, "--json").json
    assert before.first.prior != pytest.approx(after.first.prior, abs=1e-6)
    assert served["confidence"] == pytest.approx(export.trace_set.replay(export.rules)[0].confidence)

    # The source's traces still support the bound, and only new ones can tell that its prior is now wrong.
    write_folder(source.with_model(head=source.model.head.tempered(-1)), "sure")
    said = ucpof("export", "sure", "--out", "out", "--overwrite").out
    assert "The export has no guarantee of at most 10% errors. On 90 validation rows" in said
    assert (read_folder("sure").error_guarantee, read_folder("out").error_guarantee) == (0.1, None)

    write_folder(source, "sure")
    ucpof("add", "sure", ucpof.write("picked.csv", EASY[:3]), "--remove")
    assert "no fair sample" in ucpof("export", "sure", "--out", "out", "--overwrite").out
    assert (read_folder("out").error_guarantee, read_folder("out").staleness) == (None, None)
    assert "no fair sample" in ucpof("tune", "out", "--max-error", "0.1", status=2).err


def test_a_guarantee_on_the_examples_is_dropped_and_only_new_traces_bring_it_back(ucpof):
    ucpof("tune", "tickets", "--review-rate", "0.3")
    old = read_folder("tickets")  # As an earlier release granted it.
    write_folder(old.with_model(config=old.config.updated({"abstention.max_error": 0.5})), "tickets")
    assert "no guarantee of at most 50% errors" in ucpof("export", "tickets", "--out", "out").out
    source, export = read_folder("tickets"), read_folder("out")
    assert export.error_guarantee is None
    assert export.config.abstention.review_rate == source.expected_rates.abstention_rate
    assert "no validation rows" in ucpof("tune", "out", "--max-error", "0.5", status=2).err
    ucpof("trace", "out", ucpof.write("easy.csv", EASY), "--out", "new.json")
    ucpof("tune", "out", "--traces", "new.json", "--max-error", "0.1")
    assert read_folder("out").error_guarantee == 0.1


def test_a_classifier_with_a_new_label_exports_without_its_old_traces(ucpof):
    ucpof("tune", "tickets", "--review-rate", "0.2")
    ucpof(
        "add", "tickets", ucpof.write("new.csv", [("thank you so much", "thanks")]), "--new-label", "thanks"
    )
    assert "no rule for abstaining" in ucpof("export", "tickets", "--out", "out").out
    assert "thanks" in ucpof("classify", "out", "--text", NEW_TEXTS[0], "--json").json["probabilities"]


def test_what_cannot_be_exported_is_refused_before_any_model_opens(ucpof, exported, monkeypatch):
    monkeypatch.setattr("ucpof.model.embedder.Embedder.open", None)
    fitted = read_folder("tickets")
    write_folder(fitted.with_model(config=fitted.config.updated({"prior.kind": "frequency"})), "counts")
    for source, out, cause in [
        (RELEASED / "choices-3", "out", "multiple choice"),
        ("counts", "out", "only counts labels"),
        (exported, "out", "an export already"),
        ("tickets", "./tickets/", "may not replace its source"),
        ("tickets", "counts", "--overwrite"),
        ("tickets", ".", "holds other files"),
    ]:
        assert cause in ucpof("export", source, "--out", out, status=2).err
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("name", "value", "status", "cause"),
    [
        ("MAX_BYTES", 1000, 2, "an ONNX file holds 2 GB"),
        ("trace_body", None, 3, "cannot be converted to ONNX"),
        ("_MAX_DISTANCE", {"int8": 1e-9}, 3, "Export without int8"),
    ],
)
def test_an_embedder_that_does_not_convert_saves_nothing(ucpof, monkeypatch, name, value, status, cause):
    monkeypatch.setattr(f"ucpof.export.exporting.{name}", value)
    assert cause in ucpof("export", "tickets", "--out", "out", "--int8", status=status).err
    assert not Path("out").exists()


def test_without_the_extra_the_message_names_it(ucpof, exported, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    for command in ("export", "tickets", "--out", "out"), ("classify", exported, "--text", "a"):
        assert 'pip install "ucpof[onnx]"' in ucpof(*command, status=2).err


def test_an_export_refuses_a_gpu(ucpof, exported):
    result = ucpof("classify", exported, "--text", "a", "--set", "embedder.device=cuda", status=2)
    assert "runs on the CPU" in result.err


@pytest.mark.parametrize("name", ["model.onnx", "tokenizer.json", "outline"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_bytes(file.read_bytes()[:-9])])
def test_damage_is_named(exported, tmp_path, name, damage):
    damage(*shutil.copytree(exported, tmp_path / "copy").glob(f"{name}*"))
    with pytest.raises(FolderError, match=f"damaged: {name}"):
        Classifier.load(tmp_path / "copy")


def test_a_save_that_stops_at_any_step_leaves_the_old_export_or_the_new(exported, tmp_path, monkeypatch):
    old, rename = read_folder(exported), Path.replace
    changed = replace(
        old.model.exported,
        model=old.model.exported.model + b"new",
        tokenizer=old.model.exported.tokenizer + b" ",
    )
    new, found = with_encoder(old, exported=changed), []
    for failing in range(5):
        folder, steps = shutil.copytree(exported, tmp_path / str(failing)), iter(range(failing))

        def stopping(file, target, steps=steps):
            if next(steps, None) is None:
                raise OSError(5, "Input/output error")
            return rename(file, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", stopping)
            with pytest.raises(FolderError):
                write_folder(new, folder)
        found.append([old.model.exported, changed].index(read_folder(folder).model.exported))
        write_folder(new, folder)
        assert [file.read_bytes() for file in folder.glob("*.onnx")] == [changed.model]
        assert (folder / "tokenizer.json").read_bytes() == changed.tokenizer
    assert found == [0, 0, 0, 1, 1]


def test_a_plain_file_goes_with_its_export_and_a_users_own_stays(exported, own_folder, tiny_folder):
    write_folder(read_folder(exported), own_folder)
    write_folder(read_folder(tiny_folder), own_folder)
    assert {file.name for file in own_folder.glob("[!.]*")} == {f.name for f in tiny_folder.glob("[!.]*")}

    (own_folder / "tokenizer.json").write_text('"mine"')
    write_folder(read_folder(tiny_folder), own_folder)
    with pytest.raises(FolderError, match=r"holds a tokenizer\.json that is not its classifier's"):
        write_folder(read_folder(exported), own_folder)
    assert json.loads((own_folder / "tokenizer.json").read_text()) == "mine"
