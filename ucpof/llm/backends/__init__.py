"""The places where a language model can run, behind one protocol."""

from collections.abc import Awaitable, Callable

from ucpof.config.settings import ModelSettings
from ucpof.errors import ConfigError
from ucpof.llm.backends.protocol import Backend
from ucpof.system.threads import in_own_thread

# `open_backend`, or what a test or benchmark passes in its place.
OpenBackend = Callable[[ModelSettings], Awaitable[Backend]]


async def open_backend(settings: ModelSettings) -> Backend:
    if settings.url and settings.backend == "local":
        raise ConfigError("model.url is set, but model.backend is local. Set model.backend=auto.")
    if not settings.url and settings.backend not in ("auto", "local"):
        raise ConfigError(
            f"model.backend is {settings.backend}, but model.url is not set. Give the server's address "
            "and set model.name to its model, or set model.backend=auto to run the model here."
        )
    if not settings.url:
        return await in_own_thread(lambda: _load_local(settings))
    from ucpof.llm.backends.servers.opening import open_server

    return await open_server(settings)


def _load_local(settings: ModelSettings) -> Backend:
    from ucpof.llm.backends.local.engine import LocalEngine  # Importing torch takes seconds.

    return LocalEngine(settings)
