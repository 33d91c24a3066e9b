"""What a forked process may use. It inherits its parent's objects, and none of the threads behind them."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from ucpof.errors import BackendError

Value = TypeVar("Value")

_running: set[object] = set()
_has_run = _unusable = False


class PerProcess(Generic[Value]):
    """A value that each process makes for itself. The parent's is left untouched, with its sockets."""

    def __init__(self, make: Callable[[], Value]) -> None:
        self._make, self._values = make, dict[int, Value]()

    def get(self) -> Value:
        process = os.getpid()
        if process not in self._values:
            self._values.setdefault(process, self._make())
        return self._values[process]


@contextmanager
def fork_unsafe() -> Iterator[None]:
    """Marks work that imports or runs native code, whose locks a fork would leave held for good."""
    global _has_run
    if _unusable:
        raise BackendError(
            "This process was forked while its parent was using a model, so it cannot run one. Fork before "
            'the first `fit` or `classify`, or start it with multiprocessing.get_context("spawn").'
        )
    _has_run = True
    _running.add(ticket := object())
    try:
        yield
    finally:
        _running.remove(ticket)


def _after_fork() -> None:
    global _unusable
    # The system libraries of macOS survive no fork once they have been used.
    _unusable = bool(_running) or (_has_run and sys.platform == "darwin")
    # tokenizers stops using its lost threads by itself, but not where this variable asks for them.
    if _has_run and "TOKENIZERS_PARALLELISM" in os.environ:
        os.environ["TOKENIZERS_PARALLELISM"] = "false"


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
