"""Runs SetFit and cappr in their own environment, which is installed on first use."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

_ROOT = Path(__file__).parents[2]


def ask(peer: str, job: dict[str, Any], runs: Path) -> dict[str, Any]:
    """Gives `job` to the module `peer`, and returns what that found."""
    python = environment(runs)
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch, "job.json")).write_text(json.dumps(job))
        command = [python, "-m", f"benchmarks.peers.{peer}", file]
        subprocess.run(command, cwd=_ROOT, check=True, stdout=sys.stderr)
        return json.loads(file.read_text())


def environment(runs: Path) -> Path:
    """Its Python."""
    folder = runs.resolve() / "peers"
    python, stamp = folder / "bin/python", folder / "installed"
    requirements = Path(__file__).with_name("requirements.txt")
    if not stamp.exists() or stamp.read_text() != requirements.read_text():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        install = ["install", "--quiet", "-c", _ROOT / "constraints.txt", "-r", requirements]
        subprocess.run([python, "-m", "pip", *install], check=True, stdout=sys.stderr)
        stamp.write_text(requirements.read_text())
    return python
