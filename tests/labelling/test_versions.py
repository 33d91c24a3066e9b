"""A folder keeps its earlier versions, and no change or kill loses a label."""

import json
import os
import random
import shutil
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from scipy.stats import binomtest

from tests.leaks import holding, marked
from tests.sample_data import LABELS, NEW_LABELS, NEW_TEXTS, TEXTS
from ucpof import NO_LABEL, Classifier, FolderError, history, rollback, tune
from ucpof.storage.archive import ARCHIVE, MAX_EARLIER

RELEASED = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def fast(tiny_config):
    return tiny_config.updated({"fast_lane.max_loss": "all"})


@pytest.fixture
def quick(ucpof):
    """The classifier `fast`, which has validation rows and no language model."""
    ucpof.write("rows.csv", zip(*marked("row", 90), strict=True))
    settings = "--config", "tiny.toml", "--set", "fast_lane.max_loss=all"
    ucpof("fit", "examples.csv", "--out", "fast", "--validation", "rows.csv", *settings)
    return ucpof


def fingerprint(path):
    return Classifier.load(path).info.fingerprint


def test_history_says_what_each_change_was_and_each_version_loads(quick):
    quick.write("more.csv", [[NEW_TEXTS[0], "gifts"], [TEXTS[0], "billing"]])
    steps = {
        "Added the label 'gifts'; added 1 example; relabelled 1 example.": ["add", "fast", "more.csv"],
        "Renamed 'billing' to 'money'.": ["labels", "fast", "rename", "billing", "money"],
        "Merged 'money', 'gifts' into 'money'.": ["labels", "fast", "merge", "gifts", "--into", "money"],
        "Fitted; changed the name of 'money'.": ["refit", "fast"],
        "Tuned.": ["tune", "fast", "--review-rate", "0.5"],
        "Removed the label 'money'.": ["labels", "fast", "remove", "money"],
        "Rolled back to version 2.": ["rollback", "fast", 2],
    }
    seen = [fingerprint("fast")]
    for step in steps.values():
        quick(*step)
        seen.append(fingerprint("fast"))
    versions = quick("history", "fast", "--json").json
    assert [each["change"] for each in versions] == ["Fitted.", *steps]
    assert [each["number"] for each in versions if each["fitted"]] == [1, 5, 6]
    assert [fingerprint(f"fast@{each['number']}") for each in versions] == seen
    assert seen[-1] == seen[1]
    assert quick("history", "fast").out.splitlines()[-1].startswith("*   8")
    names = [file.name for file in Path("fast").rglob("*")]
    assert len(names) == len(set(names))
    assert "It keeps these: 1, 2," in quick("rollback", "fast", 9, status=2).err
    assert "cannot be changed" in quick("add", "fast@2", "more.csv", status=2).err


def test_a_rollback_restores_the_guarantee_and_sets_later_labels_aside(quick):
    assert "no earlier version" in quick("rollback", "fast", status=2).err
    quick("tune", "fast", "--max-error", "0.5")
    before, given = Classifier.load("fast"), [[NEW_TEXTS[0], "delivery"], [TEXTS[0], "billing"]]
    quick("labels", "fast", "rename", "shipping", "delivery")
    quick("add", "fast", quick.write("more.csv", given))
    later = fingerprint("fast")
    assert "not learnt: 2." in quick("rollback", "fast", 2).out
    after = Classifier.load("fast")
    assert (after.info, after.examples) == (before.info, before.examples)
    assert after.error_guarantee == 0.5
    assert dict(after.set_aside) == {NEW_TEXTS[0]: "shipping", TEXTS[0]: "billing"}

    quick("rollback", "fast")
    assert fingerprint("fast") == later
    quick("rollback", "fast")
    for at in range(MAX_EARLIER + 2):
        tune("fast", review_rate=(at + 1) / 20)
    assert [each.number for each in history("fast")] == list(range(9, 20))
    quick("history", "fast", "--set-aside", "aside.csv")
    assert "1 added, 1 relabelled" in quick("add", "fast", "aside.csv").out
    assert Classifier.load("fast").set_aside == []
    assert "Nothing changed" in quick("add", "fast", "more.csv").out


def test_a_refit_is_compared_with_the_last_fitted_version_however_old(quick):
    right = quick("evaluate", "fast", "rows.csv", "--json").json["accuracy"]
    for text in TEXTS[: MAX_EARLIER + 1]:
        quick("add", "fast", quick.write("wrong.csv", [[text, "account_access"]]))
    assert [each.number for each in history("fast")] == [1, *range(3, 13)]
    said = quick("refit", "fast").out
    assert f"{right:.1%} right before" in said
    assert "worse beyond chance" in said
    assert "version 1," in said


