"""The package as pip installs it, away from the checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.sample_data import LABELS, TEXTS

SOURCES = ("ucpof", "retrieval", "configs", "pyproject.toml", "README.md", "LICENSE")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def as_wheel(source):
    run(
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        ".",
        cwd=source,
    )
    return next(source.glob("*.whl"))


def as_git_url(source):
    for step in (
        "init",
        "add .",
        "-c user.name=test -c user.email=test -c commit.gpgsign=false commit -m all",
    ):
        run("git", *step.split(), cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [as_wheel, as_git_url])
def test_it_finds_its_presets_fits_classifies_and_reports(package, pytestconfig, tiny_config, tmp_path):
    (source := tmp_path / "source").mkdir()
    for path in (pytestconfig.rootpath / name for name in SOURCES):
        (shutil.copytree if path.is_dir() else shutil.copy)(path, source / path.name)
    flags = ["--no-deps", "--no-build-isolation", "--no-index", "--target", tmp_path / "site"]
    run(sys.executable, "-m", "pip", "install", *flags, package(source))
    shutil.rmtree(source)

    (tmp_path / "examples.csv").write_text("\n".join(["text,label", *map("{},{}".format, TEXTS, LABELS)]))
    models = [
        "--set",
        f"model.name={tiny_config.model.name}",
        "--set",
        f"embedder.name={tiny_config.embedder.name}",
    ]
    commands = [
        [
            "fit",
            "examples.csv",
            "--out",
            "tickets",
            "--config",
            "cpu-large",
            "--set",
            "fitting.traces=4",
            *models,
        ],
        ["tune", "tickets", "--report", "report.html"],
        ["classify", "tickets", "--text", TEXTS[0]],
    ]
    script = (
        "import retrieval, ucpof.cli\n"
        f"assert [ucpof.cli.main(command) for command in {commands}] == [0, 0, 0]\n"
        "print(ucpof.__file__, retrieval.__file__, sep='\\n')"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    *_, label, first, second = run(sys.executable, "-c", script, cwd=tmp_path, env=environment).splitlines()
    assert label == LABELS[0]
    assert all(path.startswith(str(tmp_path / "site")) for path in (first, second))
    assert run(tmp_path / "site/bin/ucpof", "--version", cwd=tmp_path, env=environment).startswith("ucpof 0.")
