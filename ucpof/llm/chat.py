"""Both passes for a chat model: it sees the head's shortlist, and may answer outside it or with none."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ucpof.data.labels import NO_LABEL
from ucpof.data.measurements import FirstPass, Reflection
from ucpof.data.texts import normalize
from ucpof.llm.backends.protocol import Prompt, Request
from ucpof.llm.passes import Passes, ReflectionInput
from ucpof.llm.prompts import MAX_HINTED, listed
from ucpof.model.neighbors import as_neighbors
from ucpof.model.queries import Query
from ucpof.scoring.decision import MIN_NO_LABEL
from ucpof.scoring.logprobs import LabelLogprobs
from ucpof.system.concurrency import gather_or_cancel

_LIST_TOKENS = 24  # For the labels of one neighbor.

# For a text, what was offered and how that scored.
Said = dict[str, tuple[list[int], LabelLogprobs]]


@dataclass(frozen=True)
class ChatPasses(Passes):
    """A pass is one call, which scores all that is offered. The position after the labels is `NO_LABEL`'s.

    Without log-probabilities the first pass makes no call, and the gate reads the head's own uncertainty.
    A fit notes what reflection `said` of its examples, so as to ask about none twice.
    """

    said: Said | None = field(default=None, compare=False)

    @property
    def names(self) -> tuple[str, ...]:
        return super().names + (NO_LABEL,) * self.task.shares_labels

    async def first(self, queries: Sequence[Query]) -> list[FirstPass]:
        return await gather_or_cancel(map(self._first, queries))

    async def reflect(
        self, contexts: Sequence[ReflectionInput], content_free: bool, added_logprobs: bool = True
    ) -> list[Reflection]:
        """It scores nothing but the text, since each further prompt would be a call."""
        return await gather_or_cancel(map(self._reflect, contexts))

    async def write(self, context: ReflectionInput, content_free: bool) -> tuple[Prompt, list[Prompt]]:
        text, _ = await self.shown_text(context.query)
        reflection = (await self.reflection_writer(context))(text)
        return self._first_prompt(text, context.query) if self._two_calls else reflection, [reflection]

    async def content_free(
        self, count: int | None = None, texts: Sequence[str] = ()
    ) -> tuple[LabelLogprobs, ...]:
        return await super().content_free(count, texts) if self._two_calls else ()

    async def shown_answers(self, context: ReflectionInput) -> tuple[list[str], str]:
        codes = [example.label for example, _ in context.neighbors]
        names = [listed(self.labels, self.task.positions(code)) for code in codes]
        cut = (
            names if self.task.has_one_answer else await self.backend.tokenizer.truncate(names, _LIST_TOKENS)
        )
        return cut, self._hint(context.query)

    @property
    def _two_calls(self) -> bool:
        return self.backend.info.has_logprobs

    async def _first(self, query: Query) -> FirstPass:
        text, cut = await self.shown_text(query)
        first = replace(self.unasked(query), truncated=query.truncated or cut)
        if not self._two_calls:
            return first
        offered, scored = await self._ask(self._first_prompt(text, query), query, query.shortlist)
        shortlist = query.shortlist + self._added(query, offered, scored, ())
        return replace(first, shortlist=shortlist, logprobs=self._of(shortlist, offered, scored))

    async def _reflect(self, context: ReflectionInput) -> Reflection:
        query, said = context.query, {} if self.said is None or self._two_calls else self.said
        near = [at for example, _ in context.neighbors for at in self.task.positions(example.label)]
        if query.text not in said or not self.prompts.layout.label_list:
            _, [prompt] = await self.write(context, False)
            said[query.text] = await self._ask(
                prompt, query, [*self._likeliest(query), *query.shortlist, *near]
            )
        offered, scored = said[query.text]
        added = self._added(query, offered, scored, near)
        neighbors = as_neighbors(context.neighbors, self.labels, self.task)
        return Reflection(neighbors, added, None, self._of(query.shortlist + added, offered, scored), ())

    async def _ask(
        self, prompt: Prompt, query: Query, some: Sequence[int]
    ) -> tuple[list[int], LabelLogprobs]:
        """Offers the labels that the prompt lists, or else `some`."""
        names = self._names(query)
        all_listed = self.prompts.layout.label_list or bool(query.choices)
        offered = list(range(len(names))) if all_listed else sorted({*some, len(self.labels)})
        several = not self.task.has_one_answer
        request = Request((prompt,), tuple(names[at] for at in offered), self.end_token, several, query.text)
        return offered, (await self.score([request]))[0][0]

    def _added(
        self, query: Query, offered: Sequence[int], scored: LabelLogprobs, near: Sequence[int]
    ) -> tuple[int, ...]:
        """The candidates beyond the shortlist: the model's own answer, and what it may overrule."""
        scores = dict(zip(offered, map(sum, scored.labels), strict=True))
        best, none = max(scores.values()), len(self.labels)
        named = [at for at in offered if scores[at] == best > min(scores.values())]
        if self.task.has_one_answer:
            learnt = self.task.shares_labels and 1 - sum(query.prior) > MIN_NO_LABEL / 2
            others = {*named[:1], *near, *[none] * learnt}
        else:
            others = {*named, *self._likeliest(query)} - {none}
        return tuple(sorted(others - set(query.shortlist)))

    def _of(self, candidates: Sequence[int], offered: Sequence[int], scored: LabelLogprobs) -> LabelLogprobs:
        """In multi-label, a yes and a no for each, which tie where the model gave no answer."""
        places = [offered.index(at) for at in candidates]
        labels = tuple(scored.labels[place] for place in places)
        if not self.task.has_one_answer:
            lowest = min(scored.labels)[0]
            labels = tuple(each for (own,) in labels for each in ((own,), (lowest - own,)))
        return replace(scored, labels=labels, ends=(0.0,) * len(labels) if scored.ends else ())

    def _first_prompt(self, text: str, query: Query) -> Prompt:
        """With no hint where the labels are listed, so that the content-free texts calibrate it exactly."""
        prompts = self.prompts
        return (
            prompts.first(text)
            if prompts.layout.label_list
            else prompts.reflection(text, (), self._hint(query))
        )

    def _names(self, query: Query) -> tuple[str, ...]:
        return tuple(normalize(str(choice)) for choice in query.choices) or self.names

    def _likeliest(self, query: Query) -> list[int]:
        ranked = sorted(range(len(query.prior)), key=lambda at: -query.prior[at])
        if query.choices:
            return ranked
        on_shortlist = len(query.shortlist) if self.task.has_one_answer else MAX_HINTED
        return ranked[: min(on_shortlist, MAX_HINTED)]

    def _hint(self, query: Query) -> str:
        names = self._names(query)
        return "; ".join(names[at] for at in self._likeliest(query))
