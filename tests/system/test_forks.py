"""A forked child answers or fails at once. The parent is a process of its own, with two OpenMP threads."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.jobs.stand_in import fit_stand_in
from ucpof.training.saving import write_folder

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only there is a fork safe after threads.")

PARENT = """
import asyncio, json, multiprocessing, sys, threading
import torch
from ucpof import Classifier, UcpofClassifier, UcpofError
from ucpof.system import blocking, threads
from ucpof.system.scheduling import Batcher

folder, texts, found = sys.argv[1], ["my parcel has not arrived " * 9, "the invoice is wrong"] * 8, {}
forking = multiprocessing.get_context("fork")


def answer(classifier):
    return [each.label for each in asyncio.run(classifier.classify_many(texts))]


def in_child(name, work):
    def run():
        try:
            sender.send(work())
        except UcpofError as error:
            sender.send(str(error))

    receiver, sender = forking.Pipe(duplex=False)
    child = forking.Process(target=run)
    child.start()
    sender.close()
    found[name] = receiver.recv() if receiver.poll(120) else "it hangs"
    child.kill()


def while_running(name, submit):
    entered, release = threading.Event(), threading.Event()
    running = blocking.start(submit(lambda *_: entered.set() or [release.wait()]))
    entered.wait()
    in_child(name, lambda: answer(Classifier.load(folder)))
    release.set()
    running.result()


classifier, estimator = Classifier.load(folder, {"serving.max_pending": 1}), UcpofClassifier.load(folder)
found["parent"] = answer(classifier)
estimator.predict(texts)
torch.ones(600, 600) @ torch.ones(600, 600)
with classifier._admission.call():
    in_child("inherited", lambda: answer(classifier))
in_child("fresh", lambda: answer(Classifier.load(folder)))
in_child("estimator", lambda: estimator.predict(texts).tolist())
while_running("loading", threads.in_own_thread)
while_running("searching", threads.run_in_worker)
while_running("computing", lambda run: Batcher(run, len, 1).submit(["a"]))
found["parent afterwards"] = answer(classifier)
print(json.dumps(found))
"""

IDLE_PARENT = """
import asyncio, os, sys
from tests.jobs.stand_in import Model
from ucpof import Classifier

classifier = Classifier.load(sys.argv[1], open_backend=Model().open)
sys.platform = "darwin"  # Where any earlier use of a model would rule the child out.
for _ in range(2):
    if not os.fork():
        print(asyncio.run(classifier.classify("a")).tokens, flush=True)
        os._exit(0)
    os.wait()
    asyncio.run(classifier.classify("a"))
"""


def run_parent(script, folder):
    threaded = {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive", "TOKENIZERS_PARALLELISM": "true"}
    return subprocess.run(
        [sys.executable, "-c", script, folder],
        cwd=Path(__file__).parents[2],
        env=os.environ | threaded,
        capture_output=True,
        text=True,
        timeout=900,
    )


@pytest.fixture(scope="module")
def children(tiny_folder):
    done = run_parent(PARENT, tiny_folder)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_child_answers_as_its_parent_which_has_classified_and_is_not_harmed(children):
    expected = ["shipping", "billing"] * 8
    for name in ("parent", "inherited", "fresh", "estimator", "parent afterwards"):
        assert children[name] == expected, name


def test_a_child_that_was_forked_during_work_fails_with_the_remedy(children):
    for name in ("loading", "searching", "computing"):
        assert 'get_context("spawn")' in children[name], name


def test_a_parent_that_has_only_loaded_a_folder_forks_on_any_system(tmp_path):
    write_folder(fit_stand_in({}), tmp_path)
    done = run_parent(IDLE_PARENT, tmp_path)
    assert done.stdout == "1\n"
    assert done.stderr.count("BackendError: This process was forked") == 1
