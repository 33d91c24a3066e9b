"""Scores a job's texts on a Ray cluster. Reading, the journal and writing stay in this process."""

import json
import logging
import math
import signal
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

from ucpof.backends import OpenBackend
from ucpof.data.texts import Item
from ucpof.errors import BackendError, InputError, UcpofError
from ucpof.inference.pipeline import Pipeline
from ucpof.jobs.answering import answer_texts, open_pipeline
from ucpof.jobs.answers import Batches
from ucpof.state.fitted import Fitted
from ucpof.tables.extras import import_extra

# The texts go to the cluster in rounds, which bounds the memory. Workers load their model once a round.
ROUND_TEXTS = 100_000
ROUND_CHARACTERS = 2**27

Texts = Iterable[tuple[bytes, Item]]


def score_on_ray(
    fitted: Fitted, texts: Texts, open_backend: OpenBackend, workers: int | None = None
) -> Batches[bytes]:
    """Ray starts a worker that died anew, and gives it the block again."""
    with _connected() as ray:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        count, share = plan_workers(nodes, workers, gpus=fitted.config.model.device != "cpu")
        for items in _rounds(texts):
            # Small blocks reach the journal soon, and each still fills a worker's passes.
            blocks = math.ceil(len(items) / (2 * fitted.config.serving.concurrency))
            answers = ray.data.from_items(items, override_num_blocks=blocks).map_batches(
                _Worker,
                fn_constructor_args=[fitted, open_backend],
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

    def __init__(self, fitted: Fitted, open_backend: OpenBackend) -> None:
        self._fitted, self._open_backend = fitted, open_backend
        self._pipeline: Pipeline | None = None

    def __call__(self, block: Any) -> Any:
        keys, answers, failure = block["key"].to_pylist(), {}, ""
        try:
            self._pipeline = self._pipeline or open_pipeline(self._fitted, self._open_backend)
            items = (
                (row["key"], Item(row["text"], tuple(json.loads(row["choices"]))))
                for row in block.to_pylist()
            )
            batches = answer_texts(self._pipeline, items)
            for key, answer in chain.from_iterable(batches):
                answers[key] = json.dumps(answer)
        except UcpofError as error:
            failure = str(error)
        columns = {
            "key": keys,
            "answer": [answers.get(key, "") for key in keys],
            "failure": [failure] * len(keys),
        }
        return import_extra("pyarrow", "ray").table(columns)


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


def _rounds(texts: Texts) -> Iterator[list[dict[str, Any]]]:
    items: list[dict[str, Any]] = []
    characters = 0
    for key, (text, choices) in texts:
        items.append({"key": key, "text": text, "choices": json.dumps(choices)})  # Arrow has no mixed lists.
        characters += len(text)
        if len(items) == ROUND_TEXTS or characters > ROUND_CHARACTERS:
            yield items
            items, characters = [], 0
    if items:
        yield items
