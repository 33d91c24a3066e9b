"""Estimates how likely a chat model is to answer with each label, from one answer and its runners-up.

    P(label) ≈ Σ P(the answer up to a token) · P(a runner-up there that spells on the label)
               + P(the whole answer), if that spells the label
               + P(the answer while it still spelt the label) · P(the least likely token listed there)

What would follow a runner-up is unknown, so it counts in full for every label that it begins. The last
term stands for all that the lists leave out.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# Chat models like to put quotes, Markdown or the prompt's last word around a label.
_LEAD_IN = re.compile(r"""^[\s*"'`]*(label[\s*]*:[\s*"'`]*)?""")
_WORD_GOES_ON = re.compile(rb"[0-9a-z\x80-\xff]")


@dataclass(frozen=True)
class Step:
    """A generated token and the likeliest in its place, as UTF-8 with their log-probabilities."""

    token: bytes
    value: float
    likeliest: tuple[tuple[bytes, float], ...]


def estimate(names: Sequence[str], steps: Sequence[Step], finished: bool) -> list[float]:
    """Each name's log-probability. `finished` is false where the answer was cut off."""
    labels = [_plain(name.encode()) or name.encode() for name in names]
    terms: list[list[float]] = [[] for _ in labels]
    unlisted = [0.0] * len(labels)
    said, reach = b"", 0.0
    for step in steps:
        so_far = _plain(said)
        following = [at for at, label in enumerate(labels) if label.startswith(so_far)]
        for at in following:
            unlisted[at] = reach + min(value for _, value in step.likeliest)
        for token, value in step.likeliest if following else ():
            if token != step.token:
                text = _plain(said + token)
                for at in _meant(text, labels, may_go_on=text != so_far):
                    terms[at] += [reach + value] if at in following else []
        said += step.token
        # Once the answer has left every label, its further words make it no less that label.
        reach += step.value if any(label.startswith(so_far) for label in labels) else 0.0
    for at in _meant(_plain(said), labels, may_go_on=not finished):
        terms[at].append(reach)
    return [
        min(float(np.logaddexp.reduce([*own, rest])), 0.0) for own, rest in zip(terms, unlisted, strict=True)
    ]


def _meant(text: bytes, labels: Sequence[bytes], may_go_on: bool) -> list[int]:
    """The labels that `text` is, or begins; failing those, the longest whole one that it starts with."""
    begun = [at for at, label in enumerate(labels) if label == text or (may_go_on and label.startswith(text))]
    if begun or not text:
        return begun if text else []
    whole = [
        label for label in labels if text.startswith(label) and not _WORD_GOES_ON.match(text, len(label))
    ]
    return [at for at, label in enumerate(labels) if label == max(whole, key=len, default=None)]


def _plain(text: bytes) -> bytes:
    """A token can end inside a character, so bytes that are not UTF-8 pass through."""
    words = text.decode(errors="surrogateescape").casefold().replace("_", " ")
    return _LEAD_IN.sub("", words).encode(errors="surrogateescape")
