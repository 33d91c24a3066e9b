import re
from pathlib import Path

import pytest

from ucpof.cli import main
from ucpof.model.onnx_encoder import import_runtime

import_runtime()  # Before any test imports it with its telemetry on.


@pytest.fixture(scope="session")
def exported(tiny_folder, tmp_path_factory):
    """Shared by all tests, so change only a copy."""
    folder = tmp_path_factory.mktemp("exported") / "tickets-onnx"
    assert main(["export", str(tiny_folder), "--out", str(folder)]) == 0
    return folder


@pytest.fixture(scope="session")
def manual_lines():
    page = (Path(__file__).parents[2] / "docs/export.md").read_text(encoding="utf-8")
    return re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
