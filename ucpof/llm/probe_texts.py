"""The texts on which DC, GC and BC measure what the model answers regardless of the text."""

import random
from collections.abc import Sequence
from dataclasses import replace

from ucpof.config import Config
from ucpof.data.texts import batch_texts, normalize
from ucpof.llm.backends.protocol import Backend, Generation, require_generator
from ucpof.llm.prompts import Prompts

DOMAIN_TEXTS = 20
GENERATED_TEXTS = 100
_ASK_FOR_A_TEXT = "Write one more text of the same kind, on one line, and nothing else."


def domain_texts(texts: Sequence[str], seed: int) -> list[str]:
    """Random words of `texts`, as many as those have on average. Without spaces, a character is a word."""
    generator = random.Random(seed)
    sample = [normalize(text) for text in generator.sample(list(texts), min(len(texts), 5000))]
    space = " " if 2 * sum(" " in text for text in sample) >= len(sample) or "".join(sample).isascii() else ""
    words = [word for text in sample for word in (text.split() if space else text)]
    length = max(round(len(words) / len(sample)), 1)
    return [space.join(generator.choices(words, k=length)) for _ in range(DOMAIN_TEXTS)]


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