def test_compare_lists_the_answers_that_were_fixed_and_broken(quick):
    quick("add", "fast", quick.write("wrong.csv", [[text, "billing"] for text in TEXTS[:8]]))
    quick("labels", "fast", "rename", "billing", "money")
    right = []
    for version in 1, 2:
        quick("classify", f"fast@{version}", "labelled.csv", "--out", f"{version}.csv")
        rows = quick.read(f"{version}.csv")
        right.append({row["text"] for row in rows if row["label"] == row["predicted_label"]})
    quick.write("all.csv", zip(TEXTS + NEW_TEXTS, LABELS + NEW_LABELS, strict=True))
    found = quick("compare", "fast@1", "fast", "all.csv", "--json").json
    fixed, broken = ({row["text"] for row in found[key]} for key in ("fixed", "broken"))
    assert (fixed, broken) == (right[1] - right[0], right[0] - right[1])
    assert broken
    assert (found["texts"], found["left_out"], found["accuracy_before"]) == (24, 30, len(right[0]) / 24)
    assert found["p_value"] == pytest.approx(binomtest(len(fixed), len(fixed | broken)).pvalue)
    assert f"fixes {len(broken)} and breaks {len(fixed)}" in quick("compare", "fast", "fast@1", "all.csv").out
    assert "neither classifier has learnt" in quick("compare", "fast@1", "fast", "examples.csv", status=2).err


def test_a_removed_text_goes_from_every_version_even_if_the_present_one_lacks_it(ucpof):
    texts, labels = marked("late", 3)
    ucpof("add", "tickets", ucpof.write("more.csv", zip(texts, labels, strict=True)))
    ucpof("refit", "tickets", "--set", "shots.count=0")
    ucpof("fit", "examples.csv", "--out", "tickets", "--overwrite", "--config", "tiny.toml")
    vector = Classifier.load("tickets@2").fitted.data.vectors[30].tobytes()
    assert holding("tickets", vector)
    assert holding("tickets", "zqlate0zq")
    ucpof("add", "tickets", ucpof.write("gone.csv", [texts[:1]], ["text"]), "--remove")
    assert holding("tickets", "zqlate0zq", vector) == set()
    assert len(history("tickets")) == 4
    ucpof("rollback", "tickets", 3)
    assert [text for text, _ in Classifier.load("tickets").examples] == TEXTS + texts[1:]
    ucpof("classify", "tickets", "--text", NEW_TEXTS[0])
    ucpof("refit", "tickets")


def test_a_version_whose_prompt_shows_a_removed_text_goes(ucpof):
    shot = Classifier.load("tickets").fitted.data.shots[0].text
    said = ucpof("add", "tickets", ucpof.write("gone.csv", [[shot]], ["text"]), "--remove").err
    assert "Version 1 cannot do without" in said
    assert holding("tickets", shot) == set()


@pytest.mark.parametrize("name", ["classifier-1", "classifier-3", "multi-label-4"])
def test_a_released_folder_gets_versions_from_its_first_change(ucpof, name):
    shutil.copytree(RELEASED / name, "old")
    before = Classifier.load("old")
    assert [each.number for each in history("old")] == [1]
    ucpof("labels", "old", "rename", before.labels[0], "first")
    assert Classifier.load("old").info.needs_refit == before.info.needs_refit
    assert Classifier.load("old@1").info == before.info
    rollback("old")
    assert (Classifier.load("old").info, Classifier.load("old").examples) == (before.info, before.examples)


def test_the_versions_of_a_private_folder_are_private(ucpof):
    ucpof("labels", "tickets", "rename", "billing", "money")
    for file in Path("tickets").glob("[!.]*"):
        file.chmod(0o600)
    ucpof("labels", "tickets", "rename", "money", "cash")
    archive = Path("tickets", ARCHIVE)
    assert [path.stat().st_mode & 0o777 for path in (archive, archive / "versions.json")] == [0o700, 0o600]


def test_a_damaged_list_of_versions_costs_nothing_else(ucpof):
    ucpof("labels", "tickets", "rename", "billing", "money")
    Path("tickets", ARCHIVE, "versions.json").write_text("{")
    assert "list of versions in tickets is damaged" in ucpof("history", "tickets", status=2).err
    assert "are lost" in ucpof("labels", "tickets", "rename", "money", "cash").err
    assert len(history("tickets")) == 2


