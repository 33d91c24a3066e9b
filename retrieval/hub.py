"""Finds a model's files, in a folder or on the Hugging Face Hub, and keeps their loading quiet."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from retrieval.errors import RetrievalError, first_line

_SETTINGS = ["*.json", "*.txt", "*.model", "*.jinja"]
_OTHER_RUNTIMES = ["onnx/*", "openvino/*", "original/*", "runs/*", "consolidated*"]
_NO_WEIGHTS = re.compile(r"_(Pooling|Normalize|Dropout)$")
_LOADING = threading.Lock()


def locate(name: str, revision: str | None, *, weights: bool = True) -> tuple[Path, str | None]:
    """The model's folder and its commit (None for a folder of the user's). Downloads what is missing."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        return folder.resolve(), None
    if not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name, re.ASCII):
        raise RetrievalError(f"The model folder {name!r} does not exist.")
    try:
        folder = _snapshot(name, revision, ["*.safetensors"] if weights else [])
        if weights and (missing := _missing_weights(folder)):
            folder = _snapshot(name, folder.name, missing)
    except Exception as error:  # The hub client raises its own, httpx's and the system's errors.
        at = f" at revision {revision}" if revision else ""
        raise RetrievalError(
            f"The model {name!r}{at} is not a folder, is not cached, and could not be downloaded "
            f"({first_line(error)}). Check the name, the network and, for a gated model, HF_TOKEN."
        ) from error
    return folder, folder.name


@contextmanager
def quiet_loading() -> Iterator[None]:
    """transformers draws no progress bars in the block. Loads take turns, since its hook is global."""
    from transformers.utils.logging import set_tqdm_hook

    with _LOADING:
        previous = set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
        try:
            yield
        finally:
            set_tqdm_hook(previous)


def _missing_weights(folder: Path) -> list[str]:
    """Patterns for the .bin files of the modules that have no weights yet. Each module has its own format."""
    filled = {file.parent for suffix in ("safetensors", "bin") for file in folder.rglob(f"*.{suffix}")}
    if not filled:
        return ["*pytorch_model*.bin"]
    modules = {
        file.parent for file in folder.rglob("config.json") if not _NO_WEIGHTS.search(file.parent.name)
    }
    return [(module.relative_to(folder) / "pytorch_model*.bin").as_posix() for module in modules - filled]


def _snapshot(name: str, revision: str | None, weights: list[str]) -> Path:
    """A download draws bars only where HF_HUB_DISABLE_PROGRESS_BARS=0 asks for them."""
    from huggingface_hub import constants, hf_hub_download, snapshot_download
    from huggingface_hub.errors import EntryNotFoundError
    from huggingface_hub.utils.tqdm import tqdm

    class Hidden(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"disable": True})  # type: ignore[no-untyped-call]

    bars = None if constants.HF_HUB_DISABLE_PROGRESS_BARS is False else Hidden

    def fetch(offline: bool) -> Path:
        files: dict[str, Any] = {"allow_patterns": _SETTINGS + weights, "ignore_patterns": _OTHER_RUNTIMES}
        found = snapshot_download(name, revision=revision, local_files_only=offline, tqdm_class=bars, **files)
        return Path(found)

    # A commit never changes, so a cached one needs no network.
    if revision and re.fullmatch("[0-9a-f]{40}", revision):
        with suppress(OSError):
            folder = fetch(offline=True)
            if not weights or not _missing_weights(folder):
                return folder
    else:  # A caching mirror's API may name another commit for a branch than the one whose files it has.
        with suppress(EntryNotFoundError):
            config = hf_hub_download(name, "config.json", revision=revision, tqdm_class=bars)
            revision = Path(config).parent.name
    return fetch(offline=False)
