"""Picks the gold shots: examples that the model gets right with the least uncertainty."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from itertools import islice

from ucpof.config import Config
from ucpof.data.examples import Example, given_shots
from ucpof.llm.policy import UNFITTED
from ucpof.llm.tracing import PROMPT_STAGE, Tracer
from ucpof.model.queries import Case
from ucpof.system.progress import Progress, in_chunks


async def pick_shots(
    start: Callable[[Sequence[int]], Awaitable[Tracer]],
    examples: Sequence[Example],
    order: Sequence[int],
    cases: Mapping[int, Case],
    config: Config,
    progress: Progress,
) -> list[int]:
    """Their positions. Random ones make the prompt that candidates are scored under, and fill any gap.

    `order` is a shuffle of the examples' positions, and `cases` has some of them as a head never saw them.
    """
    if config.shots.texts:
        return given_shots(config.shots.texts, examples)
    count = config.shots.count
    if config.shots.selection == "random":
        return spread_evenly(reversed(order), examples, count)
    drawn = one_a_label(reversed(order), examples, count)
    most = max(config.fitting.shot_candidates, count)
    labelled = {at: case for at, case in cases.items() if case.label >= 0}
    candidates = dict(islice(apart_from(drawn, labelled).items(), most))
    if not count or not candidates:
        return drawn
    ranked = await rank_candidates(await start(drawn), candidates, config, progress)
    return one_a_label([*ranked, *drawn], examples, count)


def apart_from(shots: Sequence[int], cases: Mapping[int, Case]) -> dict[int, Case]:
    """Those that would not meet themselves in a prompt with these shots."""
    return {at: case for at, case in cases.items() if case.near_duplicates.isdisjoint(shots)}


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


async def rank_candidates(
    tracer: Tracer, cases: dict[int, Case], config: Config, progress: Progress
) -> list[int]:
    """Those of `cases` that `tracer`'s prompt gets right, in the order of `shots.selection`."""
    firsts = await in_chunks(PROMPT_STAGE, list(cases.values()), tracer.first, progress, 4)
    weights = UNFITTED[config.decision.weights].first
    uncertainty = {}
    for (position, case), first in zip(cases.items(), firsts, strict=True):
        answer, value = tracer.scorer.first_answer(first, weights)
        if answer == case.label:
            uncertainty[position] = value
    return sorted(uncertainty, key=uncertainty.__getitem__, reverse=config.shots.selection == "highest")
