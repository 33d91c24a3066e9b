"""Jobs and the callable on a real cluster. Drivers get a process of their own, as they do in use."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.jobs import loopback_cluster, stand_in
from tests.sample_data import TEXTS
from ucpof import BackendError, InputError
from ucpof.jobs import cluster as jobs_cluster
from ucpof.jobs import ray_callable

PIPELINE = """
import sys, ray
from ucpof.jobs.ray_callable import ray_classifier

ray.init(address="auto")
step = ray_classifier(sys.argv[1], text_column="body")
rows = [{"id": n, "body": body} for n, body in enumerate(sys.argv[2:])]
dataset = ray.data.from_items(rows).map_batches(step, batch_size=2, compute=ray.data.ActorPoolStrategy(size=1))
dataset.write_parquet("answers")
"""


@pytest.fixture(scope="module")
def cluster():
    if sys.platform == "win32":
        pytest.skip("Ray has no clusters of several nodes on Windows.")
    with tempfile.TemporaryDirectory(dir="/tmp") as home:  # The path of a socket must be short.
        environment = loopback_cluster.environment(home)
        command = [sys.executable, "-m", loopback_cluster.__name__]
        with subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as nodes:
            joining = json.loads(next(line for line in nodes.stdout if line.startswith(b"{")))
            yield SimpleNamespace(environment=environment | joining, process=psutil.Process(nodes.pid))


def until(condition, job):
    for _ in range(10_000):
        if found := condition():
            return found
        assert job.poll() is None, Path("log").read_text()
        time.sleep(0.02)
    pytest.fail("The job hangs.")


def workers(cluster):
    """The cluster's own processes that hold a model, each with its title."""
    found = {}
    for process in cluster.process.children(recursive=True):
        with suppress(psutil.Error):
            if (title := " ".join(process.cmdline())).startswith("ray::MapWorker"):
                found[process] = title
    return found


def test_two_nodes_give_the_rows_of_one_process_although_a_worker_is_killed(real_desk, own_folder, cluster):
    texts = [f"{one} and {other}" for one in TEXTS for other in TEXTS[:12]]
    real_desk.tickets([*texts, "", *texts[:9]])
    assert real_desk.classify(folder=own_folder, out="alone.jsonl") == 1

    command = [sys.executable, "-m", "ucpof", "classify", own_folder, "in.csv", "--out", "out.jsonl", "--ray"]
    command += ["--set", "serving.concurrency=4"]
    journal = Path("out.jsonl.ucpof-job-wal")
    with (
        Path("log").open("w") as log,
        subprocess.Popen(command, env=cluster.environment, stdout=log, stderr=log) as job,
    ):
        try:
            until(journal.exists, job)
            own_folder.rename(own_folder.with_name("out of the workers' reach"))
            until(lambda: b"predicted_label" in journal.read_bytes(), job)
            assert len({worker.ppid() for worker in workers(cluster)}) == 2
            until(lambda: [w for w, title in workers(cluster).items() if ".submit" in title], job)[0].kill()
            assert job.wait(300) == 1, Path("log").read_text()
        finally:
            job.kill()

    for row, alone in zip(real_desk.rows(), real_desk.rows("alone.jsonl"), strict=True):
        same = ("id", "text", "predicted_label", "error")
        assert [row[column] for column in same] == [alone[column] for column in same]
        assert row["confidence"] == pytest.approx(alone["confidence"], abs=1e-4)


async def test_the_callable_drops_into_map_batches(real_desk, tiny_folder, classifier, cluster):
    texts = [TEXTS[0], TEXTS[10], TEXTS[20]]
    command = [sys.executable, "-c", PIPELINE, tiny_folder, "", " ", *texts]
    done = subprocess.run(command, env=cluster.environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    rows = pq.read_table("answers").sort_by("id").to_pylist()
    labels = [prediction.label for prediction in await classifier.classify_many(texts)]
    assert [row["predicted_label"] for row in rows] == [None, None, *labels]
    assert rows[0]["error"] == "there is no text in the column 'body'."


@pytest.mark.parametrize("form", [pa.table, pd.DataFrame, dict])
def test_the_callable_takes_any_batch_format_and_guards_the_columns(desk, monkeypatch, form):
    monkeypatch.setattr(ray_callable, "read_folder", stand_in.Fitted)
    batch = form({"a": ["x", "x"], "b": ["y", "y"], "error": [1, 2]})
    table = ray_callable.ray_classifier("one", text_column=["a", "b"], prefix="ai_")()(batch)
    assert table["ai_predicted_label"].to_pylist() == [stand_in.label_of("x\ny")] * 2
    assert (table["error"].to_pylist(), desk.scored) == ([1, 2], ["x\ny"])
    with pytest.raises(InputError, match="already has 'error'"):
        ray_callable.ray_classifier("one", text_column="a")()(batch)
    with pytest.raises(InputError, match="no column 'text'"):
        ray_callable.ray_classifier("one")()(batch)


def test_a_worker_whose_backend_fails_still_hands_back_its_answers(desk):
    def fault(text):
        if text == "two":
            raise BackendError("It is gone.")

    desk.fault = fault
    block = pa.table({"key": [b"1", b"2"], "text": ["one", "two"]})
    one, two = jobs_cluster._Worker(stand_in.Fitted("one"))(block).to_pylist()
    assert json.loads(one["answer"])["predicted_label"] == stand_in.label_of("one")
    assert (two["answer"], two["failure"]) == ("", "It is gone.")


@pytest.mark.parametrize(
    ("nodes", "asked", "gpus", "plan"),
    [
        ([{"CPU": 8}, {"CPU": 8}, {}], None, True, (2, {"num_cpus": 8})),
        ([{"CPU": 8}, {"CPU": 4}], 3, True, (3, {"num_cpus": 4})),
        ([{"CPU": 8, "GPU": 2}, {"CPU": 8, "GPU": 1}], None, True, (3, {"num_gpus": 1})),
        ([{"CPU": 8, "GPU": 2}], 5, True, (5, {"num_gpus": 0.33})),
        ([{"CPU": 8, "GPU": 2}], None, False, (1, {"num_cpus": 8})),
    ],
)
def test_workers_share_out_the_gpus_or_else_the_cores(nodes, asked, gpus, plan):
    assert jobs_cluster.plan_workers(nodes, asked, gpus=gpus) == plan


def test_more_workers_than_cores_are_refused_since_they_would_never_start():
    with pytest.raises(InputError, match="has 2 CPUs"):
        jobs_cluster.plan_workers([{"CPU": 2}], 3, gpus=False)


def test_texts_go_to_the_cluster_in_rounds_of_bounded_size(monkeypatch):
    monkeypatch.setattr(jobs_cluster, "ROUND_TEXTS", 3)
    monkeypatch.setattr(jobs_cluster, "ROUND_CHARACTERS", 10)
    rounds = jobs_cluster._rounds(enumerate(["a", "b", "c", "a long text", "d"]))
    assert [[item["key"] for item in items] for items in rounds] == [[0, 1, 2], [3], [4]]
