"""Asks the model both prompts. Serving brings one text at a time; fitting brings several."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ucpof.backends.protocol import Backend, Prompt, Request
from ucpof.config import Config
from ucpof.data.labels import LabelSpec
from ucpof.data.measurements import FirstPass, Reflection
from ucpof.data.prediction import Neighbor
from ucpof.data.texts import normalize
from ucpof.features.embedding import Embedded
from ucpof.features.index import Found
from ucpof.features.prior import Prior, shortlist
from ucpof.features.terms import hash_terms
from ucpof.inference.matching import Matcher
from ucpof.scoring.arrays import Vectors
from ucpof.scoring.logprobs import LabelLogprobs
from ucpof.state.prompts import Prompts


@dataclass(frozen=True, eq=False)
class Query:
    """A text with all that is known of it before the model sees it."""

    text: str
    vector: Vectors
    truncated: bool
    prior: tuple[float, ...]
    familiarity: float
    shortlist: tuple[int, ...]

    @classmethod
    def of(cls, text: str, embedded: Embedded, prior: Prior, config: Config) -> "Query":
        (vector, opening, truncated), settings = embedded, config.prior
        probabilities = prior.probabilities(vector, opening, hash_terms(normalize(text)))
        labels = tuple(range(len(probabilities)))
        if settings.kind == "embedding":
            labels = shortlist(probabilities, prior.counts, settings.shortlist_mass, settings.shortlist_cap)
        return cls(text, vector, truncated, tuple(probabilities.tolist()), prior.familiarity(vector), labels)


@dataclass(frozen=True)
class ReflectionInput:
    """What reflection starts from: a text, its neighbors (nearest first) and the first answer to show."""

    subject: Query
    neighbors: Sequence[Found]
    first_answer: int


@dataclass(frozen=True)
class Passes:
    backend: Backend
    prompts: Prompts
    labels: Sequence[LabelSpec]
    end_token: bool
    matcher: Matcher | None = None

    async def first(self, subjects: Sequence[Query]) -> list[FirstPass]:
        texts = await self.truncate([subject.text for subject in subjects])
        requests = [
            self.request([self.prompts.first(text)], subject.shortlist)
            for text, subject in zip(texts, subjects, strict=True)
        ]
        replies = await self.score(requests)
        return [
            FirstPass(s.prior, s.familiarity, s.truncated or text != normalize(s.text), s.shortlist, reading)
            for s, text, (reading,) in zip(subjects, texts, replies, strict=True)
        ]

    async def reflect(
        self, doubts: Sequence[ReflectionInput], content_free: bool, added_reading: bool = True
    ) -> list[Reflection]:
        """The two flags say which further readings to take."""
        requests = []
        for doubt in doubts:
            first, reflections = await self.write(doubt, content_free)
            added = _added(doubt)
            requests.append(self.request(reflections, doubt.subject.shortlist + added))
            requests += [self.request([first], added)] if added and added_reading else []
        replies = iter(await self.score(requests))

        results = []
        for doubt in doubts:
            added, readings = _added(doubt), next(replies)
            neighbors = tuple(
                Neighbor(example.text, self.labels[example.label].label, similarity)
                for example, similarity in doubt.neighbors
            )
            first_again = next(replies)[0] if added and added_reading else None
            results.append(Reflection(neighbors, added, first_again, readings[0], readings[1:]))
        return results

    async def write(self, doubt: ReflectionInput, content_free: bool) -> tuple[Prompt, list[Prompt]]:
        """The first prompt, and the reflection's for the text and then for the content-free texts."""
        [text], write = await self.truncate([doubt.subject.text]), await self.reflection_writer(doubt)
        texts = [text, *self.prompts.content_free] if content_free else [text]
        return self.prompts.first(text), [write(each) for each in texts]

    async def reflection_writer(self, doubt: ReflectionInput) -> Callable[[str], Prompt]:
        """Puts any text after the neighbors of `doubt`."""
        examples, budget = [example for example, _ in doubt.neighbors], self.prompts.example_tokens
        starts = await self.backend.tokenizer.truncate(
            [normalize(example.text) for example in examples], budget
        )
        shown = [
            (start, self.labels[example.label].name) for start, example in zip(starts, examples, strict=True)
        ]
        return lambda text: self.prompts.reflection(text, shown, self.labels[doubt.first_answer].name)

    async def content_free(self, labels: Sequence[int]) -> tuple[LabelLogprobs, ...]:
        """The first prompt's readings for the content-free texts."""
        prompts = [self.prompts.first(text) for text in self.prompts.content_free]
        return (await self.backend.score([self.request(prompts, labels)]))[0]

    async def probe(self, texts: Sequence[str]) -> list[LabelLogprobs]:
        """The first prompt's readings of all labels, for other probe texts."""
        labels = range(len(self.labels))
        requests = [self.request([self.prompts.first(text)], labels) for text in await self.truncate(texts)]
        return [reading for (reading,) in await self.backend.score(requests)]

    async def truncate(self, texts: Sequence[str]) -> list[str]:
        """Each text as a prompt has it."""
        return await self.backend.tokenizer.truncate(
            [normalize(text) for text in texts], self.prompts.text_tokens
        )

    async def score(self, requests: Sequence[Request]) -> list[tuple[LabelLogprobs, ...]]:
        return await (self.matcher or self.backend).score(requests)

    def request(self, prompts: Sequence[Prompt], labels: Sequence[int]) -> Request:
        return Request(tuple(prompts), tuple(self.labels[label].name for label in labels), self.end_token)


def _added(doubt: ReflectionInput) -> tuple[int, ...]:
    return tuple(sorted({example.label for example, _ in doubt.neighbors} - set(doubt.subject.shortlist)))
