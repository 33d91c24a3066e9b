"""The texts on which DC, GC and BC measure what the model answers regardless of the text."""

import hashlib
import heapq
import random
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ucpof.backends.generation import Generation, require_generator
from ucpof.backends.protocol import Backend
from ucpof.config import Config
from ucpof.data.texts import normalize
from ucpof.errors import ConfigError
from ucpof.state.prompts import Prompts

DOMAIN_TEXTS = 20
GENERATED_TEXTS = 100
BATCH_TEXTS = 100
# The mean over fewer texts says more about them than about the model: one text alone would cancel itself.
MIN_BATCH_TEXTS = 20

_ASK_FOR_A_TEXT = "Write one more text of the same kind, on one line, and nothing else."


def domain_texts(texts: Sequence[str], seed: int) -> list[str]:
    """Random words of `texts`, as many as those have on average. Without spaces, a character is a word."""
    generator = random.Random(seed)
    sample = [normalize(text) for text in generator.sample(list(texts), min(len(texts), 5000))]
    space = " " if 2 * sum(" " in text for text in sample) >= len(sample) or "".join(sample).isascii() else ""
    words = [word for text in sample for word in (text.split() if space else text)]
    length = max(round(len(words) / len(sample)), 1)
    return [space.join(generator.choices(words, k=length)) for _ in range(DOMAIN_TEXTS)]


def batch_texts(texts: Iterable[str]) -> list[str]:
    """The distinct texts with the lowest hashes, so that neither order nor repeats change the sample."""
    kept: dict[bytes, str] = {}
    for text in map(normalize, texts):
        kept[hashlib.sha256(text.encode()).digest()] = text
        if len(kept) > 2 * BATCH_TEXTS:
            kept = dict(heapq.nsmallest(BATCH_TEXTS, kept.items()))
    return [text for _, text in heapq.nsmallest(BATCH_TEXTS, kept.items())]


async def generated_texts(backend: Backend, prompts: Prompts, config: Config) -> list[str]:
    """What the model writes where the next text would stand. A chat server has to be asked for one."""
    prompt = replace(prompts.first(""), question=prompts.question.partition("{text}")[0].rstrip(), chat=False)
    if "plain" not in backend.info.formats:
        prompt = replace(prompt, question=_ASK_FOR_A_TEXT, chat=True)
    generation = Generation(prompt, prompts.example_tokens, GENERATED_TEXTS, config.seed)
    return list((await require_generator(backend, config.decision.calibration).generate(generation)).lines)


async def with_probes(backend: Backend, prompts: Prompts, config: Config, texts: Sequence[str]) -> Prompts:
    """`prompts` with the probe texts of the chosen calibration, which DC and BC take from `texts`."""
    match config.decision.method.probes:
        case "domain":
            probes = domain_texts(texts, config.seed)
        case "generated":
            probes = await generated_texts(backend, prompts, config)
        case "batch":
            probes = batch_texts(texts)
        case _:
            return prompts
    return replace(prompts, probes=tuple(map(normalize, probes)))


def check_texts_suffice(config: Config, count: int) -> None:
    if not count and config.decision.method.probes in ("domain", "batch"):
        raise ConfigError(
            f"decision.calibration={config.decision.calibration} takes its probe texts from the examples or "
            "the validation rows, and there are none. Give some, or choose ncc or ngc."
        )
