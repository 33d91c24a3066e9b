"""`ucpof serve` against the Python API: throughput, overload and reloads, on a copy of a folder."""

import argparse
import asyncio
import gc
import itertools
import json
import re
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.sets import read
from ucpof import Classifier
from ucpof.model.embedder import FineTunedWeights
from ucpof.training.fitted import Fitted
from ucpof.training.saving import read_folder, write_folder
from ucpof.training.tuning import tuned

CLIENTS = 64
OVERLOAD = 5
WARM_UP_TEXTS = 8
MAX_ROUNDS = 4


class Connection:
    """The least HTTP that will do. A library's client costs as much as a `fast` classifier does."""

    def __init__(self, port: int) -> None:
        self._port, self._streams = port, None

    async def ask(self, path: str, text: str | None = None) -> tuple[int, bytes]:
        reader, writer = self._streams = self._streams or await asyncio.open_connection(
            "127.0.0.1", self._port
        )
        method, body = ("GET", "") if text is None else ("POST", json.dumps({"texts": [text]}))
        headers = f"Host: localhost\r\nContent-Length: {len(body)}"
        writer.write(f"{method} {path} HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode())
        head = await reader.readuntil(b"\r\n\r\n")
        return int(head[9:12]), await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))

    def close(self) -> None:
        if self._streams:
            self._streams[1].close()


class Served:
    def __init__(self, pid: int, port: int) -> None:
        self.process, self.port = psutil.Process(pid), port

    def seconds(self) -> float:
        return sum(self.process.cpu_times()[:2])

    def megabytes(self) -> float:
        return self.process.memory_info().rss / 1e6

    async def answer(self, texts: Iterator[str], clients: int = CLIENTS) -> None:
        async def client() -> None:
            with closing(Connection(self.port)) as connection:
                for text in texts:
                    status, body = await connection.ask("/v1/classify", text)
                    if status != 200:
                        raise SystemExit(f"The service answered {status}: {body.decode()} Raise --timeout.")

        await asyncio.gather(*(client() for _ in range(clients)))

    async def metric(self, name: str) -> float:
        with closing(Connection(self.port)) as connection:
            _, page = await connection.ask("/metrics")
        return float(re.search(f"^{re.escape(name)} (.+)", page.decode(), re.MULTILINE)[1])


@asynccontextmanager
async def serving(folder: Path, timeout: float) -> AsyncIterator[Served]:
    command = "-m", "ucpof", "serve", folder, "--port", "0", "--timeout", str(timeout)
    process = await asyncio.create_subprocess_exec(sys.executable, *command, stderr=asyncio.subprocess.PIPE)
    try:
        if not (found := re.match(rb"Listening on \S+:(\d+)", line := await process.stderr.readline())):
            raise SystemExit(line.decode())
        yield Served(process.pid, int(found[1]))
    finally:
        if process.returncode is None:
            process.terminate()
        await process.communicate()


