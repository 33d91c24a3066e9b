"""Writes a layout's prompts, with budgets under which the longest of them fits the model's context."""

from collections.abc import Sequence
from dataclasses import replace

from ucpof.backends.protocol import Backend
from ucpof.config import Config
from ucpof.data.examples import Example
from ucpof.data.labels import LabelSpec
from ucpof.data.texts import normalize
from ucpof.errors import ConfigError
from ucpof.state.prompts import Layout, Prompts, write_task

MIN_EXAMPLE_TOKENS = 8
# A text can take a token or two more inside the prompt than alone.
_SLACK = 3


async def write_prompts(
    backend: Backend,
    config: Config,
    layout: Layout,
    labels: Sequence[LabelSpec],
    shots: Sequence[Example],
    examples: int,
) -> Prompts:
    """In a small context the budgets shrink first, and then the number of neighbors."""
    tokenizer, settings, context = backend.tokenizer, config.prompt, backend.info.context
    names = [spec.name for spec in labels]
    lengths = [len(tokens) for tokens in await tokenizer.candidate_tokens(names, layout.chat)]
    longest = names[lengths.index(max(lengths))]
    text_tokens = settings.text_tokens
    example_tokens = min(settings.example_tokens, text_tokens // 2)
    frame = Prompts(
        layout=layout,
        task=write_task(settings.task, labels, layout.label_list),
        task_first=settings.order == "task_first",
        shots=tuple(("", labels[shot.label].name) for shot in shots),
        text_tokens=text_tokens,
        example_tokens=example_tokens,
        neighbors=min(config.retrieval.neighbors, examples),
    )

    for neighbors in range(frame.neighbors, 0, -1) or [0]:
        shown = len(shots) + neighbors
        fixed = await tokenizer.count(frame.reflection("", [("", longest)] * neighbors, longest))
        room = context - fixed - max(lengths) - _SLACK * (shown + 1)
        scale = min(1.0, room / (text_tokens + shown * example_tokens))
        if (budget := int(scale * example_tokens)) >= MIN_EXAMPLE_TOKENS:
            starts = await tokenizer.truncate([normalize(shot.text) for shot in shots], budget)
            return replace(
                frame,
                shots=tuple((start, name) for start, (_, name) in zip(starts, frame.shots, strict=True)),
                text_tokens=int(scale * text_tokens),
                example_tokens=budget,
                neighbors=neighbors,
            )
    raise ConfigError(
        f"The prompt takes {fixed} of the model's {context} tokens before any text is in it. Shorten "
        "prompt.task or the label descriptions, lower shots.count, or set prompt.label_list=false."
    )
