"""The places where a language model can run, behind one protocol."""

from collections.abc import Awaitable, Callable

from ucpof.backends.protocol import Backend
from ucpof.config.model import ModelSettings
from ucpof.threads import in_own_thread


async def _open_local(settings: ModelSettings) -> Backend:
    def load() -> Backend:
        from ucpof.backends.local.engine import LocalEngine  # Importing torch takes seconds.

        return LocalEngine(settings)

    return await in_own_thread(load)


BACKENDS: dict[str, Callable[[ModelSettings], Awaitable[Backend]]] = {"local": _open_local}


async def open_backend(settings: ModelSettings) -> Backend:
    return await BACKENDS[settings.backend](settings)
