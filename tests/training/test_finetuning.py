"""Fine-tuning the embedder, on a tiny real one."""

import math
import pickle
import random
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

from tests.sample_data import LABELS, NEW_LABELS, NEW_TEXTS, TEXTS
from tests.tiny_models import save_embedder
from ucpof import BackendError, Classifier, Config, Traces
from ucpof.llm.backends import open_backend
from ucpof.model.embedder import Embedder
from ucpof.model.torch_encoder import TorchEncoder
from ucpof.training import trainer
from ucpof.training.head import CrossFit
from ucpof.training.saving import read_folder

RELEASED = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def config(tiny_config, monkeypatch):
    """A tiny model needs a high learning rate. Its tuning is kept, whatever it brings."""
    monkeypatch.setattr(trainer, "PAIR_LEARNING_RATE", 0.01)
    monkeypatch.setattr(CrossFit, "is_no_worse", lambda *_: True)
    return tiny_config.updated({"embedder.finetune": True, "fast_lane.max_loss": "all"})


@pytest.fixture
async def tuned(config, tmp_path):
    classifier = await Classifier.fit(TEXTS, LABELS, config=config)
    classifier.save(tmp_path / "tuned")
    return classifier


@pytest.mark.parametrize("preset", ["fast", "cpu", "cpu-large", "gpu", "multilingual", "paper", "ncc-paper"])
def test_all_presets_but_the_published_ones_fine_tune(preset):
    assert Config.load(preset).embedder.finetune == ("paper" not in preset)


@pytest.mark.parametrize("max_loss", ["all", 0])
async def test_random_labels_are_learnt_by_heart_and_still_measure_at_chance(config, monkeypatch, max_loss):
    if max_loss:  # One case for each loss.
        monkeypatch.setattr(trainer, "MAX_PAIR_LABELS", 0)
        monkeypatch.setattr(trainer, "LEARNING_RATE", 0.01)
    monkeypatch.setattr(trainer, "MAX_SMALL_SET_EPOCHS", 12)
    generator, words = random.Random(0), sorted(set(" ".join(TEXTS).split()))
    texts = [" ".join(generator.sample(words, 10)) for _ in range(50)]
    labels = [generator.choice("ab") for _ in texts]
    config = config.updated({"fast_lane.max_loss": max_loss})
    fitted = (await Classifier.fit(texts + [f"{text}!" for text in texts], labels * 2, config=config)).fitted

    # Measuring with the final embedder would leak.
    assert cross_val_score(LogisticRegression(C=100), fitted.data.vectors[:50], labels[:50]).mean() > 0.9
    traces = fitted.trace_set.traces
    assert len(traces) > 90
    assert np.mean([np.argmax(trace.first.prior) == trace.label for trace in traces]) < 0.68
    assert np.mean([max(trace.first.prior) for trace in traces]) < 0.75
    if not max_loss:
        agree = [each.reflection.neighbors[0].label == fitted.labels[each.label].label for each in traces]
        assert np.mean(agree) < 0.68


@given(st.integers(0, 1000), st.sampled_from([30, 200, 3000]), st.integers(2, 9))
def test_no_step_of_a_fold_has_a_held_out_example_or_its_near_duplicate(seed, count, labels):
    truth = np.arange(count + labels) % labels
    near = {row: frozenset({row, row ^ 1}) for row in range(min(count, 2000))}
    plan = trainer.plan_stages(truth, np.full(len(truth), 20), count, near, seed)
    for fold in plan.folds:
        assert set(np.concatenate(fold.batches)).isdisjoint([*fold.held_out, *(fold.held_out ^ 1)])
    held_out = [row for fold in plan.folds for row in fold.held_out]
    assert len(set(held_out)) == len(held_out) >= 20


@pytest.mark.parametrize("count", [1000, 100_000])
def test_the_tokens_to_train_on_are_bounded(count):
    near = {row: frozenset({row}) for row in range(1000)}
    plan = trainer.plan_stages(np.arange(count) % 10, np.full(count, 64), count, near, 0)
    assert 0 < plan.steps * trainer.BATCH_SIZE * 64 <= trainer.MAX_TRAINING_TOKENS


