"""Shows how far a job is: as a bar on a terminal, and as a line now and then in a log."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from ucpof.tables import Row
from ucpof.tables.options import Notify

LOG_SECONDS = 30


def row_progress(rows: Iterable[Row], stage: str, total: int | None = None) -> "tqdm[Row]":
    """For a stage that is mostly too quick to be worth a bar."""
    return tqdm(rows, stage, total, unit=" rows", delay=2, leave=False, disable=None)


@contextmanager
def scoring_progress(done: int, total: int, notify: Notify) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with each number of texts that were answered."""
    before = done
    began = logged = time.monotonic()
    # Answers come in bursts, so the rate is the mean over the whole run.
    with tqdm(desc="Scoring", total=total, initial=done, unit=" texts", smoothing=0, disable=None) as bar:

        def advance(count: int) -> None:
            nonlocal done, logged
            done += count
            bar.update(count)
            if bar.disable and (now := time.monotonic()) - logged >= LOG_SECONDS:
                logged = now
                notify(
                    tqdm.format_meter(done, total, now - began, 0, "Scoring", unit=" texts", initial=before)
                )

        yield advance
