"""Asks again with distractors in the prompt, for CaliDist. The prior and the neighbors stay as they were."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ucpof.data.measurements import FirstPass, Reflection
from ucpof.llm.audits.calidist import reliability
from ucpof.llm.backends.protocol import Prompt
from ucpof.llm.fitted import FittedLlm
from ucpof.llm.passes import Passes, ReflectionInput
from ucpof.scoring.arrays import Bools, Floats

# How many of the likeliest labels that were not chosen each style is tried with.
_ALTERNATIVES = 2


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

    @classmethod
    def of_head(cls, prior: Floats) -> "Distraction":
        """The head reads no prompt, so nothing in one can move it."""
        shape = len(STYLES), 1
        return cls(int(prior.argmax()), prior, np.full(shape, prior.max()), np.zeros(shape, bool))

    @property
    def confidence(self) -> float:
        return float(self.probabilities[self.answer])

    def reliability(self, styles: slice | int = slice(None)) -> float:
        return reliability(self.confidence, self.confidences[styles], self.flipped[styles])


async def distract(
    passes: Passes, llm: FittedLlm, context: ReflectionInput, first: FirstPass, reflection: Reflection | None
) -> Distraction:
    """The baselines stay those of the undistracted prompts, or calibration would cancel the distractor."""
    scorer, policy = llm.scorer, llm.policy
    weights = replace(policy.reflected if reflection else policy.first, temperature=1.0)
    clean = scorer.evidence([(first, reflection)]).decide(weights)
    answer, probabilities = int(clean.best[0]), clean.probabilities[0]
    candidates = first.shortlist + (reflection.added if reflection else ())
    ranked = sorted(
        set(candidates) - {answer, len(passes.labels)}, key=lambda label: (-probabilities[label], label)
    )
    alternatives = ranked[:_ALTERNATIVES]
    text, _ = await passes.shown_text(context.query)
    texts = [style(text, passes.labels[label].name) for style in STYLES.values() for label in alternatives]

    writers: list[Callable[[str], Prompt]] = [passes.prompts.first]
    if reflection:
        writers.append(await passes.reflection_writer(context))
    requests = [passes.request(list(map(write, texts)), candidates) for write in writers]
    replies = await passes.score(requests)
    measured = [
        (
            replace(first, shortlist=candidates, logprobs=scored[0]),
            replace(reflection, added=(), added_logprobs=None, logprobs=scored[1]) if reflection else None,
        )
        for scored in zip(*replies, strict=True)
    ]
    moved, shape = scorer.evidence(measured).decide(weights), (len(STYLES), len(alternatives))
    return Distraction(
        answer,
        probabilities,
        moved.probability_of(moved.best).reshape(shape),
        np.reshape(moved.best != answer, shape),
    )
