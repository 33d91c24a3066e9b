"""Asks the model both prompts. Serving brings one text at a time; fitting brings several."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ucpof.data.labels import LabelSpec
from ucpof.data.measurements import FirstPass, Reflection
from ucpof.data.texts import normalize
from ucpof.llm.backends.protocol import Backend, ModelInfo, Prompt, Request
from ucpof.llm.budget import starts, within_budget
from ucpof.llm.calibration import needs_end_token
from ucpof.llm.language_model import LanguageModel
from ucpof.llm.prompts import Prompts
from ucpof.model.neighbors import Found, as_neighbors
from ucpof.model.queries import Query
from ucpof.scoring.logprobs import LabelLogprobs
from ucpof.tasks import SINGLE_LABEL, Task

_UNASKED_TOP = 20


@dataclass(frozen=True)
class ReflectionInput:
    """What reflection starts from: a text, its neighbors (nearest first) and the first answer to show."""

    query: Query
    neighbors: Sequence[Found]
    first_answer: int


@dataclass(frozen=True)
class Passes:
    model: LanguageModel
    prompts: Prompts
    labels: Sequence[LabelSpec]
    end_token: bool
    task: Task = SINGLE_LABEL

    @property
    def backend(self) -> Backend:
        return self.model.backend

    @property
    def names(self) -> tuple[str, ...]:
        """What is scored after the content-free texts."""
        return self.prompts.check_names or tuple(spec.name for spec in self.labels)

    @property
    def offered(self) -> tuple[str, ...]:
        """The answers that the model can give."""
        return self.names

    async def first(self, queries: Sequence[Query]) -> list[FirstPass]:
        shown = [(*await self.shown_text(query), query) for query in queries]
        requests = [replace(await self._first_request(text, q), source=q.text) for text, _, q in shown]
        replies = await self.score(requests)
        return [
            FirstPass(
                prior=query.prior,
                centroid_similarity=query.centroid_similarity,
                truncated=query.truncated or cut,
                unreadable=query.unreadable,
                shortlist=query.shortlist,
                logprobs=reply[0],
                choices=query.choices,
                probes=reply[1:],
            )
            for (_, cut, query), reply in zip(shown, replies, strict=True)
        ]

    def unasked(self, query: Query) -> FirstPass:
        """A first pass that takes no call. All labels tie, and the uncertainty is the head's own."""
        count = len(query.shortlist) * (1 if self.task.has_one_answer else 2)
        chances = query.prior if self.task.has_one_answer else (0.5, 0.5)
        top = sorted((math.log(max(each, 1e-30)) for each in chances), reverse=True)[:_UNASKED_TOP]
        tie = LabelLogprobs(((0.0,),) * count, (0.0,) * count * self.end_token, tuple(top), 0)
        return FirstPass(
            **vars(query.alone()), shortlist=query.shortlist, logprobs=tie, choices=query.choices
        )

    async def reflect(
        self, contexts: Sequence[ReflectionInput], content_free: bool, added_logprobs: bool = True
    ) -> list[Reflection]:
        """The two flags say what else to score."""
        requests = []
        for context in contexts:
            first, reflections = await self.write(context, content_free)
            added = _added(context)
            own = [self.request(reflections, context.query.shortlist + added)]
            own += [self.request([first], added)] if added and added_logprobs else []
            requests += [replace(request, source=context.query.text) for request in own]
        replies = iter(await self.score(requests))

        results = []
        for context in contexts:
            added, scored = _added(context), next(replies)
            first_again = next(replies)[0] if added and added_logprobs else None
            neighbors = as_neighbors(context.neighbors, self.labels, self.task)
            results.append(Reflection(neighbors, added, first_again, scored[0], scored[1:]))
        return results

    async def write(self, context: ReflectionInput, content_free: bool) -> tuple[Prompt, list[Prompt]]:
        """The first prompt, and the reflection's for the text and then for the content-free texts."""
        (text, _), write = await self.shown_text(context.query), await self.reflection_writer(context)
        texts = [text, *self.prompts.content_free] if content_free else [text]
        return self.prompts.first(text), [write(each) for each in texts]

    async def reflection_writer(self, context: ReflectionInput) -> Callable[[str], Prompt]:
        """Puts any text after the neighbors of `context`."""
        examples = [example for example, _ in context.neighbors]
        cut = await self.truncate([example.text for example in examples], self.prompts.example_tokens)
        names, first_answer = await self.shown_answers(context)
        return lambda text: self.prompts.reflection(text, list(zip(cut, names, strict=True)), first_answer)

    async def shown_answers(self, context: ReflectionInput) -> tuple[list[str], str]:
        """How reflection names each neighbor's label, and the first answer."""
        names = [self.labels[example.label].name for example, _ in context.neighbors]
        return names, self.labels[context.first_answer].name

    async def content_free(
        self, count: int | None = None, texts: Sequence[str] = ()
    ) -> tuple[LabelLogprobs, ...]:
        """The first prompt's scores of the first `count` names, for all content-free texts or `texts`."""
        prompts = tuple(map(self.prompts.first, texts or self.prompts.content_free))
        return (await self.backend.score([Request(prompts, self.names[:count], self.end_token)]))[0]

    async def probe(self, texts: Sequence[str]) -> list[LabelLogprobs]:
        """The first prompt's scores of all labels, for other probe texts."""
        labels = range(len(self.names))
        requests = [self.request([self.prompts.first(text)], labels) for text in await self.truncate(texts)]
        return [logprobs for (logprobs,) in await self.backend.score(requests)]

    async def shown_text(self, query: Query) -> tuple[str, bool]:
        """The text as a prompt has it, and whether its end was cut off."""
        budget, columns = self.prompts.text_tokens, self.prompts.columns
        [words] = await self.model.words([query.text])
        return await within_budget(self.backend.tokenizer, words, budget, columns, query.passages)

    async def truncate(self, texts: Sequence[str], budget: int = 0) -> list[str]:
        """The start of each text, or of each of its columns."""
        words, budget = await self.model.words(texts), budget or self.prompts.text_tokens
        return await starts(self.backend.tokenizer, words, budget, self.prompts.columns)

    async def score(self, requests: Sequence[Request]) -> list[tuple[LabelLogprobs, ...]]:
        return await (self.model.matcher or self.backend).score(requests)

    def request(self, prompts: Sequence[Prompt], labels: Sequence[int]) -> Request:
        return Request(tuple(prompts), tuple(map(self.names.__getitem__, labels)), self.end_token)

    async def ends_matter(self, names: Sequence[str]) -> bool:
        """The setting `prompt.end_token`, with `auto` settled for these candidates."""
        if (given := self.model.config.prompt.end_token) != "auto":
            return given
        return needs_end_token(await self.backend.tokenizer.candidate_tokens(names, self.prompts.layout.chat))

    async def _first_request(self, text: str, query: Query) -> Request:
        """A text with candidates of its own also measures their baseline."""
        prompts = self.prompts
        if self.task.shares_labels:
            return self.request([prompts.first(text)], query.shortlist)
        probes = await self.truncate(prompts.probes) or (
            prompts.content_free if self.model.config.decision.method.probes else ()
        )
        names = tuple(normalize(str(choice)) for choice in query.choices)
        return Request(tuple(map(prompts.first, [text, *probes])), names, await self.ends_matter(names))


def can_reflect(prompts: Prompts, info: ModelInfo) -> bool:
    """Without log-probabilities, reflection is the only call, and is made even with no neighbors."""
    return bool(prompts.neighbors) or not info.has_logprobs


def _added(context: ReflectionInput) -> tuple[int, ...]:
    return tuple(sorted({example.label for example, _ in context.neighbors} - set(context.query.shortlist)))
