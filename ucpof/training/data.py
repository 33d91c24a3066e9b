"""The user's texts that a classifier keeps, with their embeddings and their past."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self, cast

import numpy as np

from ucpof.data.examples import Example
from ucpof.data.labels import LabelFinder, LabelSpec, Target, fits_no_label
from ucpof.data.texts import text_hash
from ucpof.scoring.arrays import NO_VECTORS, Ints, Vectors

# A sheet's random slice, the share of a file that a fit held out, or rows that the user gave to measure on.
Origin = Literal["sheet", "split", "given"]


@dataclass(frozen=True)
class History:
    """Hashes of texts that the classifier may no longer hold.

    `measured` has, for each validation set so far, the texts that came up once in it. The `removed` texts
    are no examples any more, but the embedder was fine-tuned on them.
    """

    measured: tuple[tuple[str, ...], ...] = ()
    removed: tuple[str, ...] = ()


@dataclass(frozen=True)
class Sampled:
    """A validation row. It is `fair` while the random sample that it came with is complete.

    A sheet's `row_id` tells it from other rows with the same text.
    """

    text: str
    label: Target
    row_id: str = ""
    origin: Origin = "sheet"
    fair: bool = True


@dataclass(frozen=True)
class ModelLabel:
    """A text that the language model `model` has labelled, or `written` for its label.

    It is not `learnt` while that model is no better than the classifier.
    """

    text: str
    label: Target
    model: str
    written: bool = False
    learnt: bool = True


@dataclass(frozen=True)
class SetAside:
    """A label that a person gave, and that a rollback took out. Nothing learns from it."""

    text: str
    label: Target


@dataclass(frozen=True)
class OtherTexts:
    """The texts that a classifier keeps beside its examples. None is ever a shot or a neighbor.

    `unlabelled` are those that it self-trains on, but for the `spare` ones on which shares are set.
    Those `out_of_scope` were marked as fitting no label. The `sampled` rows are the validation rows.

    A language model has `taught` the others, and was `asked` about so many of the present unlabelled texts.
    Meanwhile it was `shown` the examples with these hashes, which therefore never measure the classifier.
    """

    unlabelled: tuple[str, ...] = ()
    out_of_scope: tuple[str, ...] = ()
    sampled: tuple[Sampled, ...] = ()
    spare: tuple[str, ...] = ()
    taught: tuple[ModelLabel, ...] = ()
    asked: int = 0
    shown: tuple[str, ...] = ()
    set_aside: tuple[SetAside, ...] = ()

    @property
    def learnt(self) -> tuple[tuple[str, ...], ...]:
        """Those that shape the head."""
        taught = tuple(each.text for each in self.taught if each.learnt)
        return self.unlabelled, self.out_of_scope, *[taught] * bool(taught)

    def lessons(self, labels: Sequence[LabelSpec]) -> tuple[list[Example], list[str]]:
        """What is learnt of `taught`, under the present labels: as examples, and the texts that fit none."""
        finder, learnt = LabelFinder(labels), [each for each in self.taught if each.learnt]
        fitting = (each for each in learnt if not fits_no_label(each.label) and finder.knows(each.label))
        examples = [Example(each.text, finder.require(each.label, "")) for each in fitting]
        return examples, [each.text for each in learnt if fits_no_label(each.label)]

    def without_model_labels(self, hashes: Collection[str]) -> "OtherTexts":
        """For texts that a person has labelled."""
        return replace(
            self,
            taught=tuple(each for each in self.taught if text_hash(each.text) not in hashes),
            spare=tuple(text for text in self.spare if text_hash(text) not in hashes),
        )

    @property
    def held_out(self) -> tuple[Sampled, ...]:
        """The validation rows that ucpof drew, which never become examples."""
        return tuple(each for each in self.sampled if each.origin != "given")

    @property
    def texts(self) -> list[str]:
        return [_text(each) for some in self._lists.values() for each in some]

    def where(self, stays: Callable[[str], bool]) -> Self:
        kept = {
            name: tuple(each for each in some if stays(_text(each))) for name, some in self._lists.items()
        }
        return replace(self, **cast("dict[str, Any]", kept))

    @property
    def _lists(self) -> dict[str, Any]:
        return {name: some for name, some in vars(self).items() if name not in ("asked", "shown")}


def _text(each: Any) -> str:
    return each if isinstance(each, str) else str(each.text)


@dataclass(frozen=True)
class Omitted:
    """What an export keeps in place of texts: its examples' `labels`, how many fitted none, and hashes.

    It has `learnt` from some texts with their labels, and from the `others` in another way.
    """

    labels: tuple[int, ...] = ()
    out_of_scope: int = 0
    learnt: tuple[str, ...] = ()
    others: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class TrainingData:
    """`vectors` and `leading_features` have a row an example. The other arrays are a saved `Pool`.

    In multiple choice there are no examples, and a shot's label is a position in the prompts' `check_names`.
    """

    examples: tuple[Example, ...] = ()
    shots: tuple[Example, ...] = ()
    other_texts: OtherTexts = field(default_factory=OtherTexts)
    vectors: Vectors = field(default_factory=lambda: NO_VECTORS)
    leading_features: Vectors = field(default_factory=lambda: NO_VECTORS)
    unlabelled_vectors: Vectors = field(default_factory=lambda: NO_VECTORS)
    unlabelled_leading: Vectors = field(default_factory=lambda: NO_VECTORS)
    unlabelled_neighbors: Ints = field(default_factory=lambda: np.zeros((0, 0), np.int64))
    omitted: Omitted = field(default_factory=Omitted)

    @property
    def counted(self) -> tuple[Example, ...]:
        """The examples, with blanks for those that an export left out."""
        return self.examples + tuple(Example("", label) for label in self.omitted.labels)

    @cached_property
    def learnt(self) -> frozenset[str]:
        """The hashes of the examples, and of the texts that are marked as fitting no label."""
        texts = [*(each.text for each in self.examples), *self.other_texts.out_of_scope]
        return frozenset(map(text_hash, texts)).union(self.omitted.learnt)
