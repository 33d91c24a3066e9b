"""How long to wait before a failed request is sent again."""

import random
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 10.0
# Its own generator: a seeded global one would make all workers come back together.
_JITTER = random.Random()


@dataclass(frozen=True)
class Setback:
    """A failure that may pass. `reason` completes "The server ..."; `wait` is what the server asked for."""

    reason: str
    status: int | None = None
    wait: float = 0.0
    unreachable: bool = False


def pause(failures: int, asked: float) -> float:
    """What the server asked for, plus half to all of a time that doubles with each failure."""
    longest = min(_FIRST_PAUSE * 2.0 ** min(failures - 1, 20), _LONGEST_PAUSE)
    return asked + _JITTER.uniform(longest / 2, longest)


def retry_after(header: str, now: datetime | None = None) -> float:
    """`Retry-After` holds seconds or a date. Anything else asks for no wait."""
    with suppress(ValueError):
        return seconds if 0 < (seconds := float(header)) < float("inf") else 0.0
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(header)
        return max((date.replace(tzinfo=date.tzinfo or UTC) - (now or datetime.now(UTC))).total_seconds(), 0)
    return 0.0
