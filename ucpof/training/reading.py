"""A fit's first step: learns how to read the user's texts, and chooses an embedder for their language."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ucpof.config import Config
from ucpof.data.labels import LabelSpec
from ucpof.data.text_form import split_columns
from ucpof.model.embedder import Embedder
from ucpof.model.passages import lines
from ucpof.reading.languages import (
    EMBEDDERS,
    ENGLISH,
    MAX_UNREAD,
    choose_embedder,
    embedder_languages,
    other_languages,
)
from ucpof.reading.reader import Reader
from ucpof.reading.spelling import Vocabulary
from ucpof.tasks import Task
from ucpof.training.checked import Checked
from ucpof.training.data import TrainingData
from ucpof.training.draft import has_chosen_features
from ucpof.training.fitted import Fitted

# Of the labelled texts. Their starts bound the time.
_SAMPLE, _CHARACTERS = 5000, 20_000
_NEARLY_ALL = 0.95


async def learn_to_read(given: Checked, config: Config) -> tuple[Checked, Config, Embedder | None]:
    """`given` with its reader, and the embedder open. A question with choices is read as it is."""
    if not given.task.shares_labels:
        return given, config, None
    words = await asyncio.to_thread(_OwnWords.of, given.task, given.labels, given.data, config)
    embedder, chosen = None, list[str]()
    if given.needs_embedder:
        config, chosen = await asyncio.to_thread(words.with_embedder, config)
        embedder = await Embedder.open(config.embedder, text=config.text)
    reader, notes = await asyncio.to_thread(words.reader_for, embedder, config)
    return replace(given, reader=reader, notes=[*chosen, *notes, *given.notes]), config, embedder


def reader_after_edit(
    before: Fitted, labels: Sequence[LabelSpec], data: TrainingData, embedder: Embedder
) -> Reader:
    """Where embeddings are kept it reads as before, and only stops refusing a language that it now learns."""
    if not has_chosen_features(before):
        return _OwnWords.of(before.task, labels, data, before.config).reader_for(embedder, before.config)[0]
    if not (reader := before.model.reader).languages:
        return reader
    texts = [
        reader.words(each.text[:_CHARACTERS]) for each in data.examples[:: 1 + len(data.examples) // 1000]
    ]
    return replace(
        reader, languages=tuple(sorted({*reader.languages, *other_languages(texts, reader.languages)}))
    )


@dataclass(frozen=True)
class _OwnWords:
    """A sample of the user's texts without the boilerplate that `reader` found. It blocks."""

    reader: Reader
    texts: Sequence[str]
    names: Sequence[str]

    @classmethod
    def of(cls, task: Task, labels: Sequence[LabelSpec], data: TrainingData, config: Config) -> Self:
        rows = [(each.text, task.positions(each.label) or (-1,)) for each in data.examples]
        rows += [(text, (-1,)) for text in data.other_texts.out_of_scope]
        rows = rows[:: 1 + len(rows) // _SAMPLE]
        others = data.other_texts  # Those that a model has labelled since count too, so a refit reads alike.
        unlabelled = sorted({*others.unlabelled, *(each.text for each in others.taught if not each.written)})
        texts = [text[:_CHARACTERS] for text in (*(text for text, _ in rows), *unlabelled)]
        reader = Reader.of(config.text, texts, [own for _, own in rows])
        words = list(map(reader.words, texts))
        cells = (split_columns(text, len(reader.columns)) for text in words[: len(rows)])
        single = [all(len(lines(cell)) <= 1 for cell in some) for some in cells]
        # In multi-label, a line that is less relevant may be a second request.
        may_drop_lines = reader.own_words and task.has_one_answer and bool(data.examples)
        one_line = may_drop_lines and bool(np.mean(single) >= _NEARLY_ALL)
        names = [" ".join(filter(None, [spec.name, spec.description])) for spec in labels]
        return cls(replace(reader, one_line=one_line), words, names)

    def with_embedder(self, config: Config) -> tuple[Config, list[str]]:
        """The settings with the embedder that suits the texts, unless the user named one, and a note."""
        own, texts = config.embedder, self.texts or self.names
        if not own.by_language or own.path:
            return config, []
        name = choose_embedder(texts)
        if EMBEDDERS[name] == EMBEDDERS.get(own.name, ENGLISH):  # A preset may have a larger English one.
            return config, []
        chosen = {"name": name, "by_language": True, "revision": None, "prefix": "auto"}
        note = f"The embedder is {name}, chosen for the texts' language ({_shares(texts)})."
        return config.updated({"embedder": chosen}), [f"{note} Set embedder.name to use another."]

    def reader_for(self, embedder: Embedder | None, config: Config) -> tuple[Reader, list[str]]:
        """A classifier reads its embedder's languages, and those that it learns from. Also returns notes."""
        settings, name = config.text, config.embedder.name
        count = len(self.reader.boilerplate)
        notes = [f"Sentences that recur in the texts and tell no label are skipped: {count:,}."] * bool(count)
        if not (embedder and (settings.spelling or settings.check_language)):
            return self.reader, notes
        own = embedder_languages(name, len(embedder.encoder.loaded.model.tokenizer.get_vocab()))
        others = other_languages(self.texts or self.names, own) if own else {}
        if unsuited := sum(others.values()) > MAX_UNREAD:
            notes.append(
                f"The embedder {name} may not be made for these texts' language ({_shares(self.texts)}). "
                "If it is not, refit with the setting embedder.by_language=true."
            )
        reader = replace(
            self.reader,
            mends_typos=settings.spelling and own == ENGLISH and not unsuited,
            vocabulary=Vocabulary.of(
                [*self.texts, *self.names, *self.names]
            ),  # A word in a label's name is no typo.
            languages=tuple(sorted({*own, *others})) if settings.check_language else (),
        )
        return reader, notes


def _shares(texts: Sequence[str]) -> str:
    others = other_languages(texts, ENGLISH)
    return ", ".join(f"{share:.0%} {code}" for code, share in others.items()) or "English, or a mix"
