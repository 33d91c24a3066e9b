"""A fit's prompts: their layout, found by search, and budgets under which they fit the context."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

import numpy as np

from ucpof.config import Config
from ucpof.data.examples import Example
from ucpof.data.labels import LabelSpec
from ucpof.errors import ConfigError
from ucpof.llm.backends.protocol import Backend, Prompt
from ucpof.llm.budget import starts
from ucpof.llm.policy import Policy
from ucpof.llm.prompts import (
    MAX_HINTED,
    Layout,
    Prompts,
    Shown,
    for_chat,
    listed,
    offers_shortlist,
    write_task,
)
from ucpof.llm.tracing import Tracer
from ucpof.llm.weights import fit_weights
from ucpof.model.queries import Case
from ucpof.scoring.arrays import Floats
from ucpof.system.progress import Progress, in_chunks
from ucpof.tasks import SINGLE_LABEL, Task

_STAGE = "Choosing the layout"
logger = logging.getLogger(__name__)

_ROUND = 8
# A candidate wins at once with a lead of so many standard errors, and never with one of fewer nats a text.
_SETTLED, MIN_GAIN = 2.5, 0.02
# Every token attends to the label list, so a longer one than this has to win the search.
_SHORT_LIST_TOKENS = 256


async def first_layout(
    backend: Backend, config: Config, labels: Sequence[LabelSpec], examples: int, task: Task = SINGLE_LABEL
) -> tuple[Layout, list[str]]:
    """The layout to start from, and the names of its fields that are left to be measured."""
    settings, formats = config.prompt, backend.info.formats
    if settings.format not in ("auto", *formats):
        raise ConfigError(f"prompt.format is {settings.format!r}, but this model takes only {formats[0]!r}.")
    tokens = await backend.tokenizer.count(
        Prompt((), "", write_task("", labels, True), "plain" not in formats)
    )
    fits = tokens <= backend.info.context // 4
    if offers_shortlist(config, backend.info, task):
        return Layout(
            "chat" in formats, fits if settings.label_list == "auto" else settings.label_list, True
        ), []
    room = task.has_one_answer and fits  # Else each question names its label.
    # Without examples or with descriptions, the list says what nothing else in the prompt does.
    needed = not examples or any(spec.description for spec in labels)
    layout = Layout(
        chat=(formats[0] if settings.format == "auto" else settings.format) == "chat",
        label_list=room and (needed or tokens <= _SHORT_LIST_TOKENS)
        if settings.label_list == "auto"
        else settings.label_list,
        first_answer=settings.first_answer is True,
    )
    free = {
        "chat": settings.format == "auto" and len(formats) > 1,
        "label_list": settings.label_list == "auto" and room and not needed,
        "first_answer": settings.first_answer == "auto" and bool(examples and config.retrieval.neighbors),
    }
    return layout, [field for field, is_free in free.items() if is_free]


async def search_layout(
    start: Callable[[Layout], Awaitable[Tracer]],
    layout: Layout,
    fields: Sequence[str],
    cases: Sequence[Case],
    progress: Progress,
) -> Tracer:
    """Changes each of `fields` in turn, and keeps the change if it wins on `cases`. A loser stops early."""
    best, sizes = await start(layout), range(_ROUND, len(cases) + 1, _ROUND)
    if len(sizes) < 2 or not fields:
        return best
    reached = 0  # Both layouts go through a round's texts, and the count must not start again.
    for done, field in enumerate(fields):
        reflects, held = field == "first_answer", best.passes.prompts.layout

        async def losses(
            tracer: Tracer, size: int, reflected: bool, offset: int = done * sizes[-1]
        ) -> Floats:
            def advance(count: int) -> None:
                nonlocal reached
                reached = max(reached, offset + count)
                progress(_STAGE, reached, len(fields) * sizes[-1])

            return await _losses(tracer, cases[:size], reflected, advance)

        # That field is in no other prompt than reflection's, so it cannot matter unless reflection does.
        if reflects and not _wins(await losses(best, _ROUND, False) - await losses(best, _ROUND, True), 1):
            continue
        try:
            candidate = await start(replace(held, **{field: not getattr(held, field)}))
        except ConfigError:  # It does not fit the context.
            continue
        for size in sizes:
            lead = await losses(best, size, reflects) - await losses(candidate, size, reflects)
            logger.debug("Changing %s gains %.3f nats a text on %d texts.", field, lead.mean(), size)
            # A candidate may trail by half a standard error at first, and must lead by a half at the end.
            if not _wins(lead, (size - sizes[0]) / (sizes[-1] - sizes[0]) - 0.5):
                break
            if _wins(lead, _SETTLED) and size > sizes[0]:
                best = candidate
                break
        else:
            best = candidate
    progress(_STAGE, len(fields) * sizes[-1], len(fields) * sizes[-1])
    return best


def _wins(lead: Floats, standard_errors: float) -> bool:
    """A lead that could not matter even at its largest is none."""
    error = lead.std(ddof=1) / np.sqrt(len(lead))
    return bool(lead.mean() > standard_errors * error and lead.mean() + 2 * error > MIN_GAIN)


async def _losses(
    tracer: Tracer, cases: Sequence[Case], reflected: bool, advance: Callable[[int], None]
) -> Floats:
    """Each text's log loss after the first pass, or after reflection."""
    truth, unfitted = tracer.scorer.task.kind.truth([case.label for case in cases]), Policy()
    if reflected:
        evidence, start = (
            tracer.scorer.table(await tracer.trace(cases, advance)).reflected,
            unfitted.reflected,
        )
    else:
        firsts = await in_chunks("", cases, tracer.first, lambda _, done, __: advance(done), 4)
        evidence, start = tracer.scorer.evidence([(first, None) for first in firsts]), unfitted.first
    probabilities = evidence.decide(fit_weights(evidence, truth, start)).probability_of(truth)
    return np.asarray(-np.log(np.maximum(probabilities, 1e-6)))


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
    task: Task = SINGLE_LABEL,
) -> Prompts:
    """In a small context the budgets shrink first, and then the number of neighbors."""
    tokenizer, settings, context = backend.tokenizer, config.prompt, backend.info.context
    names = [spec.name for spec in labels]
    lengths = [len(tokens) for tokens in await tokenizer.candidate_tokens(names, layout.chat)]
    longest, columns = names[lengths.index(max(lengths))], config.text.columns
    chat = offers_shortlist(config, backend.info, task)
    asked = "" if chat else max((task.ask("", spec) for spec in labels), key=len)

    def shown(texts: Sequence[str]) -> tuple[Shown, ...]:
        pairs = list(zip(texts, (shot.label for shot in shots), strict=True))
        if chat:
            return tuple((text, listed(labels, task.positions(code))) for text, code in pairs)
        return tuple(task.shot(text, code, labels, turn) for turn, (text, code) in enumerate(pairs))

    text_tokens = settings.text_tokens
    example_tokens = min(settings.example_tokens, text_tokens // 2)
    frame = Prompts(
        layout=layout,
        task=write_task(settings.task, labels, layout.label_list),
        task_first=settings.order == "task_first",
        shots=shown([""] * len(shots)),
        question=task.question.replace(" {text}", "\n{text}") if columns else task.question,
        columns=columns,
        text_tokens=text_tokens,
        example_tokens=example_tokens,
        neighbors=min(config.retrieval.neighbors, examples),
    )
    frame = for_chat(frame, task) if chat else frame
    hint = "; ".join([longest] * MAX_HINTED) if chat else longest

    for neighbors in range(frame.neighbors, 0, -1) or [0]:
        count = len(shots) + neighbors
        fixed = await tokenizer.count(frame.reflection(asked, [(2 * asked, longest)] * neighbors, hint))
        room = context - fixed - max(lengths) - _SLACK * (count + 1)
        scale = min(1.0, room / (text_tokens + count * example_tokens))
        if (budget := int(scale * example_tokens)) >= MIN_EXAMPLE_TOKENS:
            texts = await starts(tokenizer, [shot.text for shot in shots], budget, columns)
            return replace(
                frame,
                shots=shown(texts),
                text_tokens=int(scale * text_tokens),
                example_tokens=budget,
                neighbors=neighbors,
            )
    raise ConfigError(
        f"The prompt takes {fixed} of the model's {context} tokens before any text is in it. Shorten "
        "prompt.task or the label descriptions, lower shots.count, or set prompt.label_list=false."
    )
