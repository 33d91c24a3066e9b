"""A fit replaces only what its folder held when it began."""

from pathlib import Path

import pytest

from tests.jobs.stand_in import Model, fit_stand_in
from tests.shell import Shell
from ucpof import Classifier
from ucpof.training.saving import write_folder

FIT = ("fit", "--labels", "labels.txt", "--config", "cpu", "--out", "out")


@pytest.fixture
def shell(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("labels.txt").write_text("red\ngreen\n")
    shell = Shell(capsys)
    shell.open_backend = Model().open
    return shell


@pytest.mark.parametrize(("held", "flags"), [(False, []), (False, ["--overwrite"]), (True, ["--overwrite"])])
def test_the_fit_that_ends_second_is_told_and_both_are_kept(shell, held, flags):
    other = fit_stand_in({})
    if held:
        shell(*FIT)
    Path("out-2").write_text("mine")

    async def open_after_the_other_has_saved(settings):
        write_folder(other, "out")
        return Model()

    shell.open_backend = open_after_the_other_has_saved
    result = shell(*FIT, *flags, status=2)
    assert f"This one was saved in {Path('out-3').resolve()}." in result.err
    assert "Saved the classifier" not in result.err
    assert Classifier.load("out").labels == other.model.scorer.labels
    assert (Classifier.load("out-3").labels, Path("out-2").read_text()) == (("red", "green"), "mine")


def test_overwrite_replaces_what_was_there_from_the_start_even_if_it_is_damaged(shell):
    write_folder(fit_stand_in({}), "out")
    Path("out/classifier.json").write_text("")
    assert "--overwrite" in shell(*FIT, status=2).err
    shell(*FIT, "--overwrite")
    assert Classifier.load("out").labels == ("red", "green")
