"""Counts the calls to a model server and the tokens that it billed, and holds the calls to a limit."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from ucpof.errors import CallLimitError

_opening = ContextVar["Bill | None"]("opening", default=None)


@dataclass
class Bill:
    """While it `keeps_replies`, they are saved on disk and `reused`.

    A reused reply counts toward the `limit`, so that a resumed run does what an unbroken one would have.
    """

    limit: int | None = None
    keeps_replies: bool = False
    calls: int = 0
    reused: int = 0
    refused: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0

    @contextmanager
    def for_new_connections(self) -> Iterator[None]:
        """Whatever function opens a backend in here, its calls go on this bill, from the first trial on."""
        token = _opening.set(self)
        try:
            yield
        finally:
            _opening.reset(token)

    @staticmethod
    def current() -> "Bill":
        return _opening.get() or Bill()

    @property
    def left(self) -> int:
        return 2**62 if self.limit is None else self.limit - self.calls - self.reused

    def charge(self, *, reused: bool = False) -> None:
        """For a call that is about to be made."""
        if self.left <= 0:
            self.refused += 1
            raise CallLimitError(
                f"That takes more than the {self.limit:,} calls to the language model that are allowed. "
                "Raise --max-calls (the setting fitting.max_calls)."
            )
        self.calls, self.reused = self.calls + (not reused), self.reused + reused

    def describe(self) -> str:
        cached = f" ({self.cached_tokens:,} of them cached)" * bool(self.cached_tokens)
        tokens = f"billed {self.input_tokens:,} input tokens{cached} and {self.output_tokens:,} output tokens"
        said = tokens if self.input_tokens else "reported no tokens"
        reused = f" {self.reused:,} earlier replies were reused." * bool(self.reused)
        return f"Calls to the language model: {self.calls:,}. The server {said}.{reused}"
