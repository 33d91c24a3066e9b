"""The language model as a teacher: it labels texts and writes examples. `training/teaching.py` says which."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ucpof.data.texts import normalize
from ucpof.errors import ScoringError
from ucpof.llm.backends.protocol import Generation, Generator, Prompt
from ucpof.llm.backends.servers.chat import ChatBackend
from ucpof.llm.evidence import Weights
from ucpof.llm.passes import Passes, ReflectionInput
from ucpof.llm.prompts import write_task
from ucpof.llm.scorer import LlmScorer
from ucpof.model.queries import Case
from ucpof.scoring.decision import Cutoff
from ucpof.system.concurrency import gather_or_cancel
from ucpof.system.progress import Progress, in_chunks

# The head only breaks ties.
_OWN_ANSWER = Weights(prior=0.01, first=0.0, reflection=20.0)
_WRITTEN_TOKENS = 80
_BULLET = re.compile(r"^(?:[-*•]|\d{1,3}[.)])\s+")


@dataclass(frozen=True)
class Teacher:
    passes: Passes
    progress: Progress

    async def label(self, cases: Sequence[Case], stage: str) -> list[int | None]:
        """Its own answer to reflection's prompt for each text, or None where it gave none."""
        return await in_chunks(stage, cases, self._label, self.progress, 4 * self.passes.model.chunk)

    async def write(
        self, own: Mapping[int, Sequence[str]], count: int, typical: Sequence[str]
    ) -> list[list[str]]:
        """Up to `count` new texts for each label in `own`. It is shown those texts, and `typical` ones."""

        async def some(labels: Sequence[int]) -> list[list[str]]:
            return await gather_or_cancel(self._write(label, count, typical, own[label]) for label in labels)

        return await in_chunks("Teaching", list(own), some, self.progress, self.passes.model.chunk)

    async def _write(self, label: int, count: int, typical: Sequence[str], own: Sequence[str]) -> list[str]:
        passes, backend, config = self.passes, self.passes.backend, self.passes.model.config
        in_one_call = isinstance(backend, ChatBackend)
        parts = [write_task(config.prompt.task, passes.labels, passes.prompts.layout.label_list)]
        for heading, texts in (("The texts are like these:", typical), ("These have the label below:", own)):
            starts = await passes.truncate(texts, passes.prompts.example_tokens)
            parts += ["\n- ".join([heading, *starts])] * bool(texts)
        wanted = f"{count} new and varied texts" if in_one_call else "1 new text"
        question = (
            f"Write {wanted} with the label below, as real people write them. Put each on one line, and "
            f"write nothing else.\nLabel: {passes.labels[label].name}"
        )
        prompt = Prompt((), "\n\n".join([*parts, ""]), question, "chat" in backend.info.formats)
        lines: Sequence[str] = ()
        if isinstance(backend, ChatBackend):
            with suppress(ScoringError):  # A provider may refuse to write, say, abusive texts.
                lines = await backend.write(prompt, count * _WRITTEN_TOKENS, [*typical, *own, question])
        elif isinstance(backend, Generator):
            lines = (await backend.generate(Generation(prompt, _WRITTEN_TOKENS, count, config.seed))).lines
        return _texts_in(lines)[:count]

    async def _label(self, cases: Sequence[Case]) -> list[int | None]:
        passes, task = self.passes, self.passes.task
        contexts = [
            ReflectionInput(
                case.query,
                await case.index.nearest(case.query.vector, passes.prompts.neighbors, case.near_duplicates),
                task.code([int(np.argmax(case.query.prior))]),
            )
            for case in cases
        ]
        reflections = await passes.reflect(contexts, content_free=False, added_logprobs=False)
        labels = tuple(spec.label for spec in passes.labels)
        scorer = LlmScorer(labels, task, passes.end_token, calibrated=False)
        evidence = scorer.evidence(
            [(passes.unasked(case.query), each) for case, each in zip(cases, reflections, strict=True)]
        )
        answers = evidence.decide(_OWN_ANSWER, Cutoff(0.5)).answers.tolist()
        tied = (len(set(each.logprobs.labels)) == 1 for each in reflections)
        return [None if tie else answer for answer, tie in zip(answers, tied, strict=True)]


def _texts_in(lines: Sequence[str]) -> list[str]:
    """Without the bullets, quotes, fences and headings that models put around a list."""
    texts = (_BULLET.sub("", normalize(line.encode(errors="replace").decode())) for line in lines)
    bare = (text[1:-1] if re.fullmatch('"[^"]+"', text) else text for text in texts)
    return [text for text in bare if any(map(str.isalnum, text)) and not re.match("```|.*:$", text)]
