"""Answers as vLLM does, with made-up values, after a fixed wait. It runs no model and has no queue.

The first part of a request's path is the wait in seconds, as in `/0.2/v1/completions`.
"""

import asyncio
import json
import random
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


@contextmanager
def stand_in(model: str) -> Iterator[str]:
    """Its address. It has its own process, so its time and memory are not counted as the client's."""
    with subprocess.Popen([sys.executable, __file__, model], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.terminate()


def complete(body: dict[str, Any]) -> dict[str, Any]:
    """The same prompt always gets the same values."""
    choices = []
    for index, prompt in enumerate(body["prompt"]):
        tokens = body.get("logprob_token_ids") or range(body["logprobs"])
        slope = random.Random(sum(prompt)).uniform(0.5, 2)
        top = {f"token_id:{token}": -1 - slope * (token % 50) / 4 for token in tokens}
        values = {"token_logprobs": [max(top.values())], "top_logprobs": [top]}
        choices.append({"index": index, "logprobs": values})
    return {"choices": choices}


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    card = {"id": sys.argv[1], "owned_by": "vllm", "max_model_len": 8192}
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            first, *headers = (await reader.readuntil(b"\r\n\r\n")).decode().lower().splitlines()
            length = sum(int(line.split(":")[1]) for line in headers if line.startswith("content-length"))
            content = await reader.readexactly(length)
            _, seconds, route = first.split()[1].split("/", 2)
            await asyncio.sleep(float(seconds))
            status, reply = {"v1/models": (200, {"data": [card]})}.get(route, (404, {}))
            if route == "v1/completions":
                status, reply = 200, complete(json.loads(content))
            sent = json.dumps(reply).encode()
            writer.write(b"HTTP/1.1 %d \r\nContent-Length: %d\r\n\r\n%b" % (status, len(sent), sent))
    writer.close()


async def main() -> None:
    async with await asyncio.start_server(answer, "127.0.0.1", 0, backlog=1024) as server:
        print(server.sockets[0].getsockname()[1], flush=True)
        await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