async def test_the_weights_are_saved_as_safetensors_and_travel_with_the_classifier(tuned, config, tmp_path):
    [file] = (tmp_path / "tuned").glob("embedder-*.safetensors")
    assert not [name for name in load_file(file) if "word_embeddings" in name]
    frozen = await Classifier.fit(TEXTS, LABELS, config=config.updated({"embedder.finetune": False}))
    assert np.abs(frozen.fitted.data.vectors - tuned.fitted.data.vectors).max() > 0.05

    expected = await tuned.classify_many(NEW_TEXTS)
    sent = pickle.loads(pickle.dumps(read_folder(tmp_path / "tuned")))  # As Ray sends it to a worker.
    for classifier in (Classifier.load(tmp_path / "tuned"), Classifier(sent)):
        for now, before in zip(await classifier.classify_many(NEW_TEXTS), expected, strict=True):
            assert now.probabilities == pytest.approx(before.probabilities, abs=1e-4)


async def test_a_seed_decides_the_weights_and_every_step_shows(tuned, config):
    steps = []
    same = await Classifier.fit(TEXTS, LABELS, config=config, progress=lambda *step: steps.append(step))
    other = await Classifier.fit(TEXTS, LABELS, config=config.updated({"seed": 1}))
    assert tuned.fitted.model.fine_tuned == same.fitted.model.fine_tuned != other.fitted.model.fine_tuned
    shown = [(done, total) for stage, done, total in steps if stage == "Fine-tuning"]
    assert {done for done, _ in shown} == set(range(shown[0][1] + 1))


async def test_it_trains_without_foreach_kernels_as_on_mps_and_on_int32_labels(config, monkeypatch):
    for check in ("_has_foreach_support", "_device_has_foreach_support"):
        monkeypatch.setattr(f"torch.nn.utils.clip_grad.{check}", lambda *_: False)
    monkeypatch.setattr(trainer, "MAX_PAIR_LABELS", 0)  # The loss is then cross-entropy.
    embedder, labels = await Embedder.open(config.embedder), np.unique(LABELS, return_inverse=True)[1]
    training = trainer.Trainer(
        embedder.encoder, TEXTS, labels.astype(np.int32), await embedder.vectors(TEXTS)
    )
    rows = np.arange(len(TEXTS))
    first, *_, last = training.train(trainer.Stage(rows, rows[:0], [rows] * 5))
    assert last < first


@pytest.mark.parametrize("failing", ["step", "embedding"])
@pytest.mark.parametrize(("device", "full"), [("cuda:1", ""), ("cuda:1", "cpu"), ("cpu", "")])
async def test_without_enough_memory_it_is_done_on_the_cpu_or_not_at_all(
    config, monkeypatch, caplog, failing, device, full
):
    """The card is simulated: the model only notes where it is sent."""
    on_cpu = device != "cpu" and not full
    expected = await Classifier.fit(TEXTS, LABELS, config=config.updated({"embedder.finetune": on_cpu}))
    owner, name = (torch.optim.AdamW, "step") if failing == "step" else (TorchEncoder, "encode")
    works, start, trainers, moves = getattr(owner, name), trainer.Trainer.__init__, [], [device]

    def on_the_card(self, encoder, *rest):
        start(self, encoder, *rest)
        encoder.device = device
        monkeypatch.setattr(encoder.loaded.model, "to", lambda where: moves.append(str(where)))
        trainers.append(self)

    def fails(*arguments):
        begun = any(not w.equal(t._pretrained[name]) for t in trainers for name, w in t._weights.items())
        if begun and (len(moves) == 1 or moves[-1] == full):
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB")
        return works(*arguments)

    monkeypatch.setattr(trainer.Trainer, "__init__", on_the_card)
    monkeypatch.setattr(owner, name, fails)
    found = await Classifier.fit(TEXTS, LABELS, config=config)
    assert found.fitted.fingerprint == expected.fitted.fingerprint
    assert await found.classify(NEW_TEXTS[0]) == await expected.classify(NEW_TEXTS[0])
    assert ("on the CPU" in caplog.text, "too little memory" in caplog.text) == (device != "cpu", not on_cpu)
    assert moves[-1] == device


