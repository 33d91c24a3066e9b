"""The HTTP service. Only its modules need the serve extra; this one imports without it."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ucpof.service.limits import MAX_LOG_BYTES, Limits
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
    log: str | os.PathLike[str] | None = None,
    max_log_bytes: int = MAX_LOG_BYTES,
) -> "FastAPI":
    """The app that `ucpof serve` runs, to run or mount yourself. `overrides` are as in `Classifier.load`.

    The folder is read now. The models open when the app starts, or else at its first request.
    """
    require_extra()
    from ucpof.service.access import Access
    from ucpof.service.app import Service
    from ucpof.service.log import TrafficLog
    from ucpof.service.reloader import Reloader

    limits = Limits(max_texts, max_body_bytes, timeout)
    reloader, access = Reloader(path, overrides or {}, limits.timeout), Access(public, show_examples)
    return Service(reloader, limits, access, None if log is None else TrafficLog(log, max_log_bytes)).app


def require_extra() -> None:
    for module in ("fastapi", "prometheus_client", "uvicorn"):
        import_extra(module, "serve")
