"""A chat server that replays a language model's recorded answers, for tests and benchmarks.

    python -m benchmarks.replay_server ANSWERS.jsonl [--written FILE] --port N

Both files hold rows of `text` and `label`, or `labels` in multi-label. It speaks OpenAI's chat route on
loopback, and has no log-probabilities. A request about a text of ANSWERS gets that row's label, and any other
the first label that it offers. A request to write examples gets those of FILE, or none.
"""

import argparse
import hashlib
import json
import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from ucpof.data.labels import derive_name

Row = Mapping[str, Any]

_ASKED = re.compile(r"^(?:Text|Question):\s(.*?)\n(?:Labels?|Answer):", re.DOTALL | re.MULTILINE)
_WRITE = re.compile(r"^Write (\d+) .*^Label: ([^\n]*)", re.DOTALL | re.MULTILINE)
_LISTED = re.compile(r"The labels are:(?:\n-)? ([^\n,:]+)|one of these[^:\n]*: ([^\n;]+)")
# A prompt may hold only the start of a text. A shorter start than this says too little about which.
_MIN_START = 40


class Replay:
    """The chat route, as a function from a request's body to the reply's. `requests` has all so far."""

    def __init__(self, answers: Iterable[Row], written: Iterable[Row] = ()) -> None:
        self._answers = {_key(row["text"]): _names(row) for row in answers}
        self._written = [(row["text"], _names(row)) for row in written]
        # Clients keep replies by the model's name, so other answers need another name.
        self.model = f"replay-{hashlib.sha256(repr((self._answers, self._written)).encode()).hexdigest()[:8]}"
        self.requests: list[Row] = []

    def __call__(self, body: Row) -> dict[str, Any]:
        self.requests.append(body)
        contents = [_content(message) for message in body["messages"]]
        schema = body.get("response_format", {}).get("json_schema", {}).get("schema", {})
        field, shape = next(iter(schema.get("properties", {}).items()), ("", {}))
        if write := _WRITE.search(contents[-1]):
            texts = [text for text, names in self._written if _key(write[2]) in map(_key, names)]
            values, joint = texts[: int(write[1])], "\n"
        else:
            offered = shape.get("items", shape).get("enum") or _first_listed("\n".join(contents))
            spelt = {_key(name): name for name in offered}
            found = self._find(contents[-1])
            values, joint = offered[:1] if found is None else [spelt.get(_key(n), n) for n in found], "; "
        content = joint.join(values)
        if field:
            content = json.dumps({field: values if shape.get("type") == "array" else content})
        read, wrote = (len(re.findall(r"\w+|\S", text)) for text in (" ".join(contents), content))
        message = {"role": "assistant", "content": content}
        return {
            "object": "chat.completion",
            "model": self.model,
            "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": read, "completion_tokens": wrote, "total_tokens": read + wrote},
        }

    def _find(self, message: str) -> list[str] | None:
        """The labels of the text that is asked about. Examples come before it, and may be known too."""
        if not (asked := _ASKED.findall(message)):
            whole = _key(message)
            within = [text for text in self._answers if text in whole]
            last = max(within, key=lambda text: (whole.rfind(text) + len(text), len(text)), default=None)
            return self._answers[last] if last else None
        if (text := _key(asked[-1])) in self._answers or len(text) < _MIN_START:
            return self._answers.get(text)
        return next((names for known, names in self._answers.items() if known.startswith(text)), None)


def _key(text: str) -> str:
    return "".join(text.replace("_", " ").split()).casefold()


def _names(row: Row) -> list[str]:
    return [derive_name(label) for label in (row["labels"] if "labels" in row else [row["label"]])]


def _content(message: Row) -> str:
    content = message["content"]
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def _first_listed(prompt: str) -> list[str]:
    found = _LISTED.search(prompt)
    return [found[1] or found[2] if found else "yes"]


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    server: "_Server"

    def handle(self) -> None:
        with suppress(OSError):  # A client may hang up at any time.
            super().handle()

    def do_GET(self) -> None:
        self._send(200, {"object": "list", "data": [{"id": self.server.replay.model, "object": "model"}]})

    def do_POST(self) -> None:
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not self.path.endswith("/chat/completions"):
            return self._send(404, {"error": {"message": "There is only /v1/chat/completions."}})
        try:
            reply = self.server.replay(json.loads(content))
        except (ValueError, LookupError, TypeError, AttributeError):
            return self._send(400, {"error": {"message": "That is no chat request."}})
        return self._send(200, reply)

    def _send(self, status: int, body: Row) -> None:
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_: object) -> None:
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, replay: Replay, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.replay, self.url = replay, f"http://127.0.0.1:{self.server_port}"


@contextmanager
def serving(replay: Replay, port: int = 0) -> Iterator[str]:
    """Serves in a thread, and gives the address."""
    with _Server(replay, port) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.url
        finally:
            server.shutdown()


def read(path: Path | None) -> list[Row]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()] if path else []


def main() -> None:
    parser = argparse.ArgumentParser(description="Replay a language model's recorded answers.")
    parser.add_argument("answers", metavar="ANSWERS.jsonl", type=Path)
    parser.add_argument("--written", metavar="FILE", type=Path, help="examples to give when asked to write")
    parser.add_argument("--port", type=int, required=True, help="0 takes a free one")
    args = parser.parse_args()
    with _Server(Replay(read(args.answers), read(args.written)), args.port) as server:
        print(f"Replaying at {server.url}", flush=True)
        with suppress(KeyboardInterrupt):
            server.serve_forever()


if __name__ == "__main__":
    main()
