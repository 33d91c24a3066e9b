"""Results to standard output, the rest to standard error. Users' text cannot steer a terminal."""

import json
import logging
import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

from ucpof.errors import UcpofError
from ucpof.system.printable import printable
from ucpof.system.progress import Progress, forecast

LOG_SECONDS = 5


def say(text: str) -> None:
    _write(text, sys.stderr)


def show(text: str) -> None:
    _write(text, sys.stdout)


def show_json(value: Any) -> None:
    show(json.dumps(value, indent=2, allow_nan=False))


def show_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """The first column goes to the left, and the others to the right."""
    lines = [[" ".join(cell.split()) for cell in line] for line in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for first, *others in lines:
        show("  ".join([first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]).rstrip())


def show_parts(parts: Iterable[Any]) -> None:
    """Lines of text, and tables with a `header` and `rows`."""
    for part in parts:
        show(part) if isinstance(part, str) else show_table(part.header, part.rows)


def _write(text: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    text = printable(text)
    with _writing_to(stream):
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def flush() -> None:
    """For what argparse has printed."""
    with _writing_to(sys.stdout):
        sys.stdout.flush()


@contextmanager
def _writing_to(stream: TextIO) -> Iterator[None]:
    """A stream that fails is pointed at nothing, or Python would try it again at exit and complain."""
    try:
        yield
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if isinstance(error, BrokenPipeError):
            raise
        if stream is sys.stdout:
            raise UcpofError(f"Cannot write to standard output: {error.strerror or error}.") from None


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


@contextmanager
def attached() -> Iterator[None]:
    """Shows the package's warnings, and keeps other libraries' chatter out."""
    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # It announces building its font cache.
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "0" if sys.stderr.isatty() else "1")
    logger, handler = logging.getLogger("ucpof"), _Notices()

    forecast.setLevel(logging.INFO)
    handler.addFilter(lambda record: record.levelno >= logging.WARNING or record.name == forecast.name)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def progress() -> Iterator[Progress]:
    """A bar for each stage on a terminal; elsewhere a line now and then."""
    from tqdm import tqdm

    bars: dict[str, Any] = {}
    began: dict[str, float] = {}
    printed: dict[str, float] = {}

    def draw(stage: str, done: int, total: int) -> None:
        if stage not in bars:
            bars[stage] = tqdm(desc=stage, total=total, leave=False)
        bars[stage].update(done - bars[stage].n)
        if done == total:
            bars.pop(stage).close()

    def write(stage: str, done: int, total: int) -> None:
        now = time.monotonic()
        if not done or stage not in began:
            began[stage] = now
        if stage not in printed or now > printed[stage] + LOG_SECONDS:
            printed[stage] = now
            left = (now - began[stage]) * (total - done) / done if done else 0
            say(
                f"{stage}: {done:,} of {total:,}" + f", about {tqdm.format_interval(left)} left" * (left >= 1)
            )

    try:
        yield draw if sys.stderr.isatty() else write
    finally:
        for bar in bars.values():
            bar.close()
