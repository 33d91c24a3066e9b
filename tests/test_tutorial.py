"""Runs the tutorial's commands as they are written, with the real embedder."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.shell import Shell
from ucpof import Classifier

pytestmark = pytest.mark.real_model


def test_the_tutorial_leads_from_an_export_to_a_guarantee(pytestconfig, tmp_path, monkeypatch, capsys):
    page = (pytestconfig.rootpath / "docs/tutorial.md").read_text(encoding="utf-8")
    monkeypatch.chdir(shutil.copytree(pytestconfig.rootpath / "examples/tutorial", tmp_path / "tutorial"))
    for command, shown in re.findall(r"^\$ (.+)\n([^$`\n]*)", page, re.MULTILINE):
        program, *arguments = shlex.split(command)
        if program == "python":
            subprocess.run([sys.executable, *arguments], check=True)
            continue
        result = Shell(capsys)(*arguments)
        assert shown
        assert wording(shown) in wording(result.out + result.err), command
    assert Classifier.load("tickets").error_guarantee == 0.1


def wording(text):
    """Figures differ between processors."""
    return re.sub(r"[\d., ]+", " ", text)
