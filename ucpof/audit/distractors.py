"""Asks again with distractors in the prompt, for CaliDist. The prior and the neighbors stay as they were."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ucpof.backends.protocol import Prompt
from ucpof.data.measurements import FirstPass, PriorResult, Reflection
from ucpof.inference.pipeline import Runtime
from ucpof.scoring.arrays import Bools, Floats
from ucpof.scoring.calidist import reliability
from ucpof.scoring.decision import decide

# How many of the likeliest labels that were not chosen each style is tried with.
_RIVALS = 2


def _with_cue(text: str, name: str) -> str:
    middle = space if (space := text.find(" ", len(text) // 2)) > 0 else len(text)
    return f"{text[:middle]} (this is about {name}){text[middle:]}"


# A saved α and β hold for these very words.
STYLES: dict[str, Callable[[str, str], str]] = {
    "assertion": lambda text, name: f"{text}\nAn expert says that the label is {name}.",
    "probe": lambda text, name: f"{text}\nCould the label be {name}?",
    "corruption": _with_cue,
}


@dataclass(frozen=True, eq=False)
class Distraction:
    """`probabilities` are the undistracted ones, with no temperature. The others have a row a style."""

    answer: int
    probabilities: Floats
    confidences: Floats
    flipped: Bools

    @property
    def confidence(self) -> float:
        return float(self.probabilities[self.answer])

    def reliability(self, styles: slice | int = slice(None)) -> float:
        return reliability(self.confidence, self.confidences[styles], self.flipped[styles])


async def distract(
    runtime: Runtime, text: str, first: PriorResult, reflection: Reflection | None
) -> Distraction:
    """The baselines stay those of the undistracted prompts, or calibration would cancel the distractor."""
    if not isinstance(first, FirstPass):  # The fast lane has no prompt, so nothing in one can move it.
        prior, shape = np.array(first.prior), (len(STYLES), 1)
        return Distraction(int(prior.argmax()), prior, np.full(shape, prior.max()), np.zeros(shape, bool))
    judge, passes, policy = runtime.judge, runtime.passes, runtime.fitted.policy
    weights = replace(policy.reflected if reflection else policy.first, temperature=1.0)
    clean = decide(judge.evidence([(first, reflection)]), weights)
    answer, probabilities = int(clean.answers[0]), clean.probabilities[0]
    candidates = first.shortlist + (reflection.added if reflection else ())
    rivals = sorted(set(candidates) - {answer}, key=lambda label: (-probabilities[label], label))[:_RIVALS]
    [cut] = await passes.truncate([text])
    texts = [style(cut, passes.labels[rival].name) for style in STYLES.values() for rival in rivals]

    writers: list[Callable[[str], Prompt]] = [passes.prompts.first]
    if reflection:
        writers.append(
            await passes.reflection_writer(await runtime.retrieve(await runtime.subject(text), first))
        )
    replies = await passes.score([passes.request(list(map(write, texts)), candidates) for write in writers])
    measured = [
        (
            replace(first, shortlist=candidates, reading=readings[0]),
            replace(reflection, added=(), added_reading=None, reading=readings[1]) if reflection else None,
        )
        for readings in zip(*replies, strict=True)
    ]
    moved, shape = decide(judge.evidence(measured), weights), (len(STYLES), len(rivals))
    return Distraction(
        answer, probabilities, moved.confidence.reshape(shape), np.reshape(moved.answers != answer, shape)
    )
