"""Which text has which label right now: what the classifier holds, with the journal laid over it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple, Self

from ucpof import Classifier, Info
from ucpof.data.labels import Target, derive_name, label_key, members
from ucpof.data.texts import text_hash
from ucpof.web.journal import Entry, Labels
from ucpof.web.text_file import RandomRow, TextFile


class Given(NamedTuple):
    text: str
    labels: Labels


def as_labels(target: Target) -> Labels:
    """The page has every label as text, and the classifier finds its own by that."""
    return tuple(map(str, members(target)))


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A classifier's texts by their hashes. `fair` says of each held-out row's id whether it still is."""

    info: Info | None = None
    examples: dict[str, Given] = field(default_factory=dict)
    held: dict[str, Given] = field(default_factory=dict)
    fair: dict[str, bool] = field(default_factory=dict)
    fair_rows: int = 0
    model_labels: dict[str, Given] = field(default_factory=dict)
    set_aside: dict[str, Given] = field(default_factory=dict)

    @classmethod
    def of(cls, classifier: Classifier) -> Self:
        """It blocks."""

        def by_key(pairs: Sequence[tuple[str, Target]]) -> dict[str, Given]:
            return {text_hash(text): Given(text, as_labels(label)) for text, label in pairs}

        rows = classifier.validation_rows
        return cls(
            classifier.info,
            by_key(classifier.examples),
            by_key([(each.text, each.label) for each in rows]),
            {each.row_id: each.fair for each in rows},
            sum(each.fair for each in rows),
            by_key([(each.text, each.label) for each in classifier.model_labels]),
            by_key(classifier.set_aside),
        )


@dataclass(frozen=True, eq=False)
class Ledger:
    """`declared` are the labels that the person listed, for the time before there is a classifier."""

    file: TextFile
    snapshot: Snapshot
    entries: Sequence[Entry]
    skipped: frozenset[str]
    declared: Labels

    @cached_property
    def examples(self) -> dict[str, Given]:
        return self._overlaid(self.snapshot.examples, "example")

    @cached_property
    def random(self) -> dict[str, Given]:
        """The labels of validation rows. A text that is drawn twice is asked about once."""
        return self._overlaid(self.snapshot.held, "random")

    @cached_property
    def reopened(self) -> list[Entry]:
        """The rows that the classifier holds out under a label which was taken back."""
        taken_back = (each for each in self.entries if each.kind == "random" and each.labels is None)
        return [each for each in taken_back if each.key in self.snapshot.held]

    @cached_property
    def sample(self) -> Sequence[RandomRow]:
        """Where texts were removed from the first rows, only the rows after those are a fair sample."""
        spoilt = (
            at for at, row in enumerate(self.file.sample) if self.snapshot.fair.get(row.row_id) is False
        )
        return self.file.sample[max(spoilt, default=-1) + 1 :]

    @cached_property
    def complete_rows(self) -> list[RandomRow]:
        """Up to the first without a label. The rows after it wait, since the hard ones get skipped."""
        return list(takewhile(lambda row: row.key in self.random, self.sample))

    @cached_property
    def open_rows(self) -> dict[str, str]:
        """The random rows to ask about, in order."""
        rows = [(each.key, each.text) for each in self.reopened]
        return dict([*rows, *((row.key, row.text) for row in self.sample if row.key not in self.random)])

    @cached_property
    def waiting(self) -> set[str]:
        """The labelled texts that come after a row without a label, and do not count yet."""
        counted = self.snapshot.held.keys() | {row.key for row in self.complete_rows}
        return {row.key for row in self.sample if row.key in self.random} - counted

    @cached_property
    def set_aside(self) -> dict[str, Given]:
        """What a rollback took out, and nobody has given again."""
        now = {key: set(each.labels) for key, each in (self.random | self.examples).items()}
        return {key: each for key, each in self.snapshot.set_aside.items() if now.get(key) != {*each.labels}}

    def may_learn(self, key: str) -> bool:
        return key in self.examples or key in self.snapshot.examples or not self.is_held_out(key)

    def is_held_out(self, key: str) -> bool:
        return key in self.file.reserved or key in self.snapshot.held

    def is_open(self, key: str) -> bool:
        return not (key in self.examples or key in self.skipped or self.is_held_out(key))

    def open_texts(self) -> Iterator[str]:
        """The keys of the texts that may still be offered for learning."""
        return filter(self.is_open, self.file.free)

    def text(self, key: str) -> str | None:
        """An example keeps its own spelling, or it would become a second one."""
        own = self.snapshot
        for texts in self.examples, own.examples, own.held, own.model_labels, own.set_aside:
            if key in texts:
                return texts[key].text
        return self.file.texts.get(key)

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(label for each in self.examples.values() for label in each.labels)

    @cached_property
    def labels(self) -> list[str]:
        """The classifier's, and then those that it has not learnt yet."""
        return list(dict.fromkeys([*self._own_labels, *map(self.spelt, self._given_labels)]))

    def spelt(self, label: str) -> str:
        """A label that the classifier could not tell from an earlier one is that one."""
        return label if label in self._own_labels else self._spellings.get(_loose(label), label)

    @cached_property
    def _own_labels(self) -> dict[str, str]:
        """With their names."""
        if info := self.snapshot.info:
            return {str(each.label): each.name for each in info.labels}
        return {label: label for label in self.declared}

    @cached_property
    def _given_labels(self) -> list[str]:
        given = [*(e.labels for e in self.snapshot.held.values()), *(e.labels or () for e in self.entries)]
        return list(dict.fromkeys(label for labels in given for label in labels))

    @cached_property
    def _spellings(self) -> dict[str, str]:
        pairs = [*((label, label) for label in self._own_labels), *self._own_labels.items()]
        pairs += [(label, label) for label in self._given_labels]
        return {_loose(words): label for label, words in reversed(pairs)}

    def _overlaid(self, below: dict[str, Given], kind: str) -> dict[str, Given]:
        found = dict(below)
        for each in (each for each in self.entries if each.kind == kind):
            found.pop(each.key, None)
            if each.labels is not None:
                found[each.key] = Given(each.text, each.labels)
        return found


def _loose(label: str) -> str:
    return label_key(derive_name(label))
