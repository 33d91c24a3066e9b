"""Admits requests while their wait would be bearable, and runs their texts."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import aclosing, contextmanager
from dataclasses import dataclass

from ucpof.config.settings import ServingSettings
from ucpof.data.texts import Item
from ucpof.errors import InputError, ScoringError, UnexpectedError
from ucpof.inference.pipeline import Pipeline, Result
from ucpof.service.errors import HttpError
from ucpof.system.concurrency import in_order

# The pace is a mean over about this many texts.
PACE_TEXTS = 500


@dataclass(eq=False)
class Ticket:
    """An admitted request, with the number of its texts that are still to be answered."""

    texts: int = 0


class RequestQueue:
    """Requests take turns text by text, so one with n texts waits for Σ min(n, texts left) of the others.

    It is refused if those would take over `max_wait` seconds at the recent pace. Without that, a slow
    model under overload would spend its time on texts whose deadline is about to pass.
    """

    def __init__(
        self, serving: ServingSettings, max_wait: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.serving, self._max_wait, self._clock = serving, max_wait, clock
        self._tickets: set[Ticket] = set()
        self.texts = 0
        self._busy_seconds = self._answered = self._since = 0.0

    @property
    def requests(self) -> int:
        return len(self._tickets)

    @contextmanager
    def admit(self) -> Iterator[Ticket]:
        """Before the body is read, so that a refusal costs next to nothing."""
        if self.requests >= self.serving.max_pending:
            raise self._overloaded(self.texts)
        self._check_wait(min(self.requests, self.texts))
        self._tickets.add(ticket := Ticket())
        try:
            yield ticket
        finally:
            self._tickets.remove(ticket)
            self.texts -= ticket.texts

    def enqueue(self, ticket: Ticket, texts: int) -> None:
        if texts > 1:
            self._check_wait(sum(min(texts, other.texts) for other in self._tickets))
        if not self.texts:
            self._since = self._clock()
        ticket.texts, self.texts = texts, self.texts + texts

    def answered(self, ticket: Ticket) -> None:
        now, kept = self._clock(), 1 - 1 / PACE_TEXTS
        took = min(now - self._since, self._max_wait)  # More is an outage, and says nothing of the pace.
        self._busy_seconds = kept * self._busy_seconds + took
        self._answered, self._since = kept * self._answered + 1, now
        ticket.texts, self.texts = ticket.texts - 1, self.texts - 1

    async def run(self, ticket: Ticket, pipeline: Pipeline, items: Sequence[Item]) -> list[Result]:
        async def answer(position: int, item: Item) -> Result:
            try:
                result = await pipeline.serve(item, pipeline.run_or_blame)
            except UnexpectedError as error:
                raise error.__cause__ or error from None
            except ScoringError:  # A server's refusal may quote the prompt.
                problem = "the model failed on this text. `ucpof classify --text` says why."
                raise InputError(f"texts[{position}]: {problem}") from None
            except InputError:  # Its own message quotes the choice.
                raise InputError(f"choices[{position}]: the model has no tokens for a choice.") from None
            self.answered(ticket)
            return result

        self.enqueue(ticket, len(items))
        async with aclosing(in_order(answer, items, 2 * self.serving.concurrency)) as results:
            return [result async for result in results]

    def _seconds(self, texts: int) -> float:
        return texts * self._busy_seconds / max(self._answered, 1)

    def _check_wait(self, ahead: int) -> None:
        """A pace that was measured on lone texts says little about as many as can run together."""
        if ahead >= self.serving.concurrency and self._seconds(ahead) > self._max_wait:
            raise self._overloaded(ahead)

    def _overloaded(self, ahead: int) -> HttpError:
        seconds = math.ceil(max(1, min(self._seconds(ahead), self._max_wait)))
        message = f"The service is overloaded. Try again in {seconds} s."
        return HttpError(429, message, "Overloaded", {"Retry-After": str(seconds)})
