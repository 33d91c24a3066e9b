"""A ucpof preset, and what follows from the same fit: always retrieving, the fast lane, the prior alone."""

import asyncio
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.compare.cells import FOREIGN, Cell, Result
from benchmarks.meters import now, peak_gb
from benchmarks.store import keep, recall
from ucpof import Config, Prediction
from ucpof.data.measurements import Trace
from ucpof.data.texts import Item, LabelledRow
from ucpof.llm.gate import ALWAYS
from ucpof.model.scorer import Rules
from ucpof.scoring.calibration import MIN_TRACES
from ucpof.system.concurrency import in_order
from ucpof.tasks import SINGLE_LABEL, Task
from ucpof.training.dataset import Dataset
from ucpof.training.fit import fit
from ucpof.training.fitted import Fitted
from ucpof.training.saving import read_folder, write_folder
from ucpof.training.tuning import tuned

FAST_LANE = 0.005


def preset(cell: Cell) -> dict[str, Result]:
    fitted, fitting = _fitted(cell, cell.system)
    cheaper = {}
    if cell.system != "paper" and fitted.model.llm and len(fitted.trace_set.traces) >= MIN_TRACES:
        lane = tuned(fitted, {"fast_lane": {"max_loss": FAST_LANE}}, None).rules
        cheaper = {"fast lane": lane, "prior alone": Rules(lane.calibration)}
    return _results(cell, cell.system, fitted, fitting, cheaper)


def always_retrieve(cell: Cell) -> dict[str, Result]:
    fitted, fitting = _fitted(cell, "cpu")
    fitted = tuned(fitted, {"gate": {"threshold": ALWAYS}}, None)
    return _results(cell, "cpu, always retrieving", fitted, fitting, {})


def _results(
    cell: Cell, name: str, fitted: Fitted, fitting: dict[str, float], cheaper: dict[str, Rules]
) -> dict[str, Result]:
    """Serves the fitted policy. The `cheaper` ones need no more than that measured, and are replayed."""
    served, seconds = asyncio.run(_serve(fitted, cell))
    replay = replace(fitted.trace_set, traces=served).replay
    replayed = {f"{name}, {how}": _result(cell, replay(each), fitting, None) for how, each in cheaper.items()}
    return {name: _result(cell, replay(fitted.rules), fitting, seconds)} | replayed


def _fitted(cell: Cell, name: str) -> tuple[Fitted, dict[str, float]]:
    """Texts that are not in English get the multilingual preset's budgets, and under `paper` its embedder."""
    config = Config.load(name.removesuffix("-base"))
    if name.endswith("-base"):
        config = config.updated({"embedder.name": Config.load("cpu-large").embedder.name})
    if cell.task in FOREIGN:
        table = "embedder" if name == "paper" else "prompt"
        config = config.updated(
            Config.load("multilingual").model_dump(include={table}, exclude_defaults=True)
        )
    config = config.updated({"model.device": cell.device, "embedder.device": cell.device} | cell.settings)
    return fit_once(cell.examples, config, cell.folder / name)


def fit_once(
    examples: list[LabelledRow], config: Config, folder: Path, task: Task = SINGLE_LABEL
) -> tuple[Fitted, dict[str, float]]:
    """The classifier, and the time and memory that fitting it took."""
    asked = config.model_dump(mode="json")
    if (costs := recall(folder / "fit.json", asked)) is None:
        began = now()
        fitted = asyncio.run(_fit(Dataset(examples, task=task), config))
        costs = {"seconds": now() - began, "peak_gb": peak_gb()}
        write_folder(fitted, folder / "classifier")
        keep(folder / "fit.json", asked, costs)
    return read_folder(folder / "classifier"), costs


async def _fit(dataset: Dataset, config: Config) -> Fitted:
    fitted, pipeline = await fit(dataset, config)
    await pipeline.aclose()
    return fitted


async def _serve(fitted: Fitted, cell: Cell) -> tuple[tuple[Trace, ...], float]:
    """As `classify_many` does, but keeping what was measured, so that cheaper policies can be replayed."""
    async with aclosing(await fitted.ready()) as pipeline:

        async def serve(_: int, text: str) -> Trace:
            result = await pipeline.run(Item(text))
            return Trace(text, 0, result.first, result.reflection)

        texts, began = [row.text for row in cell.tests], now()
        served = [each async for each in in_order(serve, texts, 2 * fitted.config.serving.concurrency)]
        return tuple(served), now() - began


def _result(
    cell: Cell, predictions: list[Prediction], fitting: dict[str, float], seconds: float | None
) -> Result:
    return cell.result(
        [str(each.label) for each in predictions],
        [each.confidence for each in predictions],
        abstained=[each.abstained for each in predictions],
        fit_seconds=fitting["seconds"],
        seconds=seconds,
        peak_gb=max(fitting["peak_gb"], peak_gb()) if seconds else None,
        tokens=float(np.mean([each.tokens for each in predictions])),
        trigger_rate=float(np.mean([each.reflected for each in predictions])),
        skip_rate=float(np.mean([each.uncertainty is None for each in predictions])),
    )
