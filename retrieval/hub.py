"""Finds a model's files, in a folder or on the Hugging Face Hub, and says which revision they are."""

import re
from contextlib import suppress
from pathlib import Path

from retrieval.errors import RetrievalError, first_line

_SETTINGS = ["*.json", "*.txt", "*.model", "*.jinja"]
_OTHER_RUNTIMES = ["onnx/*", "openvino/*", "original/*", "runs/*", "consolidated*"]


def locate(name: str, revision: str | None, *, weights: bool = True) -> tuple[Path, str | None]:
    """The model's folder and its commit (None for a folder of the user's). Downloads what is missing."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        return folder.resolve(), None
    if not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name, re.ASCII):
        raise RetrievalError(f"The model folder {name!r} does not exist.")
    try:
        folder = _snapshot(name, revision, ["*.safetensors"] if weights else [])
        if weights and not any(folder.rglob("*.safetensors")):
            folder = _snapshot(name, folder.name, ["*pytorch_model*.bin"])
    except Exception as error:  # The hub client raises its own, httpx's and the system's errors.
        at = f" at revision {revision}" if revision else ""
        raise RetrievalError(
            f"The model {name!r}{at} is not a folder, is not cached, and could not be downloaded "
            f"({first_line(error)}). Check the name, the network and, for a gated model, HF_TOKEN."
        ) from error
    return folder, folder.name


def _snapshot(name: str, revision: str | None, weights: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    def fetch(offline: bool) -> Path:
        return Path(
            snapshot_download(
                name,
                revision=revision,
                allow_patterns=_SETTINGS + weights,
                ignore_patterns=_OTHER_RUNTIMES,
                local_files_only=offline,
            )
        )

    # A commit never changes, so a cached one needs no network.
    if revision and re.fullmatch("[0-9a-f]{40}", revision):
        with suppress(OSError):
            folder = fetch(offline=True)
            if not weights or any(folder.rglob("*.safetensors")) or any(folder.rglob("*.bin")):
                return folder
    return fetch(offline=False)
