"""The one step between a text as it was given and the words that the models get."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from ucpof.config.settings import TextSettings
from ucpof.data.text_form import TextForm, split_columns
from ucpof.data.texts import MAX_TEXT_CHARACTERS
from ucpof.reading import phrases
from ucpof.reading.boilerplate import find_boilerplate, sentence_hash
from ucpof.reading.footers import Line, body
from ucpof.reading.languages import foreign_language
from ucpof.reading.spelling import Vocabulary
from ucpof.reading.symbols import name_symbols
from ucpof.reading.threads import messages

# A message with more words than this about a subject is always a request of its own.
_FEW_WORDS = 2
# With fewer different words in the user's texts, it says nothing that they lack one.
_RICH_VOCABULARY = 600


@dataclass(frozen=True)
class Reader:
    """Examples, validation rows, unlabelled texts and new texts all pass through it. It holds no text.

    With no arguments it changes and refuses nothing. `boilerplate` has the hashes of a template's sentences.
    `one_line` says that nearly all examples are a single line, and `languages` are all that can be read.
    """

    own_words: bool = False
    columns: tuple[str, ...] = ()
    boilerplate: tuple[str, ...] = ()
    one_line: bool = False
    names_symbols: bool = False
    mends_typos: bool = False
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    languages: tuple[str, ...] = ()

    @classmethod
    def of(cls, settings: TextSettings, texts: Sequence[str], labels: Sequence[Collection[Hashable]]) -> Self:
        """With the boilerplate of `texts`. The first ones have `labels`, and the rest are unlabelled."""
        blank = cls(
            settings.own_words, settings.columns * settings.own_words, names_symbols=settings.spelling
        )
        if not settings.own_words:
            return blank
        sentences = [
            [each for cell in blank._cells(text) for line in cell for each in line] for text in texts
        ]
        return replace(blank, boilerplate=tuple(sorted(find_boilerplate(sentences, labels))))

    def without(self, texts: Sequence[str], others: Sequence[str]) -> Self:
        """Without the words and sentences that it knows from `texts` and from none of the `others`."""
        blank = replace(self, boilerplate=())

        def sentences(some: Sequence[str]) -> set[str]:
            lines = (line for text in some for cell in blank._cells(text) for line in cell)
            return {sentence_hash(each) for line in lines for each in line}

        if own := self._boilerplate & sentences(texts):
            own -= sentences(others)
        boilerplate = tuple(each for each in self.boilerplate if each not in own)
        return replace(self, boilerplate=boilerplate, vocabulary=self.vocabulary.without(texts, others))

    def read(self, text: str) -> str:
        """What the embedder and the head get. A language model gets the `words` as they were typed."""
        return self.spelt(self.words(text))

    def spelt(self, words: str) -> str:
        words = self.vocabulary.corrected(words) if self.mends_typos else words
        return name_symbols(words)[:MAX_TEXT_CHARACTERS] if self.names_symbols else words

    def cannot_read(self, words: str) -> bool:
        return bool(self.languages and foreign_language(words, self.languages, self.vocabulary))

    def words(self, text: str) -> str:
        """The author's own. A text that would be left with nothing, or that loses nothing, stays as it is."""
        if not self.own_words:
            return text
        own = TextForm(columns=self.columns).join(list(map(_joined, self._cells(text))))
        return own if own.strip() and "".join(own.split()) != "".join(text.split()) else text

    def _cells(self, text: str) -> list[list[Line]]:
        """A subject that starts with "Re:" is history too, where another column has a thread."""
        cells = split_columns(text, len(self.columns))
        threads = [[self._body(message) for message in messages(cell)] for cell in cells]
        is_reply = any(len(thread) > 1 and self._says_enough(thread[0]) for thread in threads)
        return [
            []
            if is_reply and len(thread) == 1 and phrases.REPLY_SUBJECT.match(cell)
            else self._deciding(thread)
            for cell, thread in zip(cells, threads, strict=True)
        ]

    def _body(self, message: Sequence[str]) -> list[Line]:
        lines = body(message)
        if not self.boilerplate:
            return lines
        kept = ([each for each in line if sentence_hash(each) not in self._boilerplate] for line in lines)
        return list(filter(None, kept))

    def _deciding(self, thread: Sequence[list[Line]]) -> list[Line]:
        """The newest message, or if it says too little, the earlier requests without the answers to them."""
        newest, *history = thread
        if (
            not history
            or self._says_enough(newest)
            or not (earlier := list(filter(self._says_enough, history)))
        ):
            return newest
        requests = [message for message in earlier if not _is_answer(_joined(message))] or earlier
        own = newest if phrases.content_words(_joined(newest)) else []
        return [line for message in (own, *requests) for line in message]

    def _says_enough(self, message: Sequence[Line]) -> bool:
        """A word or two do, unless they chase an answer or many texts never had them. A name does not."""
        is_signed = len(message) > 1 and (last := _joined(message[-1:])).istitle() and len(last.split()) <= 2
        text = _joined(message[: -1 if is_signed else None])
        if len(words := phrases.content_words(text)) > _FEW_WORDS:
            return True
        if self.mends_typos and len(self.vocabulary.counts) >= _RICH_VOCABULARY:
            words = list(filter(self.vocabulary.was_used, phrases.content_words(self.spelt(text))))
        return bool(words) and not phrases.CHASING.search(text)

    @cached_property
    def _boilerplate(self) -> frozenset[str]:
        return frozenset(self.boilerplate)


def _is_answer(text: str) -> bool:
    """Whether "we" write to "you"."""
    to_a_customer = phrases.ORGANIZATION.search(text) and phrases.CUSTOMER.search(text)
    return bool(to_a_customer) and not phrases.FIRST_PERSON.search(text)


def _joined(message: Sequence[Line]) -> str:
    return "\n".join(map(" ".join, message))