async def throughput(served: Served, folder: Path, texts: list[str], seconds: float) -> dict[str, Any]:
    """Both get the same texts, in turns for as long as `seconds` each allows, since a machine drifts."""
    async with Classifier.load(folder) as classifier:
        await classifier.classify_many(texts[-1:])
        await served.answer(iter(texts[-WARM_UP_TEXTS:]))
        began = time.perf_counter()
        await classifier.classify_many(texts[-WARM_UP_TEXTS:])
        wanted = seconds * WARM_UP_TEXTS / (time.perf_counter() - began)
        rounds = int(np.clip(wanted // (4 * CLIENTS), 1, MAX_ROUNDS))
        chosen = list(itertools.islice(itertools.cycle(texts), max(CLIENTS, int(wanted / rounds))))
        ways = {
            "in_process": (lambda: classifier.classify_many(chosen), time.process_time),
            "service": (lambda: served.answer(iter(chosen)), served.seconds),
        }
        wall, processor = Counter(), Counter()
        for _ in range(rounds):
            for name, (run, used) in ways.items():
                began, before = time.perf_counter(), used()
                await run()
                wall[name] += time.perf_counter() - began
                processor[name] += used() - before
    count = rounds * len(chosen)
    return {
        "texts": count,
        "texts_a_second": {name: count / wall[name] for name in ways},
        "processor_ms_a_text": {name: 1000 * processor[name] / count for name in ways},
        "share_by_wall_time": wall["in_process"] / wall["service"],
        "share_by_processor_time": processor["in_process"] / processor["service"],
    }


async def overload(served: Served, texts: Iterator[str], rate: float, seconds: float) -> dict[str, Any]:
    """Requests come at `rate` whether or not they are answered, for `seconds` from the first refusal."""
    statuses, refusals, memory, idle, running = Counter(), [], [], [], set()

    async def ask(connection: Connection) -> None:
        began = time.perf_counter()
        try:
            status, _ = await connection.ask("/v1/classify", next(texts))
        except BaseException:
            connection.close()
            raise
        statuses[status] += 1
        idle.append(connection)
        if status == 429:
            refusals.append(time.perf_counter() - began)

    before, began, ends = served.megabytes(), time.perf_counter(), float("inf")
    for sent in itertools.count():
        await asyncio.sleep(began + sent / rate - time.perf_counter())
        running.add(task := asyncio.create_task(ask(idle.pop() if idle else Connection(served.port))))
        task.add_done_callback(running.discard)
        if refusals:
            ends = min(ends, time.perf_counter() + seconds)
            memory.append(served.megabytes())
        if time.perf_counter() > ends:
            break
    for task in running:
        task.cancel()
    for connection in idle:
        connection.close()
    while await served.metric("ucpof_queue_requests"):
        await asyncio.sleep(0.1)
    return {
        "requests_a_second": rate,
        "statuses": statuses,
        "refusal_ms": dict(
            zip(("median", "p99", "most"), 1000 * np.percentile(refusals, [50, 99, 100]), strict=True)
        ),
        "megabytes_before": before,
        "megabytes_by_third": [max(third) for third in np.array_split(memory, 3)],
    }


async def reload(served: Served, fitted: Fitted, folder: Path, texts: Iterator[str]) -> dict[str, float]:
    """Saves `fitted` while two clients keep asking. /health shows how long the event loop stalls."""
    counter, memory, waits = 'ucpof_reloads_total{outcome="ok"}', [], []
    await served.answer(itertools.islice(texts, 2), 2)
    before, count = served.megabytes(), await served.metric(counter)
    write_folder(fitted, folder)
    began, load = time.perf_counter(), asyncio.create_task(served.answer(texts, 2))
    with closing(Connection(served.port)) as connection:
        while len(waits) % 10 or await served.metric(counter) == count:
            asked = time.perf_counter()
            await connection.ask("/health")
            waits.append(time.perf_counter() - asked)
            memory.append(served.megabytes())
            await asyncio.sleep(0.02)
    load.cancel()
    return {
        "seconds": time.perf_counter() - began,
        "longest_health_ms": 1000 * max(waits),
        "megabytes_before": before,
        "peak_times_before": max(memory) / before,
        "after_times_before": served.megabytes() / before,
    }


def changes(fitted: Fitted) -> Iterator[tuple[str, Fitted]]:
    """As `ucpof tune` leaves a folder, and as a refit does: one bit makes the tuned weights another model."""
    yield "reload_with_the_same_models", tuned(fitted, {"abstention": {"review_rate": 0.1}}, None)
    if fitted.model.fine_tuned:
        content = bytearray(fitted.model.fine_tuned.content)
        content[-4] ^= 1
        yield (
            "reload_with_another_embedder",
            fitted.with_model(
                encoder=replace(fitted.model.encoder, fine_tuned=FineTunedWeights(bytes(content)))
            ),
        )


async def measure(folder: Path, texts: list[str], seconds: float, timeout: float) -> AsyncIterator[Any]:
    async with serving(folder, timeout) as served:
        yield "throughput", (found := await throughput(served, folder, texts, seconds))
        gc.freeze()  # Or this process's own collections would count as the service's latency.
        endless, rate = itertools.cycle(texts), OVERLOAD * found["texts_a_second"]["service"]
        yield "overload", await overload(served, endless, rate, seconds)
        for name, fitted in changes(read_folder(folder)):
            yield name, await reload(served, fitted, folder, endless)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a fitted classifier")
    parser.add_argument("rows", type=Path, help="a set's train.jsonl")
    parser.add_argument("--seconds", type=float, default=8, help="about how long each measurement takes")
    parser.add_argument("--timeout", type=float, default=60, help="the service's")
    args = parser.parse_args()
    texts = [row.text for row in read(args.rows)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(args.folder, Path(scratch) / "classifier")
        async for name, found in measure(folder, texts, args.seconds, args.timeout):
            print(name, json.loads(json.dumps(found), parse_float=lambda x: round(float(x), 3)), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
