"""Keeps a result beside the question that it answers, which is how a benchmark resumes."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ucpof.storage import write_atomically


def recall(file: Path, asked: Any) -> Any:
    """What `keep` stored for the same question, or None."""
    stored = json.loads(file.read_text()) if file.exists() else {}
    return stored["found"] if stored.get("asked") == asked else None


def keep(file: Path, asked: Any, found: Any) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(file, json.dumps({"asked": asked, "found": found}, default=asdict).encode())
