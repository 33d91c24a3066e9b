"""Jobs and the callable on a real cluster. Drivers get a process of their own, as they do in use."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.jobs import loopback_cluster, stand_in
from tests.sample_data import TEXTS
from ucpof import InputError, ray_classifier
from ucpof.data.texts import Item
from ucpof.jobs import cluster as jobs_cluster
from ucpof.jobs.ray_callable import batch_classifier
from ucpof.tables.by_task import InputColumns
from ucpof.training.saving import read_folder

PIPELINE = """
import os, sys, ray
from ucpof import ray_classifier

ray.init(address="auto")
step = ray_classifier(sys.argv[1], text_column="body")
os.rename(sys.argv[1], "moved")
rows = [{"id": n, "body": body} for n, body in enumerate(sys.argv[2:])]
pool = ray.data.ActorPoolStrategy(size=1)
dataset = ray.data.from_items(rows).map_batches(step, batch_size=2, compute=pool)
dataset.write_parquet(os.path.abspath("answers"))
"""


@pytest.fixture(scope="module")
def cluster():
    """The environment in which a driver joins it."""
    if sys.platform == "win32":
        pytest.skip("Ray has no clusters of several nodes on Windows.")
    with tempfile.TemporaryDirectory(dir="/tmp") as home:  # The path of a socket must be short.
        environment = loopback_cluster.environment(home)
        command = [sys.executable, "-m", loopback_cluster.__name__]
        with subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as nodes:
            joining = json.loads(next(line for line in nodes.stdout if line.startswith(b"{")))
            yield environment | joining


def test_two_nodes_give_the_rows_of_one_process_although_a_worker_is_killed(desk, cluster):
    texts = [f"ticket {number}{'?' * (number % 3)}" for number in range(1000)]
    desk.tickets([*texts[:500], "kill the worker", *texts[500:], "", *texts[:9]])
    assert desk.classify(out="alone.jsonl") == 1

    marks = Path("marks").absolute()
    marks.mkdir()
    assert desk.classify_apart("--ray", environment=cluster | {"MARKS": str(marks)}) == 1, desk.err
    assert desk.rows() == desk.rows("alone.jsonl")
    assert (len(list(marks.glob("node-*"))), (marks / "killed").exists()) == (2, True)


def test_a_backend_that_fails_on_a_worker_stops_the_job_which_one_process_can_finish(desk, cluster):
    desk.tickets(["fine", "stop the backend"])
    assert desk.classify_apart("--ray", "--workers", "1", environment=cluster) == 3
    assert "error: On a Ray worker: It is gone." in desk.err
    assert (desk.classify(), desk.scored) == (0, ["stop the backend"])


async def test_the_callable_drops_into_map_batches_and_workers_need_no_folder(
    real_desk, own_folder, classifier, cluster
):
    texts = [TEXTS[0], TEXTS[10], TEXTS[20]]
    command = [sys.executable, "-c", PIPELINE, own_folder, "", " ", *texts]
    done = subprocess.run(command, env=cluster, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    rows = pq.read_table("answers").sort_by("id").to_pylist()
    labels = [prediction.label for prediction in await classifier.classify_many(texts)]
    assert [row["predicted_label"] for row in rows] == [None, None, *labels]
    assert rows[0]["error"] == "there is no text in the column 'body'."


@pytest.mark.filterwarnings("ignore::DeprecationWarning:ray")
@pytest.mark.parametrize("form", [pa.table, pd.DataFrame, dict])
def test_the_callable_takes_any_batch_format_and_guards_the_columns(desk, form):
    batch = form({"a": ["x", "x"], "b": ["y", "y"], "error": [1, 2]})
    step = batch_classifier(read_folder(desk.folder, desk.open_backend), InputColumns(("a", "b")), "ai_")
    table = step()(batch)
    assert table["ai_predicted_label"].to_pylist() == [stand_in.label_of("x\ny")] * 2
    assert (table["error"].to_pylist(), desk.scored) == ([1, 2], ["x y"])
    with pytest.raises(InputError, match="already has 'error'"):
        ray_classifier(desk.folder, text_column=["a", "b"])()(batch)
    with pytest.raises(InputError, match="no column 'text'"):
        ray_classifier(desk.folder, prefix="ai_")()(batch)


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
    rounds = jobs_cluster._rounds(enumerate(map(Item, ["a", "b", "c", "a long text", "d"])))
    assert [[item["key"] for item in items] for items in rounds] == [[0, 1, 2], [3], [4]]
