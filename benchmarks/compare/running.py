"""Runs each unfinished cell in a process of its own, so that its peak memory is its own."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

from benchmarks.compare import baselines, ours
from benchmarks.compare.cells import TASKS, Cell, Result
from benchmarks.meters import on_one_core
from benchmarks.store import keep, kept, recall
from ucpof.cli import console

SYSTEMS: dict[str, Callable[[Cell], dict[str, Result]]] = {
    "embeddings-minilm": baselines.on_embeddings,
    "embeddings-e5": baselines.on_embeddings,
    "embeddings-e5-base": baselines.on_embeddings,
    "embeddings-granite": baselines.on_embeddings,
    "fast": ours.preset,
    "fast-base": ours.preset,
    "cpu": ours.preset,
    "always": ours.always_retrieve,
    "setfit-minilm": baselines.setfit,
    "setfit-e5": baselines.setfit,
    "setfit-e5-base": baselines.setfit,
    "setfit-granite": baselines.setfit,
    "cpu-large": ours.preset,
    "paper": ours.preset,
    "zero-shot": baselines.zero_shot,
}


def run(cell: Cell) -> None:
    system, file = SYSTEMS[cell.system], cell.folder / f"{cell.system}.json"
    own = {
        ours.preset: cell.settings,
        ours.always_retrieve: cell.settings,
        baselines.setfit: cell.setfit_steps,
    }
    asked = [cell.rows, cell.device, on_one_core(), own.get(system)]
    if recall(file, asked) is None:
        console.say(f"Running {cell.system} on {cell.task}.")
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([__name__, "sentence_transformers"])  # No cell's time has the imports.
        with ProcessPoolExecutor(1, context) as process:
            keep(file, asked, process.submit(system, cell).result())


def finished(runs: Path) -> dict[str, dict[str, Result]]:
    """Every result so far, by its row's name and its task."""
    results: dict[str, dict[str, Result]] = {}
    for system, task in product(SYSTEMS, TASKS):
        for name, values in (kept(runs / "compare" / task / f"{system}.json") or {}).items():
            results.setdefault(name, {})[task] = Result(**values)
    return results
