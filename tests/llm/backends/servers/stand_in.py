"""An HTTP server on loopback that hands each request to a function, and fails as networks do."""

import json
import socket
import struct
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FAULTS = ("reset", "429", "503", "stall", "cut", "cut_unannounced")


@dataclass(frozen=True)
class Reply:
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)
    reason: str | None = None


@dataclass(frozen=True)
class Call:
    path: str
    body: dict | None
    authorization: str | None


class StandIn:
    """`api(path, body)` gives a reply or just its body. `fault()` names one of FAULTS, or none."""

    def __init__(self, api, fault=lambda: None):
        self.api, self.fault = api, fault
        self.calls, self.sockets = [], set()
        self.port = self.connections = 0

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def start(self):
        self._server = _Server(("127.0.0.1", self.port), _Handler)
        self._server.stand_in, self.port = self, self._server.server_port
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.01,))
        self._thread.start()
        return self

    def stop(self):
        self._server.shutdown()
        self._thread.join()
        self._server.socket.close()
        for connection in list(self.sockets):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self._server.server_close()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


class _Server(ThreadingHTTPServer):
    request_queue_size = 256
    daemon_threads = False

    def process_request(self, request, address):
        self.stand_in.sockets.add(request)
        self.stand_in.connections += 1
        super().process_request(request, address)

    def shutdown_request(self, request):
        request.close()  # With no shutdown first, so that a reset arrives as one.
        self.stand_in.sockets.discard(request)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):
            super().handle()

    def do_GET(self):
        stand_in, length = self.server.stand_in, int(self.headers.get("Content-Length", 0))
        if len(content := self.rfile.read(length)) < length:
            raise ConnectionError
        call = Call(self.path, json.loads(content) if content else None, self.headers["Authorization"])
        stand_in.calls.append(call)
        fault = stand_in.fault()
        if fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            raise ConnectionError
        if fault == "stall":
            self.rfile.read()  # Until the client hangs up.
            raise ConnectionError
        if fault in ("429", "503"):
            reply = Reply({"error": {"message": "Busy"}}, int(fault), {"Retry-After": "0"})
        else:
            reply = stand_in.api(call.path, call.body)
        self._send(reply if isinstance(reply, Reply) else Reply(reply), fault)

    do_POST = do_GET

    def _send(self, reply, fault):
        content = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        length = {"Connection": "close"} if fault == "cut_unannounced" else {"Content-Length": len(content)}
        self.send_response(reply.status, reply.reason)
        for name, value in ({"Content-Type": "application/json"} | length | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if fault in ("cut", "cut_unannounced"):
            self.close_connection, content = True, content[: len(content) // 2]
        self.wfile.write(content)

    def log_message(self, *_):
        pass
