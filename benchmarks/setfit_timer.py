"""Times SetFit's serving in turns with ours, in a process that stays open."""

import json
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.compare.cells import Cell
from benchmarks.peers import environment
from retrieval.hub import locate
from ucpof import Classifier

# From a cell and a classifier's folder, how many test texts SetFit answers a second with that embedder.
SetFitRate = Callable[[Cell, Path], float]


@contextmanager
def setfit_timer(runs: Path) -> Iterator[SetFitRate]:
    def rate(cell: Cell, folder: Path) -> float:
        embedder, examples = Classifier.load(folder).config.embedder, cell.examples
        job = {
            "folder": str(locate(embedder.name, embedder.revision)[0]),
            "texts": [row.text for row in examples],
            "labels": [row.label for row in examples],
            "tests": [embedder.prefix + row.text for row in cell.tests],
        }
        print(json.dumps(job), file=peer.stdin, flush=True)
        return len(job["tests"]) / float(peer.stdout.readline())

    command = [environment(runs), "-m", "benchmarks.peers.time_setfit"]
    with subprocess.Popen(command, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as peer:
        yield rate
