"""The saved folder."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.sample_data import LABELS, NEW_LABELS, NEW_TEXTS, TEXTS
from tests.tiny_models import save_embedder, save_language_model
from ucpof import BackendError, Classifier, ConfigError, FolderError, Traces, tune
from ucpof.training.fitted import Fitted
from ucpof.training.saving import read_folder, write_folder


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def edit_manifest(folder, change):
    manifest = json.loads((folder / "classifier.json").read_bytes())
    change(manifest)
    (folder / "classifier.json").write_text(json.dumps(manifest))


async def test_a_loaded_classifier_answers_as_the_fitted_one(tiny_config, tmp_path):
    fitted = await Classifier.fit(TEXTS, LABELS, config=tiny_config.updated({"model.precision": "auto"}))
    fitted.save(tmp_path / "new" / "分类")
    async with Classifier.load(tmp_path / "new" / "分类") as loaded:
        assert loaded.config == fitted.config
        assert loaded.config.model.precision != "auto"
        for text in NEW_TEXTS[:8]:
            assert await loaded.classify(text) == await fitted.classify(text)


def test_a_folder_holds_only_json_and_plain_arrays(tiny_folder):
    kinds = set()
    for file in tiny_folder.glob("[!.]*"):
        kinds.add(
            type(
                json.loads(file.read_bytes()) if file.suffix == ".json" else np.load(file, allow_pickle=False)
            )
        )
    assert kinds == {dict, list, np.ndarray}


async def test_loading_writes_nothing_so_a_read_only_folder_works(own_folder):
    before, changed = contents(own_folder), own_folder.stat().st_mtime_ns
    own_folder.chmod(0o555)
    try:
        async with Classifier.load(own_folder) as classifier:
            assert (await classifier.classify(TEXTS[0])).label == LABELS[0]
    finally:
        own_folder.chmod(0o755)
    assert (contents(own_folder), own_folder.stat().st_mtime_ns) == (before, changed)


@pytest.mark.parametrize("part", ["classifier", "examples", "traces", "judge", "vectors", "weights"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_bytes(file.read_bytes()[:-9])])
def test_a_damaged_folder_names_the_cause(own_folder, part, damage):
    damage(*own_folder.glob(f"{part}*"))
    with pytest.raises(FolderError, match=f"tickets .*{part}"):
        Classifier.load(own_folder)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda manifest: manifest.update(version=99, classifier=None), "newer release"),
        (lambda manifest: manifest["classifier"]["labels"].pop(), "labels .* not those that were fitted"),
        (
            lambda manifest: manifest["classifier"]["llm"]["policy"].update(threshold="high"),
            r"policy\.threshold",
        ),
        (lambda manifest: manifest["classifier"]["calibration"].update(temperature=0), "temperature"),
        (lambda manifest: manifest["classifier"]["calibration"].pop("abstention"), "abstention is missing"),
        (lambda manifest: manifest["files"].update(examples="../secret.json"), r"files\.examples"),
    ],
)
def test_a_manifest_that_cannot_be_right_is_refused(own_folder, change, cause):
    edit_manifest(own_folder, change)
    with pytest.raises(FolderError, match=cause):
        Classifier.load(own_folder)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(FolderError, match="nowhere does not exist"):
        Classifier.load(tmp_path / "nowhere")


@pytest.mark.parametrize("failing", [1, 2])
def test_a_save_that_fails_leaves_the_old_classifier(own_folder, monkeypatch, failing):
    before, syncs = read_folder(own_folder), []
    traces = Traces(replace(before.trace_set, traces=before.trace_set.traces[1:]), before.rules)

    def full_disk(_):
        syncs.append(1)
        if len(syncs) == failing:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_disk)
        with pytest.raises(FolderError, match="No space left"):
            tune(own_folder, trigger_rate=0.1, traces=traces)
    after = read_folder(own_folder)
    assert (after.fingerprint, after.trace_set) == (before.fingerprint, before.trace_set)

    tune(own_folder, trigger_rate=0.1, traces=traces)
    assert len(list(own_folder.glob("traces-*"))) == 1


def test_saving_never_takes_over_a_folder_of_other_files(tiny_folder, tmp_path):
    (tmp_path / "thesis.docx").write_text("mine")
    with pytest.raises(FolderError, match=r"other files, such as thesis\.docx"):
        Classifier.load(tiny_folder).save(tmp_path)
    assert contents(tmp_path) == {"thesis.docx": b"mine"}


def test_a_change_made_meanwhile_is_not_overwritten(own_folder):
    stale = Classifier.load(own_folder)
    tune(own_folder, threshold=-3)
    with pytest.raises(FolderError, match="Another program changed"):
        stale.save(own_folder)
    assert read_folder(own_folder).rules.policy.threshold == -3
    stale.save(own_folder, overwrite=True)
    stale.save(own_folder)
    assert read_folder(own_folder).fingerprint == stale.fitted.fingerprint


def test_overrides_change_where_the_model_runs_and_nothing_else(tiny_folder):
    assert Classifier.load(tiny_folder, {"model.device": "cuda:1"}).config.model.device == "cuda:1"
    with pytest.raises(ConfigError, match=r"retrieval\.neighbors changes what the classifier computes"):
        Classifier.load(tiny_folder, {"retrieval.neighbors": 1})


@pytest.mark.parametrize(("table", "save"), [("model", save_language_model), ("embedder", save_embedder)])
async def test_a_missing_or_other_model_is_noticed(tiny_folder, tmp_path, table, save):
    with pytest.raises(BackendError, match="does not exist"):
        await Classifier.load(tiny_folder, {f"{table}.path": tmp_path / "gone"}).classify("a")
    with pytest.raises(BackendError, match="fitted"):
        await Classifier.load(tiny_folder, {f"{table}.path": save(tmp_path, seed=1)}).classify("a")


def test_a_users_own_retrieval_module_gives_an_error_that_names_it(tmp_path):
    (tmp_path / "retrieval.py").write_text("")
    run = subprocess.run(
        [sys.executable, "-m", "ucpof", "tune", "x"], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.returncode == 2
    assert f"{tmp_path / 'retrieval.py'} under that name, which shadows it" in run.stderr
    assert "Traceback" not in run.stderr


async def test_the_prefix_that_a_linked_folders_name_gave_is_saved(tiny_config, tmp_path):
    (link := tmp_path / "e5-small-v2").symlink_to(tiny_config.embedder.name)
    config = tiny_config.updated({"embedder.name": str(link), "fitting.traces": 0})
    (await Classifier.fit(TEXTS, LABELS, config=config)).save(tmp_path / "linked")
    async with Classifier.load(tmp_path / "linked") as classifier:
        assert classifier.config.embedder.prefix == "query: "


async def test_a_model_is_saved_opened_and_checked_with_none_of_the_texts(tiny_config, tmp_path):
    config = tiny_config.updated({"fast_lane.max_loss": "all"})
    whole = await Classifier.fit(TEXTS, LABELS, config=config, validation=(NEW_TEXTS, NEW_LABELS))
    write_folder(Fitted.of(whole.fitted.model), folder := tmp_path / "model")

    saved = b"".join(contents(folder).values())
    assert not [text for text in (*TEXTS, *NEW_TEXTS) if text.encode() in saved]
    assert await Classifier.load(folder).classify(NEW_TEXTS[0]) == await whole.classify(NEW_TEXTS[0])
    with pytest.raises(BackendError, match="other vectors"):
        await Classifier.load(folder, {"embedder.path": save_embedder(tmp_path / "other", seed=1)}).classify(
            "a"
        )


@pytest.mark.parametrize(
    ("pattern", "mode"), [("*", 0o600), ("examples-*", 0o600), ("classifier.json", 0o640), ("*", 0o664)]
)
async def test_a_new_part_is_at_no_time_more_open_than_the_folders_strictest(
    own_folder, monkeypatch, pattern, mode
):
    for file in own_folder.iterdir():
        file.chmod(mode if file.match(pattern) else 0o666)
    before, while_written = contents(own_folder), []
    monkeypatch.setattr(os, "fsync", lambda file: while_written.append(os.fstat(file).st_mode & 0o777))
    async with Classifier.load(own_folder) as classifier:
        await classifier.add(NEW_TEXTS[:1], NEW_LABELS[:1])
        classifier.save(own_folder)
    new = [name for name, content in contents(own_folder).items() if before.get(name) != content]
    assert {(own_folder / name).stat().st_mode & 0o777 for name in new} == {mode}
    assert len(while_written) >= len(new) > 3
    assert not any(each & ~mode for each in while_written)


def test_a_classifier_that_is_saved_beside_a_private_one_is_private_too(own_folder):
    destination = Classifier.claim(own_folder, overwrite=True)
    tune(own_folder, threshold=-3)
    for path in own_folder, *own_folder.iterdir():
        path.chmod(path.stat().st_mode & 0o700)
    with pytest.raises(FolderError, match="tickets-2"):
        Classifier.load(own_folder).save(destination)
    spare = own_folder.with_name("tickets-2")
    assert not any(path.stat().st_mode & 0o077 for path in [spare, *spare.glob("[!.]*")])
