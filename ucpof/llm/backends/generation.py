"""Free generation, which only some methods need and a backend need not offer."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from ucpof.errors import ConfigError
from ucpof.llm.backends.protocol import Backend, Prompt


@dataclass(frozen=True)
class Generation:
    """A request for `count` lines after `prompt`: greedy without a seed, and plain samples with one."""

    prompt: Prompt
    max_tokens: int
    count: int = 1
    seed: int | None = None


@dataclass(frozen=True)
class Generated:
    """`tokens` counts those that the model ran, the prompt's included."""

    lines: tuple[str, ...]
    tokens: int


@runtime_checkable
class Generator(Protocol):
    async def generate(self, generation: Generation) -> Generated: ...


def require_generator(backend: Backend, method: str) -> Generator:
    if not isinstance(backend, Generator):
        raise ConfigError(
            f"decision.calibration={method} needs a model that writes text, and this backend only scores "
            "labels. Choose ncc, or another backend."
        )
    return backend


def opening_line(text: str) -> str:
    return next(iter(text.strip().splitlines()), "").strip()
