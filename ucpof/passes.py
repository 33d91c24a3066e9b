"""Asks the model both prompts. Serving brings one text at a time; fitting brings several."""

from collections.abc import Sequence
from dataclasses import dataclass

from ucpof.backends.protocol import Backend, Prompt, Request
from ucpof.config import Config
from ucpof.examples import Found
from ucpof.labels import LabelSpec
from ucpof.measurements import FirstPass, Reflection
from ucpof.prediction import Neighbor
from ucpof.prompts import Prompts
from ucpof.scoring.arrays import Vectors
from ucpof.scoring.prior import Prior, shortlist
from ucpof.scoring.reading import Reading
from ucpof.texts import tidy


@dataclass(frozen=True, eq=False)
class Subject:
    """A text with all that is known of it before the model sees it."""

    text: str
    vector: Vectors
    truncated: bool
    prior: tuple[float, ...]
    familiarity: float
    shortlist: tuple[int, ...]

    @classmethod
    def of(cls, text: str, vector: Vectors, truncated: bool, prior: Prior, config: Config) -> "Subject":
        probabilities, settings = prior.probabilities(vector), config.prior
        labels = tuple(range(len(probabilities)))
        if settings.kind == "embedding":
            labels = shortlist(probabilities, prior.counts, settings.shortlist_mass, settings.shortlist_cap)
        familiarity = float(prior.familiarity(vector))
        return cls(text, vector, truncated, tuple(probabilities.tolist()), familiarity, labels)


@dataclass(frozen=True)
class Doubt:
    """What reflection starts from: a text, its neighbors (nearest first) and the first answer to show."""

    subject: Subject
    neighbors: Sequence[Found]
    first_answer: int


@dataclass(frozen=True)
class Passes:
    backend: Backend
    prompts: Prompts
    labels: Sequence[LabelSpec]
    end_token: bool

    async def first(self, subjects: Sequence[Subject]) -> list[FirstPass]:
        whole = [tidy(subject.text) for subject in subjects]
        texts = await self.backend.tokenizer.cut(whole, self.prompts.text_tokens)
        requests = [
            self._request([self.prompts.first(text)], subject.shortlist)
            for text, subject in zip(texts, subjects, strict=True)
        ]
        replies = await self.backend.score(requests)
        return [
            FirstPass(s.prior, s.familiarity, s.truncated or text != uncut, s.shortlist, reading)
            for s, text, uncut, (reading,) in zip(subjects, texts, whole, replies, strict=True)
        ]

    async def reflect(self, doubts: Sequence[Doubt], content_free: bool) -> list[Reflection]:
        requests = []
        for doubt in doubts:
            first, reflections = await self.write(doubt, content_free)
            added = _added(doubt)
            requests.append(self._request(reflections, doubt.subject.shortlist + added))
            requests += [self._request([first], added)] if added else []
        replies = iter(await self.backend.score(requests))

        results = []
        for doubt in doubts:
            added, readings = _added(doubt), next(replies)
            neighbors = tuple(
                Neighbor(example.text, self.labels[example.label].label, similarity)
                for example, similarity in doubt.neighbors
            )
            results.append(
                Reflection(neighbors, added, next(replies)[0] if added else None, readings[0], readings[1:])
            )
        return results

    async def write(self, doubt: Doubt, content_free: bool) -> tuple[Prompt, list[Prompt]]:
        """The first prompt, and the reflection's for the text and then for the content-free texts."""
        cut, prompts = self.backend.tokenizer.cut, self.prompts
        [text] = await cut([tidy(doubt.subject.text)], prompts.text_tokens)
        examples = [example for example, _ in doubt.neighbors]
        starts = await cut([tidy(example.text) for example in examples], prompts.example_tokens)
        shown = [
            (start, self.labels[example.label].name) for start, example in zip(starts, examples, strict=True)
        ]
        name = self.labels[doubt.first_answer].name
        texts = [text, *prompts.content_free] if content_free else [text]
        return prompts.first(text), [prompts.reflection(each, shown, name) for each in texts]

    async def content_free(self, labels: Sequence[int]) -> tuple[Reading, ...]:
        """The first prompt's readings for the content-free texts."""
        prompts = [self.prompts.first(text) for text in self.prompts.content_free]
        return (await self.backend.score([self._request(prompts, labels)]))[0]

    def _request(self, prompts: Sequence[Prompt], labels: Sequence[int]) -> Request:
        return Request(tuple(prompts), tuple(self.labels[label].name for label in labels), self.end_token)


def _added(doubt: Doubt) -> tuple[int, ...]:
    return tuple(sorted({example.label for example, _ in doubt.neighbors} - set(doubt.subject.shortlist)))