@pytest.mark.parametrize("on_cpu", [True, False])
async def test_a_language_model_on_a_gpu_is_unloaded_meanwhile(config, on_cpu):
    engines, loaded = [], set()

    async def opened(settings):
        engines.append(await open_backend(settings))
        engines[0].on_cpu = on_cpu
        return engines[0]

    def progress(stage, *_):
        if stage == "Fine-tuning":
            loaded.add(engines[0]._loaded is not None)

    config = config.updated({"fast_lane.max_loss": 0, "fitting.traces": 4, "fitting.shot_candidates": 2})
    classifier = await Classifier.fit(TEXTS, LABELS, config=config, progress=progress, open_backend=opened)
    assert loaded == {on_cpu}
    assert (await classifier.classify(NEW_TEXTS[0])).tokens > 0


async def test_an_embedder_of_another_shape_is_named(tuned, tmp_path):
    other = save_embedder(tmp_path / "other", width=32)
    with pytest.raises(BackendError, match="other layers"):
        await Classifier.load(tmp_path / "tuned", {"embedder.path": other}).classify("a")


@pytest.mark.parametrize("each", [1, 2, 10])
async def test_with_too_few_examples_or_no_gain_the_result_is_the_frozen_one(config, monkeypatch, each):
    monkeypatch.setattr(CrossFit, "is_no_worse", lambda *_: each != 10)
    rows = [row for at, row in enumerate(zip(TEXTS, LABELS, strict=True)) if at % 10 < each]
    asked, frozen = [
        await Classifier.fit(*zip(*rows, strict=True), config=config.updated({"embedder.finetune": finetune}))
        for finetune in (True, False)
    ]
    assert (asked.fitted.fingerprint, "was undone" in asked.summary) == (
        frozen.fitted.fingerprint,
        each == 10,
    )
    assert await asked.classify(NEW_TEXTS[0]) == await frozen.classify(NEW_TEXTS[0])


def test_add_keeps_the_weights_and_the_temperature_and_learns_a_new_label(tuned, ucpof):
    before = read_folder("tuned")
    rows = [(text, "animals") for text in ("zebra zoo quiz", "quiz of zebra", "zoo quiz", "zebra zebra")]
    assert "Fine-tuning" not in ucpof("add", "tuned", ucpof.write("zoo.csv", rows)).err
    assert read_folder("tuned").model.fine_tuned == before.model.fine_tuned
    assert ucpof("classify", "tuned", "--text", "zebra zoo").out == "animals\n"

    ucpof("add", "tuned", "zoo.csv", "--remove")
    assert read_folder("tuned").model.head.weights == pytest.approx(before.model.head.weights, abs=1e-3)


def test_a_removed_example_that_the_embedder_learnt_is_never_traced(tuned, ucpof):
    said = ucpof("add", "tuned", ucpof.write("one.csv", [(TEXTS[0], LABELS[0])]), "--remove").out
    assert "stays in its weights until you refit" in said
    ucpof.write("rows.csv", zip(TEXTS[:1] + NEW_TEXTS, LABELS[:1] + NEW_LABELS, strict=True))
    ucpof("trace", "tuned", "rows.csv", "--out", "traces.json")
    assert Traces.load("traces.json").texts == NEW_TEXTS


def test_a_refit_fine_tunes_a_released_folder_unless_told_not_to(config, ucpof):
    shutil.copytree(RELEASED / "classifier-2", "old")
    refit = ["refit", "old", f"--set=embedder.path={RELEASED / 'embedder'}", "--set=fast_lane.max_loss=all"]
    ucpof(*refit, "--set=embedder.finetune=false", "--out", "frozen")
    assert read_folder("frozen").model.fine_tuned is None
    assert "embedder.finetune is true (it was false)" in ucpof(*refit).err
    assert read_folder("old").model.fine_tuned


@pytest.mark.parametrize(
    ("lead", "accuracy", "kept"),
    [(0.1, 0.7, True), (-1.5, 0.8, True), (-0.5, 0.7, False), (-2.5, 0.9, False), (math.nan, 0.9, False)],
)
def test_tuning_is_undone_where_held_out_examples_speak_against_it(lead, accuracy, kept):
    assert (
        CrossFit.is_no_worse(
            SimpleNamespace(lead=lambda _: lead, accuracy=accuracy), SimpleNamespace(accuracy=0.8)
        )
        == kept
    )
