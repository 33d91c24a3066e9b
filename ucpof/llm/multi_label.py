"""Both passes for multi-label: the model answers yes or no for each doubtful label, after the shared text."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from ucpof.data.measurements import FirstPass, Reflection
from ucpof.llm.backends.protocol import Prompt, Request
from ucpof.llm.chat import ChatPasses
from ucpof.llm.gate import entropy
from ucpof.llm.language_model import LanguageModel
from ucpof.llm.passes import Passes, ReflectionInput
from ucpof.llm.prompts import offers_shortlist
from ucpof.model.neighbors import as_neighbors
from ucpof.model.queries import Query
from ucpof.scoring.logprobs import LabelLogprobs
from ucpof.tasks import MULTI_LABEL, YES_NO, Task

_LIST_TOKENS = 24  # For the labels of one neighbor.
_CHECKED_LABELS = 4  # To notice another model. Each is a prompt of its own, also for a chat server.


@dataclass(frozen=True)
class MultiLabelPasses(Passes):
    """One `LabelLogprobs` holds yes and no for each label in turn, and the first label's `top`."""

    @property
    def offered(self) -> tuple[str, ...]:
        return YES_NO

    async def first(self, queries: Sequence[Query]) -> list[FirstPass]:
        """The shortlist comes back with the label of the highest LSFU first."""
        texts = [await self.shown_text(query) for query in queries]
        replies = await self._ask(
            [self._firsts(text, q.shortlist) for (text, _), q in zip(texts, queries, strict=True)]
        )
        found = []
        for query, (_, cut), reply in zip(queries, texts, replies, strict=True):
            doubt = [min(query.prior[label], 1 - query.prior[label]) for label in query.shortlist]
            order = sorted(range(len(reply)), key=lambda at: -entropy(reply[at].top) * doubt[at] ** 2)
            found.append(
                FirstPass(
                    prior=query.prior,
                    centroid_similarity=query.centroid_similarity,
                    truncated=query.truncated or (cut and bool(reply)),
                    unreadable=query.unreadable,
                    shortlist=tuple(query.shortlist[at] for at in order),
                    logprobs=_as_one([reply[at] for at in order]),
                )
            )
        return found

    async def reflect(
        self, contexts: Sequence[ReflectionInput], content_free: bool, added_logprobs: bool = True
    ) -> list[Reflection]:
        """The neighbors show all their labels, and add none to the shortlist."""
        groups = [
            await self._reflections(context, context.query.shortlist, content_free) for context in contexts
        ]
        found = []
        for context, texts, reply in zip(
            contexts, groups, await self._ask([list(chain(*texts)) for texts in groups]), strict=True
        ):
            count = len(context.query.shortlist)
            own, *others = (_as_one(reply[at * count : (at + 1) * count]) for at in range(len(texts)))
            neighbors = as_neighbors(context.neighbors, self.labels, self.task)
            found.append(Reflection(neighbors, (), None, own, tuple(others)))
        return found

    async def write(self, context: ReflectionInput, content_free: bool) -> tuple[Prompt, list[Prompt]]:
        """For the most doubtful label, or else the likeliest."""
        query = context.query
        label = query.shortlist[:1] or [query.prior.index(max(query.prior))]
        [first] = self._firsts((await self.shown_text(query))[0], label)
        return first, [prompt for (prompt,) in await self._reflections(context, label, content_free)]

    async def content_free(
        self, count: int | None = None, texts: Sequence[str] = ()
    ) -> tuple[LabelLogprobs, ...]:
        labels = range(len(self.labels))[: count and min(count, _CHECKED_LABELS)]
        replies = await self._ask([self._firsts(text, labels) for text in texts or self.prompts.content_free])
        return tuple(map(_as_one, replies))

    async def probe(self, texts: Sequence[str]) -> list[LabelLogprobs]:
        return list(await self.content_free(texts=await self.truncate(texts)))

    def _firsts(self, text: str, labels: Sequence[int]) -> list[Prompt]:
        return [self.prompts.first(self.task.ask(text, self.labels[label])) for label in labels]

    async def _reflections(
        self, context: ReflectionInput, labels: Sequence[int], content_free: bool
    ) -> list[list[Prompt]]:
        """For the text and then for each content-free text, a prompt a label."""
        examples, (text, _) = (
            [example for example, _ in context.neighbors],
            await self.shown_text(context.query),
        )
        codes = [context.first_answer, *(example.label for example in examples)]
        names = [
            ", ".join(self.labels[at].name for at in self.task.positions(code)) or "none" for code in codes
        ]
        first, *lists = await self.backend.tokenizer.truncate(names, _LIST_TOKENS)
        starts = await self.truncate([example.text for example in examples], self.prompts.example_tokens)
        shown = [(f"{start}\nWhat is it about?", own) for start, own in zip(starts, lists, strict=True)]
        return [
            [
                self.prompts.reflection(self.task.ask(each, self.labels[label]), shown, first)
                for label in labels
            ]
            for each in ([text, *self.prompts.content_free] if content_free else [text])
        ]

    async def _ask(self, groups: Sequence[Sequence[Prompt]]) -> list[tuple[LabelLogprobs, ...]]:
        """A group's prompts go in one request, so that what they share is run once."""
        requests = [Request(tuple(prompts), YES_NO, self.end_token) for prompts in groups if prompts]
        replies = iter(await self.score(requests) if requests else ())
        return [next(replies) if prompts else () for prompts in groups]


def passes_for(task: Task, model: LanguageModel) -> type[Passes]:
    if offers_shortlist(model.config, model.backend.info, task):
        return ChatPasses
    return MultiLabelPasses if task == MULTI_LABEL else Passes


def _as_one(replies: Sequence[LabelLogprobs]) -> LabelLogprobs:
    return LabelLogprobs(
        labels=tuple(tokens for reply in replies for tokens in reply.labels),
        ends=tuple(end for reply in replies for end in reply.ends),
        top=replies[0].top if replies else (0.0,),
        tokens=sum(reply.tokens for reply in replies),
        end_tokens=sum(reply.end_tokens for reply in replies),
    )
