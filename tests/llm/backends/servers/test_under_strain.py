"""Batch jobs through a server that fails or restarts, and more calls than a classifier takes."""

import asyncio
import itertools
import json
import random
import threading
from collections import Counter

import pytest

from tests.llm.backends.servers.apis import Vllm
from tests.llm.backends.servers.stand_in import FAULTS
from tests.sample_data import NEW_TEXTS
from ucpof import Classifier, OverloadedError
from ucpof.cli import main


class Jobs:
    def __init__(self, folder, directory):
        self._folder, self._directory = folder, directory
        (directory / "in.jsonl").write_text(
            "".join(json.dumps({"text": text}) + "\n" for text in NEW_TEXTS[::2])
        )

    def run(self, url, out, *settings):
        command = ["classify", self._folder, self._directory / "in.jsonl", "--out", self._directory / out]
        return main([*map(str, command), *(f"--set={each}" for each in (f"model.url={url}", *settings))])

    def rows(self, out, number=float):
        lines = (self._directory / out).read_text("utf-8").splitlines()
        return [json.loads(line, parse_float=number) for line in lines]

    def same(self, out, other):
        """The embedder's rounding depends on which texts happen to share a batch."""
        return self.rows(out) == self.rows(other, lambda digits: pytest.approx(float(digits), abs=1e-4))


@pytest.fixture
def server(serve, served_model):
    return serve(Vllm(served_model, max_logprobs=50))


@pytest.fixture
def jobs(folder, tmp_path, server):
    """With a clean run done."""
    jobs = Jobs(folder, tmp_path)
    assert jobs.run(server.url, "clean.jsonl") == 0
    assert {row["reflected"] for row in jobs.rows("clean.jsonl")} == {True, False}
    return jobs


def test_a_job_with_a_fifth_of_its_requests_failing_equals_a_clean_one(jobs, server):
    generator, kinds, met = random.Random(0), itertools.cycle(FAULTS), Counter()

    def fault():
        met[kind := next(kinds) if generator.random() < 0.2 else None] += 1
        return kind

    server.fault = fault
    assert jobs.run(server.url, "faulty.jsonl", "model.timeout=0.5") == 0
    assert jobs.same("faulty.jsonl", "clean.jsonl")
    assert set(met) == {None, *FAULTS}
    assert met[None] / met.total() == pytest.approx(0.8, abs=0.06)


def halfway(server, action):
    """A thread that does `action` when the next job has made half the calls that the last one did."""
    thread, calls, half = threading.Thread(target=action), itertools.count(), len(server.calls) // 2

    def fault():
        if (call := next(calls)) == half:
            thread.start()
        return "stall" if call >= half and server.fault is fault else None

    server.fault = fault
    return thread


def test_a_job_waits_for_a_server_that_restarts(jobs, server, caplog):
    refused = threading.Event()

    def restart():
        server.stop()
        refused.wait(60)
        server.fault = lambda: None
        server.start()

    def watch(record):
        if "cannot be reached" in record.getMessage():
            refused.set()

    caplog.set_level("DEBUG", "ucpof.llm.backends")
    caplog.handler.addFilter(watch)
    thread = halfway(server, restart)
    status = jobs.run(server.url, "restarted.jsonl")
    thread.join()
    caplog.handler.removeFilter(watch)
    assert (status, refused.is_set()) == (0, True)
    assert jobs.same("restarted.jsonl", "clean.jsonl")


def test_a_job_that_gave_up_on_its_server_resumes(jobs, server, capsys):
    thread = halfway(server, server.stop)
    status = jobs.run(server.url, "resumed.jsonl", "model.retry_seconds=0", "serving.concurrency=2")
    thread.join()
    server.fault = lambda: None
    server.start()
    assert status == 3
    assert "model.retry_seconds" in capsys.readouterr().err
    assert jobs.run(server.url, "resumed.jsonl") == 0
    assert "Resuming" in capsys.readouterr().err
    assert jobs.same("resumed.jsonl", "clean.jsonl")


async def test_at_five_times_the_capacity_the_excess_fails_before_any_answer(server, folder):
    overrides = {"model.url": server.url, "serving.max_pending": 8, "serving.concurrency": 4}
    door = threading.Event()
    async with Classifier.load(folder, overrides) as classifier:
        server.fault = lambda: None if door.wait(60) else "reset"
        calls = [asyncio.create_task(classifier.classify(f"parcel {number}")) for number in range(40)]
        await asyncio.sleep(0)
        refused = [type(call.exception()) for call in calls if call.done()]
        door.set()
        assert refused == [OverloadedError] * 32
        assert len(await asyncio.gather(*calls[:8])) == 8
        assert await classifier.classify("and afterwards")
