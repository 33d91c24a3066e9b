"""Keeps a result beside the question that it answers, which is how a benchmark resumes."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ucpof.system.files import write_atomically


def recall(file: Path, asked: Any) -> Any:
    """What `keep` stored for the same question, or None."""
    stored = _read(file)
    return stored["found"] if stored.get("asked") == asked else None


def kept(file: Path) -> Any:
    """What `keep` stored, whatever the question was."""
    return _read(file).get("found")


def keep(file: Path, asked: Any, found: Any) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(file, json.dumps({"asked": asked, "found": found}, default=asdict).encode())


def _read(file: Path) -> dict[str, Any]:
    return json.loads(file.read_text()) if file.exists() else {}
