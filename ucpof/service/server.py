"""Runs the service as a process of its own: its socket, its signals and its garbage collector."""

import asyncio
import gc
import logging
import signal
import socket
import sys
import time
from contextlib import suppress
from types import FrameType

import uvicorn

from ucpof.errors import ConfigError
from ucpof.service.access import Access
from ucpof.service.app import Service
from ucpof.system.threads import release_memory

logger = logging.getLogger(__name__)

# Load balancers keep an idle connection for a minute, and fail a request if the server closes it first.
KEEP_ALIVE_SECONDS = 75
# For a request that is on its way over an open connection when the signal comes.
GRACE_SECONDS = 0.5
# For the 504 of a request whose deadline passes then.
LAST_REPLY_SECONDS = 0.25
MAX_OPEN_FILES = 10_240
# After each read or write, the event loop waits this long for a busy thread. Python's own is 5 ms.
SWITCH_SECONDS = 0.001


class Server(uvicorn.Server):
    def __init__(self, service: Service, drain: float) -> None:
        self._service, self._drain = service, drain
        super().__init__(
            uvicorn.Config(
                service.app,
                log_config=None,
                access_log=False,  # A mistaken client may put its text or its key in the address.
                ws="none",
                proxy_headers=False,
                timeout_keep_alive=KEEP_ALIVE_SECONDS,
            )
        )

    async def serve_on(self, listener: socket.socket) -> None:
        """Until it is told to exit. If the models cannot be opened, it stops and raises their error."""

        def stop_on_failure(task: asyncio.Task[None]) -> None:
            self.should_exit |= not task.cancelled() and task.exception() is not None

        async def open_models() -> None:
            await self._service.reloader.ready()

        opening = asyncio.create_task(open_models())
        opening.add_done_callback(stop_on_failure)
        await self.serve([listener])
        if not opening.cancel():
            opening.result()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._service.draining |= sig == signal.SIGTERM
        super().handle_exit(sig, frame)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """A load balancer learns of a SIGTERM only after the process does, and sends requests until then."""
        logger.info("Stopping, once the running requests are answered.")
        await asyncio.sleep(self._drain * self._service.draining)
        for server in self.servers:
            server.close()
        self._service.draining = self._service.closing = True
        await asyncio.sleep(GRACE_SECONDS if self.server_state.connections else 0)
        dropping = asyncio.create_task(self._drop_unread())
        await super().shutdown(sockets)
        dropping.cancel()

    async def _drop_unread(self) -> None:
        """uvicorn waits until every reply is read, which a client may never do."""
        await asyncio.sleep(max(self._service.last_deadline - time.monotonic(), 0) + LAST_REPLY_SECONDS)
        for connection in list(self.server_state.connections):
            connection.transport.abort()


def run(service: Service, host: str, port: int, drain: float) -> None:
    _allow_many_connections()
    sys.setswitchinterval(SWITCH_SECONDS)
    with bind(host, port, service.access) as listener:
        host, port = listener.getsockname()[:2]
        shown = f"[{host}]" if ":" in host else host
        logger.info("Listening on http://%s:%d. The models are loading.", shown, port)
        # uvicorn raises SIGTERM again once it has stopped, and a clean stop should exit with 0.
        server = Server(service, drain)
        signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
        if sys.platform != "win32":
            signal.signal(signal.SIGHUP, lambda *_: service.reloader.reload_soon())
        asyncio.run(server.serve_on(listener))


def bind(host: str, port: int, access: Access) -> socket.socket:
    try:
        found = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        family, *_, address = min(found, key=lambda each: each[0])  # IPv4, where a name has both.
        access.check_address(str(address[0]))
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise ConfigError(
            f"Cannot listen on {host}:{port}: {cause}. Choose another --host or --port."
        ) from None
    # asyncio does this only for a socket of its own. Without it, a reply's body waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def collect_and_freeze() -> None:
    """With torch loaded, a full collection stops every request for 0.25 s. It skips frozen objects."""
    gc.unfreeze()
    await release_memory()
    gc.freeze()


def _allow_many_connections() -> None:
    """A shell's limit is often below `serving.max_pending`, and then a client gets no 429, but nothing."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, MAX_OPEN_FILES)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
