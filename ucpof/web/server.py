"""Serves the page on loopback, and opens it in a browser."""

import html
import os
import socket
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn

from ucpof.errors import ConfigError
from ucpof.tables import TableOptions
from ucpof.web.access import new_key
from ucpof.web.actions.start import open_file
from ucpof.web.app import create_app
from ucpof.web.session import open_session
from ucpof.web.workspace import Settings

HOST, USUAL_PORT = "127.0.0.1", 8765
_OPENING_SECONDS = 30


@contextmanager
def serving(
    folder: Path, file: Path | None, options: TableOptions, settings: Settings, port: int | None
) -> Iterator[str]:
    """Gives the link. Its key is in the part after #, which a browser sends to no server."""
    with _listen(port) as listener, open_session(folder, settings) as session:
        open_file(session, file, options)
        config = uvicorn.Config(
            create_app(session, key := new_key()),
            log_config=None,
            log_level="critical",  # The app says itself what went wrong.
            ws="none",
            lifespan="off",
            proxy_headers=False,
            timeout_graceful_shutdown=5,
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), name="ucpof-page", daemon=True)
        thread.start()
        try:
            yield f"http://{HOST}:{listener.getsockname()[1]}/#key={key}"
        finally:
            server.should_exit = True
            thread.join()


def _listen(port: int | None) -> socket.socket:
    """With the same port as last time, a tab that is still open finds the page again."""
    try:
        listener = socket.create_server((HOST, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        cause = str(error.strerror).partition(" (while")[0]
        raise ConfigError(f"Cannot listen on port {port}: {cause}. Choose another --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or a reply's body waits 40 ms.
    return listener


@contextmanager
def opening_browser(link: str) -> Iterator[None]:
    """By way of a private, short-lived file, since other users can read a browser's command line."""
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        yield
        return
    with tempfile.TemporaryDirectory(prefix="ucpof-") as folder:
        path = Path(folder, "open.html")
        path.write_text(f'<meta http-equiv="refresh" content="0;url={html.escape(link)}">', encoding="utf-8")
        threading.Thread(target=webbrowser.open, args=(path.as_uri(),), daemon=True).start()
        removal = threading.Timer(_OPENING_SECONDS, path.unlink, kwargs={"missing_ok": True})
        removal.start()
        try:
            yield
        finally:
            removal.cancel()
