"""Opens the backend for the server at `model.url`."""

import asyncio

from ucpof.backends.protocol import Backend
from ucpof.backends.servers.chat import ChatBackend
from ucpof.backends.servers.connection import Connection
from ucpof.backends.servers.handshake import open_exact
from ucpof.backends.servers.listing import choose_model, list_models
from ucpof.backends.servers.stated import StatedBackend
from ucpof.backends.servers.watch import Server, Watched
from ucpof.config.settings import ModelSettings
from ucpof.errors import BackendError, ScoringError

# By what a server writes in its models' `owned_by`.
_KINDS = {"llamacpp": "llama-cpp", "vllm": "completions", "sglang": "completions"}


async def open_server(settings: ModelSettings) -> Backend:
    connection = await asyncio.to_thread(Connection, settings)
    try:
        return Watched(await _open(connection, settings), connection)
    except BaseException as error:
        await connection.aclose()
        if isinstance(error, ScoringError):  # No text of the user's is at fault yet.
            raise BackendError(str(error)) from None
        raise


async def _open(connection: Connection, settings: ModelSettings) -> Server:
    if settings.backend == "stated":
        return await StatedBackend.open(connection, settings)
    if settings.backend == "chat":
        return await ChatBackend.open(connection, settings)
    models, kind = await list_models(connection), str(settings.backend)
    if kind == "auto":
        kind = next((_KINDS[model.owned_by] for model in models if model.owned_by in _KINDS), "")
    if not kind:
        raise BackendError(
            f"The server at {connection.root} is not llama.cpp, vLLM or SGLang. Set model.backend to "
            "completions if it takes token ids, or to chat, which gives approximate scores."
        )
    return await open_exact(connection, settings, choose_model(models, settings.name, connection.root), kind)
