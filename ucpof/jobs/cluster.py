"""Scores a job's texts on a Ray cluster. Reading, the journal and writing stay in this process."""

import json
import logging
import math
import signal
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from ucpof.data.texts import Item
from ucpof.errors import BackendError, InputError, UcpofError
from ucpof.inference.pipeline import Pipeline
from ucpof.jobs.answering import answer_items
from ucpof.jobs.answers import Batches
from ucpof.system import blocking
from ucpof.system.addresses import name_servers, named_servers
from ucpof.system.extras import import_extra
from ucpof.training.fitted import Fitted

# The texts go to the cluster in rounds, which bounds the memory. Workers load their model once a round.
ROUND_TEXTS = 100_000
ROUND_CHARACTERS = 2**27

KeyedItems = Iterable[tuple[bytes, Item]]


def score_on_ray(fitted: Fitted, items: KeyedItems, workers: int | None = None) -> Batches[bytes]:
    """Ray starts a worker that died anew, and gives it the block again."""
    with _connected() as ray:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        largest = fitted.config.model if fitted.model.llm else fitted.config.embedder
        count, share = plan_workers(nodes, workers, gpus=largest.device != "cpu")
        for rows in _rounds(items):
            # Small blocks reach the journal soon, and each still fills a worker's passes.
            blocks = math.ceil(len(rows) / (2 * fitted.config.serving.concurrency))
            answers = ray.data.from_items(rows, override_num_blocks=blocks).map_batches(
                _Worker,
                fn_constructor_args=[fitted, named_servers()],
                compute=ray.data.ActorPoolStrategy(size=min(count, blocks)),
                batch_size=None,
                batch_format="pyarrow",
                **share,
            )
            for batch in answers.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
                done = batch.to_pylist()
                yield [(entry["key"], json.loads(entry["answer"])) for entry in done if entry["answer"]]
                if failure := next((entry["failure"] for entry in done if entry["failure"]), None):
                    raise BackendError(f"On a Ray worker: {failure}")


def plan_workers(
    nodes: Sequence[Mapping[str, float]], workers: int | None, *, gpus: bool
) -> tuple[int, dict[str, float]]:
    """How many workers, and what each reserves: one a GPU, or else one a node with that node's cores."""
    if gpus and (cards := int(sum(node.get("GPU", 0) for node in nodes))):
        count = workers or cards
        return count, {"num_gpus": math.floor(100 / math.ceil(count / cards)) / 100}
    cores = [int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1]
    count = workers or len(cores)
    if not 0 < count <= sum(cores):
        raise InputError(
            f"The Ray cluster has {sum(cores)} CPUs, and a worker needs one. Add nodes, or lower --workers."
        )
    each = max(n for n in range(1, max(cores) + 1) if sum(node // n for node in cores) >= count)
    return count, {"num_cpus": each}


class _Worker:
    """Sends a failure back as a value, with the answers before it. Ray would wrap it in tracebacks."""

    def __init__(self, fitted: Fitted, servers: Iterable[str]) -> None:
        name_servers(*servers)
        self._fitted = fitted
        self._pipeline: Pipeline | None = None

    def __call__(self, block: Any) -> Any:
        keys, answers, failure = block["key"].to_pylist(), dict[bytes, str](), ""
        try:
            self._pipeline = self._pipeline or blocking.wait(self._fitted.ready())
            items = (Item(row["text"], tuple(json.loads(row["choices"]))) for row in block.to_pylist())
            for batch in answer_items(self._pipeline, zip(keys, items, strict=True)):
                answers.update((key, json.dumps(answer)) for key, answer in batch)
        except UcpofError as error:
            failure = str(error)
        rows = [{"key": key, "answer": answers.get(key, ""), "failure": failure} for key in keys]
        return import_extra("pyarrow", "ray").Table.from_pylist(rows)


@contextmanager
def _connected() -> Iterator[Any]:
    ray = import_extra("ray", "ray")
    context = import_extra("ray.data", "ray").DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        # "auto" joins a running cluster, and never starts one.
        ray.init(address="auto", logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        cause = str(error).partition(". ")[0]  # Ray's own advice names a flag that ucpof does not have.
        raise BackendError(
            f"Cannot join a Ray cluster ({cause}). Start one with `ray start --head`, or set RAY_ADDRESS."
        ) from None
    try:
        signal.signal(signal.SIGTERM, on_sigterm)  # Ray has put in its own, which ends with another status.
        yield ray
    except ray.exceptions.RayError as error:
        raise BackendError(f"The Ray cluster failed: {error}") from None
    finally:
        ray.shutdown()


def _rounds(items: KeyedItems) -> Iterator[list[dict[str, Any]]]:
    rows: list[dict[str, Any]] = []
    characters = 0
    for key, (text, choices) in items:
        rows.append({"key": key, "text": text, "choices": json.dumps(choices)})  # Arrow has no mixed lists.
        characters += len(text)
        if len(rows) == ROUND_TEXTS or characters > ROUND_CHARACTERS:
            yield rows
            rows, characters = [], 0
    if rows:
        yield rows
