"""What one request may ask for."""

import math
from dataclasses import dataclass

from ucpof.errors import ConfigError

MAX_LOG_BYTES = 100_000_000


@dataclass(frozen=True)
class Limits:
    max_texts: int = 256
    max_body_bytes: int = 2_000_000
    timeout: float = 60.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not (isinstance(value, int | float) and 0 < value < math.inf):
                raise ConfigError(f"{name} must be a number above 0, not {value!r}.")
