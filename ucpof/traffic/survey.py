"""Reads and embeds texts for clustering, each once, and with them those of the classifier's fit."""

import asyncio
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np

from ucpof.config import Config
from ucpof.data.texts import normalize, text_hash
from ucpof.labelling.clusters import Cluster
from ucpof.model.cache import Halves, embed_cached
from ucpof.model.embedder import Embedder
from ucpof.reading.phrases import content_words
from ucpof.reading.reader import Reader
from ucpof.scoring.arrays import Bools, Ints
from ucpof.system.progress import Progress, in_chunks
from ucpof.tasks import SINGLE_LABEL
from ucpof.training.checked import Checked
from ucpof.training.data import OtherTexts, TrainingData
from ucpof.training.fingerprints import digest
from ucpof.training.fitted import Fitted
from ucpof.training.reading import learn_to_read

Value = TypeVar("Value")

# Of a fit's examples and of its other texts, and of the texts that show what is boilerplate.
MAX_SAMPLE = 4000
_TYPICAL, _SHOWN_CHARACTERS, _STEP = 3, 300, 2048
# Up to this share, greetings and thanks are topics like any other, as they are for a chatbot.
_MAX_SMALL_TALK = 0.05
_PLEASANTRY = re.compile(
    r"\b(?:great|perfect|cool|awesome|nice|fine|sure|alright|brilliant|excellent|super|lovely|noted|understood"
    r"|(?:good)?bye|lots?|yep|yeah|nope|k+|ty|appreciate\w*|helpful|helped|sounds|works|worked|sorry|oh|ah)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class Survey:
    """The different texts: as given, as `read`, and as `vectors`. `of_row` leads from a row to its text.

    Texts that differ only in case, punctuation, numbers or boilerplate are the same.
    """

    texts: Sequence[str]
    read: Sequence[str]
    keys: Sequence[str]
    vectors: Halves
    small_talk: Bools
    of_row: Ints

    @property
    def copies(self) -> Ints:
        return np.bincount(self.of_row, minlength=len(self.texts))

    @property
    def set_aside(self) -> Bools:
        """The texts such as "ok, thanks", where there are enough of them to crowd out a topic."""
        return self.small_talk & bool(_MAX_SMALL_TALK < self.small_talk[self.of_row].mean() < 1)


@dataclass(frozen=True)
class Surveyor:
    """The embedder is never a fine-tuned one, which sets its own examples apart from all other texts."""

    reader: Reader
    embedder: Embedder
    config: Config
    notes: Sequence[str] = ()

    @classmethod
    async def for_texts(cls, texts: Sequence[str], config: Config) -> Self:
        data = TrainingData(other_texts=OtherTexts(tuple(_sample(texts))))
        given, config, embedder = await learn_to_read(
            Checked(SINGLE_LABEL, data=data, needs_embedder=True), config
        )
        assert embedder
        return cls(given.reader, embedder, config, given.notes)

    @classmethod
    async def for_classifier(cls, fitted: Fitted) -> Self:
        config = fitted.config
        return cls(fitted.model.reader, await Embedder.open(config.embedder, text=config.text), config)

    async def survey(self, texts: Sequence[str], progress: Progress) -> Survey:
        def read(some: Sequence[str]) -> list[tuple[str, str, bool]]:
            return [
                (own := self.reader.spelt(words), text_hash(re.sub(r"\d+", "0", own)), _is_small_talk(words))
                for words in map(self.reader.words, some)
            ]

        given, places, firsts = list(dict.fromkeys(texts)), dict[str, int](), list[int]()
        found = await in_chunks("Reading", given, lambda some: asyncio.to_thread(read, some), progress, _STEP)
        for at, (_, key, _) in enumerate(found):
            if places.setdefault(key, len(places)) == len(firsts):
                firsts.append(at)
        place = {text: places[key] for text, (_, key, _) in zip(given, found, strict=True)}
        sources, own = [given[at] for at in firsts], [found[at][0] for at in firsts]
        embedder, config = self.embedder, self.config
        identity = digest(
            config.embedder.name, embedder.revision, embedder.prefix, [], config.text.model_dump()
        )
        vectors, _ = await embed_cached(own, embedder, identity, progress, sources)
        small_talk = np.array([found[at][2] for at in firsts], bool)
        return Survey(
            sources, own, list(places), vectors, small_talk, np.array([place[t] for t in texts], int)
        )

    async def known(self, fitted: Fitted, progress: Progress) -> "Known":
        kept = fitted.data.other_texts
        examples = _sample([*fitted.data.examples, *kept.lessons(fitted.labels)[0]])
        others = _sample(
            [*kept.unlabelled, *kept.spare, *kept.out_of_scope, *(each.text for each in kept.sampled)]
        )
        survey = await self.survey([*(each.text for each in examples), *others], progress)
        members = np.zeros((len(survey.texts), len(fitted.labels)), bool)
        for at, each in zip(survey.of_row, examples, strict=False):
            members[at, list(fitted.task.positions(each.label))] = True
        return Known(survey, members)

    def typical(self, cluster: Cluster, texts: Sequence[str]) -> tuple[str, ...]:
        """The start of the authors' own words."""
        own = (normalize(self.reader.words(texts[at])) for at in cluster.rows[:_TYPICAL])
        return tuple(text[:_SHOWN_CHARACTERS] + "…" * (len(text) > _SHOWN_CHARACTERS) for text in own)


@dataclass(frozen=True, eq=False)
class Known:
    """A fit's texts. `members` has a row for each, with its labels if it is an example."""

    survey: Survey
    members: Bools

    @property
    def examples(self) -> Halves:
        return self.survey.vectors[self.members.any(axis=1)]


def _sample(values: Sequence[Value]) -> Sequence[Value]:
    return values if len(values) <= MAX_SAMPLE else random.Random(0).sample(values, MAX_SAMPLE)


def _is_small_talk(words: str) -> bool:
    return len(words) <= _SHOWN_CHARACTERS and not content_words(_PLEASANTRY.sub("", words))
