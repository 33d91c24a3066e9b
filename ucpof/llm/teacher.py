"""Lets the language model answer the unlabelled texts that the prior is least sure of, once, at fitting."""

import asyncio
from collections.abc import Sequence

import numpy as np

from ucpof.config import Config
from ucpof.data.labels import LabelSpec
from ucpof.data.texts import Item
from ucpof.llm.language_model import LanguageModel
from ucpof.llm.layout import first_layout, write_prompts
from ucpof.llm.tracing import Tracer
from ucpof.model.embedder import Embedded
from ucpof.model.head import Head
from ucpof.model.queries import Query
from ucpof.system.progress import Progress, in_chunks
from ucpof.training.fitted import LlmAnswer
from ucpof.training.self_training import Pool


async def answer_unsure(
    model: LanguageModel,
    labels: Sequence[LabelSpec],
    earlier: Sequence[LlmAnswer],
    config: Config,
    progress: Progress,
    pool: Pool,
    prior: Head,
) -> tuple[LlmAnswer, ...]:
    """The `earlier` answers, and new ones up to `fitting.unlabelled_answers`.

    The prompt has no shots, and the scores no prior. So the folds can learn from them without meeting their
    held-out examples.
    """
    if (wanted := config.fitting.unlabelled_answers - len(earlier)) <= 0:
        return tuple(earlier)

    def least_sure() -> list[Query]:
        known = {each.text for each in earlier}
        embedded = zip(pool.texts, map(Embedded, pool.vectors, pool.leading), strict=True)
        queries = [Query.of(Item(text), each, prior, config) for text, each in embedded if text not in known]
        return sorted(queries, key=lambda query: np.ptp(np.sort(query.prior)[-2:]))[:wanted]

    if not (queries := await asyncio.to_thread(least_sure)):
        return tuple(earlier)
    layout, _ = await first_layout(model.backend, config, labels, 0)
    prompts = await write_prompts(model.backend, config, layout, labels, (), 0)
    tracer = await Tracer.start(model, prompts, labels, config, progress)
    firsts = await in_chunks("Answers to learn from", queries, tracer.passes.first, progress, 4 * model.chunk)
    answers = list(earlier)
    for query, first in zip(queries, firsts, strict=True):
        _, scores, baseline, *_ = tracer.scorer.evidence([(first, None)]).terms[0].T
        calibrated, candidates = scores - baseline, tuple(labels[at].label for at in first.shortlist)
        answers.append(LlmAnswer(query.text, candidates, tuple((calibrated - calibrated.mean()).tolist())))
    return tuple(answers)
