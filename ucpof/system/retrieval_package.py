"""The one door to the `retrieval` package, whose plain name a user's own file can shadow."""

from importlib.util import find_spec
from pathlib import Path

from ucpof.errors import SetupError


def _check_not_shadowed() -> None:
    spec = find_spec("retrieval")
    origin = spec.origin if spec else None
    if origin is None or not Path(origin).with_name("openmp.py").is_file():
        raise SetupError(
            f"ucpof needs its own package `retrieval`, but Python finds {origin or 'another or none'} under "
            "that name, which shadows it. Rename that file or folder, or run from another directory."
        )


_check_not_shadowed()

from retrieval import Index, RetrievalError  # noqa: E402
from retrieval.embedder import CHARACTERS_PER_TOKEN, Embedder  # noqa: E402
from retrieval.errors import first_line  # noqa: E402
from retrieval.files import atomic_file  # noqa: E402
from retrieval.hub import locate, quiet_loading  # noqa: E402

__all__ = [
    "CHARACTERS_PER_TOKEN",
    "Embedder",
    "Index",
    "RetrievalError",
    "atomic_file",
    "first_line",
    "locate",
    "quiet_loading",
]
