"""The user's texts that a classifier keeps, with their embeddings and their past."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ucpof.data.examples import Example
from ucpof.data.labels import Target
from ucpof.data.measurements import LlmAnswer
from ucpof.data.texts import text_hash
from ucpof.scoring.arrays import NO_VECTORS, Ints, Vectors


@dataclass(frozen=True)
class History:
    """Hashes of the texts whose past limits them as evidence.

    Some were `used_for_fitting` the weights. `measured` has each validation set so far, and the `biased`
    texts are what was left of a set that lost others by choice. The `removed` ones are no examples any
    more, but the embedder was fine-tuned on them.
    """

    used_for_fitting: tuple[str, ...] = ()
    measured: tuple[tuple[str, ...], ...] = ()
    biased: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()


@dataclass(frozen=True)
class Sampled:
    """A row of a sheet's random slice. `row_id` tells it from other rows with the same text."""

    text: str
    label: Target
    row_id: str


@dataclass(frozen=True)
class OtherTexts:
    """The texts that a classifier keeps beside its examples. None is ever a shot or a neighbor.

    `unlabelled` are those that it self-trains on, and the language model has `answered` some of them.
    Those `out_of_scope` were marked as fitting no label. The `sampled` rows were drawn at random for a
    sheet and labelled there, and are only ever measured on.
    """

    unlabelled: tuple[str, ...] = ()
    answered: tuple[LlmAnswer, ...] = ()
    out_of_scope: tuple[str, ...] = ()
    sampled: tuple[Sampled, ...] = ()

    @property
    def learnt(self) -> tuple[tuple[str, ...], ...]:
        """Those that shape the head."""
        return self.unlabelled, self.out_of_scope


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

    @cached_property
    def learnt(self) -> frozenset[str]:
        """The hashes of the examples, and of the texts that are marked as fitting no label."""
        texts = [*(each.text for each in self.examples), *self.other_texts.out_of_scope]
        return frozenset(map(text_hash, texts))
