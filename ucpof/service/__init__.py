"""The HTTP service. Only its modules need the serve extra; this one imports without it."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ucpof.service.limits import Limits
from ucpof.system.extras import import_extra

if TYPE_CHECKING:
    from fastapi import FastAPI


def create_app(
    path: str | os.PathLike[str],
    overrides: Mapping[str, Any] | None = None,
    *,
    max_texts: int = Limits.max_texts,
    max_body_bytes: int = Limits.max_body_bytes,
    timeout: float = Limits.timeout,
    public: bool = False,
    show_examples: bool = False,
) -> "FastAPI":
    """The app that `ucpof serve` runs, to run or mount yourself. `overrides` are as in `Classifier.load`.

    The folder is read now. The models open when the app starts, or else at its first request.
    """
    require_extra()
    from ucpof.service.access import Access
    from ucpof.service.app import Service
    from ucpof.service.reloader import Reloader

    limits = Limits(max_texts, max_body_bytes, timeout)
    return Service(Reloader(path, overrides or {}, limits.timeout), limits, Access(public, show_examples)).app


def require_extra() -> None:
    for module in ("fastapi", "prometheus_client", "uvicorn"):
        import_extra(module, "serve")