def test_an_unfinished_job_waits_out_a_rename_and_resumes_after_the_rollback(ucpof, monkeypatch):
    job = "classify", "tickets", "labelled.csv", "--out", "answers.jsonl"
    with monkeypatch.context() as patch:
        patch.setattr("ucpof.jobs.job.write_rows", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        ucpof(*job, status=130)
    ucpof.write("groups.csv", [["billing", "money"]], ["label", "group"])
    for change in ["rename", "billing", "money"], ["update", "groups.csv"]:
        ucpof("labels", "tickets", *change)
        assert "before it was changed" in ucpof(*job, status=2).err
        ucpof("rollback", "tickets")
    assert "Resuming: 24 of 24" in ucpof(*job).err
    answers = map(json.loads, Path("answers.jsonl").read_text().splitlines())
    assert {each["predicted_label"] for each in answers} == set(LABELS)


class Killed(BaseException):
    pass


@contextmanager
def killed_after(steps):
    """From then on no file is touched, not even by a clean-up."""
    left = [steps]

    def dying(call):
        def step(target, *rest, **options):
            left[0] -= 1
            if left[0] < 0 and not str(target).endswith(".ucpof-lock"):
                raise Killed
            return call(target, *rest, **options)

        return step

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        for name in "replace", "unlink", "fsync":
            patch.setattr(os, name, dying(getattr(os, name)))
        yield


async def random_change(classifier, generator, fresh, step):
    """Makes it in memory, and gives the examples that it should leave, and the texts that it removed."""
    labels, examples = list(classifier.labels), dict(classifier.examples)
    kind = generator.choice(["add", "add", "rename", "merge", "drop", "remove", "refit"])
    one, other = generator.sample(labels, 2)
    if kind == "rename":
        await classifier.rename_label(one, f"name {step}")
        return {text: f"name {step}" if own == one else own for text, own in examples.items()}, []
    if kind in ("merge", "drop") and len(labels) > 2:
        await (classifier.merge_labels([one], other) if kind == "merge" else classifier.remove_label(one))
        other = other if kind == "merge" else NO_LABEL
        return {text: other if own == one else own for text, own in examples.items()}, []
    if kind == "remove" and (late := [text for text in examples if text not in TEXTS]):
        await classifier.remove(gone := [generator.choice(late)])
        return {text: own for text, own in examples.items() if text not in gone}, gone
    if kind == "refit":
        await classifier.refit()
        return examples, []
    given = {fresh.pop(): one, fresh.pop(): f"new {step}", generator.choice(TEXTS[::4]): other}
    await classifier.add(list(given), list(given.values()))
    return examples | given, []


@pytest.mark.parametrize("seed", range(4))
async def test_no_sequence_of_changes_and_kills_loses_a_label(fast, tmp_path, seed):
    generator, fresh = random.Random(seed), marked("late", 60)[0]
    (await Classifier.fit(TEXTS, LABELS, config=fast)).save(tmp_path)
    states, given, removed = {1: dict(zip(TEXTS, LABELS, strict=True))}, set(TEXTS), []
    for step in range(20):
        numbers, kill = [each.number for each in history(tmp_path)], generator.randrange(90)
        before, gone, back = Classifier.load(tmp_path), [], generator.random() < 0.25 and numbers[:-1]
        if back:
            expected = states[target := generator.choice(back)]
            with killed_after(kill):
                rollback(tmp_path, target)
        else:
            expected, gone = await random_change(changed := Classifier.load(tmp_path), generator, fresh, step)
            with killed_after(kill):
                changed.save(tmp_path)
            if gone:  # Whoever has to erase a text repeats a command that was killed.
                await (changed := Classifier.load(tmp_path)).remove(gone)
                changed.save(tmp_path)

        after, versions, removed = Classifier.load(tmp_path), history(tmp_path), removed + gone
        saved = versions[-1].number > numbers[-1]
        assert dict(after.examples) == (expected if saved else dict(before.examples))
        states[versions[-1].number] = dict(after.examples)
        states = {n: {t: own for t, own in state.items() if t not in gone} for n, state in states.items()}
        for version in versions:
            assert dict(Classifier.load(version.path).examples) == states[version.number]

        kept = dict(after.examples) | dict(after.set_aside)
        given = given.union(kept).difference(gone)
        assert kept.keys() == given
        assert not holding(tmp_path, *(text.split()[0] for text in removed))
        if back and saved:  # What is set aside has the label that it had, under its name in this version.
            names = {spec.label: {spec.label, *spec.former} for spec in after.fitted.labels}
            had = dict(before.examples) | dict(before.set_aside)
            for text in had.keys() - expected.keys():
                assert had[text] in names.get(kept[text], {kept[text]})
        assert len(versions) <= MAX_EARLIER + 1
    assert (await Classifier.load(tmp_path).classify(TEXTS[0])).probabilities


async def test_the_async_calls_are_the_blocking_ones(own_folder):
    tune(own_folder, threshold=-3)
    assert "Restored version 1" in await Classifier.rollback(own_folder)
    assert await Classifier.history(own_folder) == history(own_folder)
    with pytest.raises(FolderError, match="does not exist"):
        await Classifier.history(own_folder / "nowhere")
