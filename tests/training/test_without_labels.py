"""Zero-shot, self-training, and texts that fit no label. The tiny embedder goes by shared words."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from tests.changes import head_alone
from tests.sample_data import LABELS, NEW_LABELS, NEW_TEXTS, TEXTS
from tests.scripted_model import ScriptedModel, asked
from tests.tiny_models import save_embedder
from ucpof import BackendError, Classifier, ConfigError, InputError, LabelSpec, tune
from ucpof.data.labels import NO_LABEL
from ucpof.data.texts import text_hash
from ucpof.model.embedder import Embedder
from ucpof.training import pool, self_training, trainer
from ucpof.training.head import CrossFit
from ucpof.training.regression import discriminant
from ucpof.training.saving import read_folder

# Only a label's first word is its name, so the others can be learnt only from the company that they keep.
WORDS = {
    "parcel": ["parcel", "courier", "delivery", "tracking"],
    "invoice": ["invoice", "payment", "refund", "charged"],
    "login": ["login", "password", "account", "locked"],
}
# It makes a first word the same token as a later one.
PREFIX = ": "
STRAYS = [f"{a} {b}" for a in ("QQQ", "ZZZ XX", "QZ QZ") for b in ("%%%", "###", "JJ KK", "@@")]


def messages(count, seed, first=0):
    generator = random.Random(seed)
    labels = [generator.choice(list(WORDS)) for _ in range(count)]
    return [" ".join(generator.choices(WORDS[label][first:], k=9)) for label in labels], labels


POOL, POOL_LABELS = messages(200, seed=1)
HARD = messages(60, seed=2, first=1)


async def accuracy(classifier, texts, labels):
    return np.mean(
        [p.label == label for p, label in zip(await classifier.classify_many(texts), labels, strict=True)]
    )


@pytest.fixture
def fast(tiny_config):
    return tiny_config.updated({"fast_lane.max_loss": "all", "embedder.prefix": PREFIX})


async def test_without_examples_the_nearest_name_answers(fast, tmp_path):
    (await Classifier.fit(label_set=list(WORDS), config=fast)).save(tmp_path)
    embedder = await Embedder.open(fast.embedder)
    nearest = (await embedder.vectors(POOL) @ (await embedder.vectors(list(WORDS))).T).argmax(1)
    async with Classifier.load(tmp_path) as classifier:
        assert await accuracy(classifier, POOL, [list(WORDS)[at] for at in nearest]) == 1
        assert "only by their names" in classifier.summary


async def test_descriptions_say_what_names_do_not(fast):
    specs = [LabelSpec(at, description=" ".join(words)) for at, words in enumerate(WORDS.values())]
    classifier = await Classifier.fit(label_set=specs, config=fast)
    assert await accuracy(classifier, HARD[0], [list(WORDS).index(label) for label in HARD[1]]) > 0.9


@pytest.mark.parametrize("unlabelled", [(), POOL])
async def test_a_zero_shot_classifier_notices_another_embedder(fast, tmp_path, unlabelled):
    (await Classifier.fit(label_set=list(WORDS), config=fast, unlabelled=unlabelled)).save(tmp_path / "z")
    other = Classifier.load(tmp_path / "z", {"embedder.path": save_embedder(tmp_path / "other", seed=1)})
    with pytest.raises(BackendError, match="other vectors"):
        await other.classify("parcel")


async def test_without_a_language_model_a_label_without_examples_is_answered_by_its_name(fast):
    known = [(text, label) for text, label in zip(POOL, POOL_LABELS, strict=True) if label != "login"][:20]
    classifier = await Classifier.fit(*zip(*known, strict=True), label_set=["login"], config=fast)
    by_name, other = await classifier.classify_many(["login login", known[0][0]])
    assert by_name.label == "login"
    assert other.probabilities["login"] < 0.2


async def test_unlabelled_texts_teach_the_words_that_go_with_a_name(fast):
    plain, trained = [
        await Classifier.fit(label_set=list(WORDS), config=fast, unlabelled=pool) for pool in ((), POOL)
    ]
    assert await accuracy(plain, *HARD) < 0.8
    assert await accuracy(trained, *HARD) > 0.95


def test_add_and_refit_keep_what_was_learnt(ucpof):
    ucpof.write("labels.csv", [[name] for name in WORDS], ["label"])
    ucpof.write("export.csv", enumerate(POOL), ["id", "text"])
    ucpof.write("hard.csv", zip(*HARD, strict=True))
    flags = "--config", "tiny.toml", "--set", "fast_lane.max_loss=all", "--set", f"embedder.prefix={PREFIX!r}"
    assert (
        "Self-trained"
        in ucpof("fit", "--labels", "labels.csv", "--unlabeled", "export.csv", "--out", "z", *flags).out
    )
    for step in (("add", "z", ucpof.write("one.csv", [("parcel parcel", "parcel")])), ("refit", "z")):
        ucpof(*step)
        assert ucpof("evaluate", "z", "hard.csv", "--json").json["accuracy"] > 0.95


@pytest.mark.parametrize("finetune", [False, True])
async def test_random_labels_still_measure_at_chance(fast, monkeypatch, finetune):
    monkeypatch.setattr(CrossFit, "is_no_worse", lambda *_: True)
    monkeypatch.setattr(trainer, "PAIR_LEARNING_RATE", 0.01)
    generator, words = random.Random(0), sorted(set(" ".join(TEXTS).split()))
    texts = [" ".join(generator.sample(words, 10)) for _ in range(60)]
    labels = [generator.choice("ab") for _ in texts]
    # Each example has near-duplicates among the unlabelled texts, which could carry its label to its fold.
    pool = [f"{text} {word}" for text in texts for word in ("a", "my", "is")]
    config = fast.updated({"embedder.finetune": finetune})
    classifier = await Classifier.fit(texts, labels, config=config, unlabelled=pool)
    traces = classifier.fitted.trace_set.traces
    assert "Self-trained on 180" in classifier.summary
    assert await accuracy(classifier, texts, labels) > 0.8
    assert np.mean([np.argmax(trace.first.prior) == trace.label for trace in traces]) < 0.68


@pytest.mark.parametrize("evidence", ["examples", "validation"])
async def test_it_is_undone_where_labelled_rows_speak_against_it(fast, monkeypatch, evidence):
    def reversed_labels(*arguments):
        weights, bias = discriminant(*arguments)
        return np.roll(weights, 1, axis=0), np.roll(bias, 1)

    monkeypatch.setattr(self_training, "discriminant", reversed_labels)
    monkeypatch.setattr(self_training, "ROUNDS", 1)
    rows, config = messages(40, seed=3), fast.updated({"student.share": 0})
    given = (
        dict(zip(("texts", "labels"), rows, strict=True)) if evidence == "examples" else {"validation": rows}
    )
    plain, trained = [
        await Classifier.fit(label_set=list(WORDS), config=config, unlabelled=pool, **given)
        for pool in ((), POOL)
    ]
    assert "Self-training did not help" in trained.summary
    assert await trained.classify_many(HARD[0]) == await plain.classify_many(HARD[0])


async def test_unlabelled_texts_are_never_shots_neighbors_or_traces(tiny_config):
    model = ScriptedModel(lambda prompt, name: [0.5])
    config = tiny_config.updated({"fitting.unlabelled_answers": 0, "gate.trigger_rate": 1})
    pool = [*POOL, *TEXTS, *(text.upper() for text in NEW_TEXTS)]
    classifier = await model.fit(
        TEXTS, LABELS, config=config, unlabelled=pool, validation=(NEW_TEXTS, NEW_LABELS)
    )
    others = classifier.fitted.data.other_texts
    assert {*others.unlabelled, *others.spare} == set(POOL)
    assert (await classifier.classify("tracking tracking")).neighbors
    assert not any(text in repr(model.prompts) for text in others.unlabelled)

    traces = await classifier.trace([*NEW_TEXTS, others.unlabelled[0]], [*NEW_LABELS, "billing"])
    assert len(traces) == len(NEW_TEXTS)
    with pytest.raises(InputError, match="learnt from all"):
        await classifier.trace(others.unlabelled[:2], ["billing"] * 2)


async def test_a_language_model_teaches_what_the_names_cannot(tiny_config, ucpof):
    names = dict(zip("xyz", WORDS.values(), strict=True))
    model = ScriptedModel(
        lambda prompt, name: [
            0.99 if asked(prompt).split()[:1] in ([w] for w in names.get(name, ())) else 1e-9
        ]
    )
    truth = ["xyz"[list(WORDS).index(label)] for label in HARD[1]]
    config = tiny_config.updated(
        {"fitting.unlabelled_answers": 150, "decision.trust_unmeasured": True, "embedder.prefix": PREFIX}
    )
    (await model.fit(label_set=["x", "y", "z"], config=config, unlabelled=POOL)).save("taught")
    assert len({asked(prompt) for prompt in model.prompts} & set(POOL)) == 150

    fitted = read_folder("taught")
    alone = Classifier(head_alone(fitted))
    assert await accuracy(alone, HARD[0], truth) > 0.95


@given(st.lists(st.text("abAB !", min_size=1, max_size=30).filter(str.strip), max_size=40), st.integers(0, 9))
def test_the_sample_is_bounded_and_the_same_when_drawn_again(texts, seed):
    with pytest.MonkeyPatch.context() as patch:
        for name, limit in (("MAX_TEXTS", 10), ("MAX_CHARACTERS", 100), ("MAX_TEXT_CHARACTERS", 20)):
            patch.setattr(pool, name, limit)
        sample = pool.draw(texts, texts[:3], seed)
        assert pool.draw(sample, texts[:3], seed) == sample
    assert len(set(map(text_hash, sample)) - set(map(text_hash, texts[:3]))) == len(sample) <= 10
    assert sum(map(len, sample)) <= 100


def test_the_discriminant_is_scikit_learns():
    vectors, labels = np.random.default_rng(0).normal(size=(60, 5)), np.arange(60) % 3
    weights, bias = discriminant(vectors, labels, 3, 0.4)
    expected = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.4).fit(vectors, labels)
    assert weights == pytest.approx(expected.coef_)
    assert bias + np.log(1 / 3) == pytest.approx(expected.intercept_)


async def test_what_cannot_use_unlabelled_texts_says_so(fast, tiny_config):
    few = await Classifier.fit(TEXTS, LABELS, config=fast, unlabelled=["the same"] * 100)
    assert "needs 30 different unlabelled texts, and has 1" in few.summary
    with pytest.raises(InputError, match=r"unlabelled\[1\]: the text is empty"):
        await Classifier.fit(TEXTS, LABELS, config=fast, unlabelled=["a", " "])
    with pytest.raises(ConfigError, match="kind=embedding"):
        await Classifier.fit(
            TEXTS, LABELS, config=tiny_config.updated({"prior.kind": "frequency"}), unlabelled=POOL
        )
    with pytest.raises(InputError, match="multiple-choice"):
        await Classifier.fit(choices=[], config=tiny_config, unlabelled=POOL)


@pytest.mark.parametrize(("examples", "unlabelled"), [(0, POOL), (3, POOL), (30, POOL), (30, ())])
async def test_texts_like_those_that_fit_no_label_abstain(fast, tmp_path, examples, unlabelled):
    texts, labels = messages(examples, seed=4)
    marks = [NO_LABEL, "Fits no label", "fits_no_label"] * 3
    (
        await Classifier.fit(
            texts + STRAYS[3:], labels + marks, label_set=list(WORDS), config=fast, unlabelled=unlabelled
        )
    ).save(tmp_path)
    async with Classifier.load(tmp_path) as classifier:
        assert classifier.labels == tuple(WORDS)
        strays, ordinary = await classifier.classify_many(STRAYS[:3]), await classifier.classify_many(POOL)
    for each in strays:
        assert (each.label, each.abstained, each.abstention_reason) == (NO_LABEL, True, "fits_no_label")
        assert each.confidence == each.probabilities[NO_LABEL] == max(each.probabilities.values())
    assert sum(strays[0].probabilities.values()) == pytest.approx(1)
    assert np.mean([each.abstained for each in ordinary]) < 0.1


async def test_an_accepted_answer_to_a_text_that_fits_no_label_counts_against_the_guarantee(fast, tmp_path):
    texts, labels = messages(300, seed=5)
    for name, truth in (
        ("clean", labels),
        ("mixed", [NO_LABEL if at % 4 else each for at, each in enumerate(labels)]),
    ):
        (await Classifier.fit(*messages(30, seed=4), config=fast, validation=(texts, truth))).save(
            tmp_path / name
        )
    assert tune(tmp_path / "clean", max_error=0.2).max_error == 0.2
    with pytest.raises(InputError, match="guarantee at most 20%"):
        tune(tmp_path / "mixed", max_error=0.2)
