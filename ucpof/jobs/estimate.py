"""A dry run: reads the whole input, scores a few of its texts, and scales up their time and tokens."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import chain

from ucpof.jobs.answering import answer_items, opened
from ucpof.jobs.input_scan import InputScan, open_pending_texts, scan_input
from ucpof.tables import TableOptions
from ucpof.tables.options import Notify
from ucpof.tables.source import open_source
from ucpof.training.fitted import Fitted

SAMPLE_TEXTS = 32


@dataclass(frozen=True)
class Estimate:
    scan: InputScan
    sampled: int = 0
    seconds: float = 0
    tokens: int = 0

    def lines(self) -> Iterator[str]:
        scan = self.scan
        yield f"Rows: {scan.rows:,}, of which {scan.bad_rows:,} cannot be used."
        yield f"Distinct texts: {scan.texts:,}."
        yield f"Time: about {timedelta(seconds=round(self.seconds))} in one process on this machine."
        yield f"Tokens: about {self.tokens:,}."
        yield f"This is a rough guess from {self.sampled:,} of the texts. Nothing was written."


def estimate(fitted: Fitted, path: str, options: TableOptions, prefix: str, notify: Notify) -> Estimate:
    with open_source(path) as source, open_pending_texts() as queue:
        scan = scan_input(source, options, prefix, queue, notify, fitted)
        fitted = fitted.for_batch(queue.texts())
        sample = queue.sample(max(SAMPLE_TEXTS, fitted.config.serving.concurrency))
    if not sample:
        return Estimate(scan)
    began = time.perf_counter()
    with opened(fitted) as pipeline:
        ready, loading = time.perf_counter(), pipeline.language_model.seconds
        answers = list(chain.from_iterable(answer_items(pipeline, sample)))
        ready += pipeline.language_model.seconds - loading  # With a fast lane, it loads on the way.
        scoring = time.perf_counter() - ready
    scale = scan.texts / len(sample)
    tokens = sum(answer.get("tokens", 0) for _, answer in answers)
    return Estimate(scan, len(sample), ready - began + scoring * scale, round(tokens * scale))
