"""What the classifier asks of a language model, wherever that runs. Private to the package."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from ucpof.errors import ConfigError
from ucpof.scoring.logprobs import LabelLogprobs


@dataclass(frozen=True)
class Prompt:
    """Answered questions, then an open one: `preamble + question`.

    All of it is text; none of it may become a special token. Everything before `question` is the same
    for many prompts, and is the prefix that a backend should cache.
    """

    history: tuple[tuple[str, str], ...]
    preamble: str
    question: str
    chat: bool

    def plain(self) -> str:
        """The prompt without a chat template. An answer follows after one space."""
        answered = "".join(f"{question} {answer}\n\n" for question, answer in self.history)
        return answered + self.preamble + self.question

    def messages(self) -> list[dict[str, str]]:
        messages = []
        for question, answer in self.history:
            messages += [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
        return [*messages, {"role": "user", "content": self.preamble + self.question}]


@dataclass(frozen=True)
class Request:
    """Score every candidate as the answer to each of `prompts`, which differ only in their questions.

    A backend without log-probabilities gives 0 to the one that its model names, or to `several`, and -1 to
    the others. Where there is no usable answer, all get 0. A reply about a user's text, the `source`, may be
    kept on disk.
    """

    prompts: tuple[Prompt, ...]
    candidates: tuple[str, ...]
    end_token: bool
    several: bool = False
    source: str = ""


@dataclass(frozen=True)
class ModelInfo:
    """What a backend found out about its model.

    `top_k` is how many first-token log-probabilities a result has, or 0. `formats` holds "plain", "chat"
    or both. `exact` is false where label scores are estimated from the top-k alone. `repeatable` is false
    where the model samples or thinks, so that one prompt can score differently each time.
    """

    revision: str | None
    precision: str | None
    context: int
    top_k: int
    formats: tuple[str, ...]
    exact: bool = True
    repeatable: bool = True

    @property
    def has_logprobs(self) -> bool:
        return self.top_k > 0


class Tokenizer(Protocol):
    """How a backend's model counts and sees text. A backend without its model's tokenizer estimates."""

    async def truncate(self, texts: Sequence[str], tokens: int) -> list[str]:
        """The start of each text that fits in `tokens`; a text that fits comes back unchanged."""

    async def count(self, prompt: Prompt) -> int:
        """The prompt's length in tokens."""

    async def render(self, prompt: Prompt) -> str:
        """The prompt exactly as the model gets it."""

    async def candidate_tokens(self, candidates: Sequence[str], chat: bool) -> list[tuple[int, ...]]:
        """Each candidate's tokens as an answer, without the end token."""


class Backend(Protocol):
    """Its methods never block the event loop, and may be called by many tasks at once.

    They raise `ScoringError` where one request is at fault, and `BackendError` where any would fail.
    """

    @property
    def info(self) -> ModelInfo: ...

    @property
    def tokenizer(self) -> Tokenizer: ...

    async def score(self, requests: Sequence[Request]) -> list[tuple[LabelLogprobs, ...]]:
        """For each request, one result a prompt."""

    async def aclose(self) -> None: ...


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
    """Free generation, which only some methods need and a backend need not offer."""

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


def cut_at_word(text: str, length: int) -> str:
    """At most `length` characters, without a last part of a word where a space is near."""
    word = text.rfind(" ", max(length - 20, 1), length + 1)
    return text[: word if word > 0 else length].rstrip()
