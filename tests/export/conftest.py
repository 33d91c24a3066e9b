import re
from copy import deepcopy
from pathlib import Path

import pytest

from ucpof.cli import main
from ucpof.export.body import trace_body
from ucpof.model.onnx_encoder import import_runtime

import_runtime()  # Before any test imports it with its telemetry on.


@pytest.fixture(scope="session", autouse=True)
def _each_embedder_is_converted_once():
    """torch takes seconds even for a tiny one."""
    graphs = {}

    def remembered(encoder, *, leading):
        key = leading, *(weight.detach().numpy().tobytes() for weight in encoder.weights().values())
        if key not in graphs:
            graphs[key] = trace_body(encoder, leading=leading)
        return deepcopy(graphs[key])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ucpof.export.exporting.trace_body", remembered)
        yield


@pytest.fixture(scope="session")
def exported(tiny_folder, tmp_path_factory):
    """Shared by all tests, so change only a copy."""
    folder = tmp_path_factory.mktemp("exported") / "tickets-onnx"
    assert main(["export", str(tiny_folder), "--out", str(folder)]) == 0
    return folder


@pytest.fixture(scope="session")
def manual_lines():
    page = (Path(__file__).parents[2] / "docs/guides/export.md").read_text(encoding="utf-8")
    return re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
