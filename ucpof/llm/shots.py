"""Picks the gold shots: examples that the model gets right with the least uncertainty."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from itertools import islice

from ucpof.config import Config
from ucpof.data.examples import Example
from ucpof.data.texts import excerpt, normalize
from ucpof.errors import ConfigError
from ucpof.llm.policy import UNFITTED
from ucpof.llm.tracing import Case, Tracer
from ucpof.system.progress import Progress, in_chunks
from ucpof.training.corpus import Corpus


async def pick_shots(
    start: Callable[[Sequence[int]], Awaitable[Tracer]], corpus: Corpus, config: Config, progress: Progress
) -> list[int]:
    """Their positions. Random ones make the prompt that candidates are scored under, and fill any gap."""
    if config.shots.texts:
        return given_shots(config.shots.texts, corpus.examples)
    count = config.shots.count
    if config.shots.selection == "random":
        return spread_evenly(reversed(corpus.order), corpus.examples, count)
    drawn = one_a_label(reversed(corpus.order), corpus.examples, count)
    most = max(config.fitting.shot_candidates, count)
    candidates = dict(islice(corpus.cases_apart_from(drawn).items(), most))
    if not count or not candidates:
        return drawn
    ranked = await rank_candidates(await start(drawn), candidates, config, progress)
    return one_a_label([*ranked, *drawn], corpus.examples, count)


def one_a_label(ranked: Iterable[int], examples: Sequence[Example], count: int) -> list[int]:
    chosen: dict[int, int] = {}
    for position in ranked:
        chosen.setdefault(examples[position].label, position)
    return list(chosen.values())[:count]


def spread_evenly(order: Iterable[int], examples: Sequence[Example], count: int) -> list[int]:
    """A label gets a second shot only once every label has one."""
    seen, rounds = Counter[int](), {}
    for position in order:
        rounds[position] = seen[examples[position].label]
        seen[examples[position].label] += 1
    return sorted(rounds, key=rounds.__getitem__)[:count]


def given_shots(texts: Sequence[str], examples: Sequence[Example]) -> list[int]:
    positions = {normalize(example.text): position for position, example in enumerate(examples)}
    for text in texts:
        if normalize(text) not in positions:
            raise ConfigError(f"shots.texts: {excerpt(text)} is not among the examples. Add it to them.")
    return list(dict.fromkeys(positions[normalize(text)] for text in texts))


async def rank_candidates(
    tracer: Tracer, cases: dict[int, Case], config: Config, progress: Progress
) -> list[int]:
    """Those of `cases` that `tracer`'s prompt gets right, in the order of `shots.selection`."""
    firsts = await in_chunks("Gold shots", list(cases.values()), tracer.first, progress, 4)
    weights = UNFITTED[config.decision.weights].first
    uncertainty = {}
    for (position, case), first in zip(cases.items(), firsts, strict=True):
        answer, value = tracer.scorer.first_answer(first, weights)
        if answer == case.label:
            uncertainty[position] = value
    return sorted(uncertainty, key=uncertainty.__getitem__, reverse=config.shots.selection == "highest")
