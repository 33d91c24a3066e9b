"""What counts as a text, and the one form in which models see it."""

import hashlib
import heapq
import re
import unicodedata
from collections.abc import Iterable, Mapping
from collections.abc import Set as AbstractSet
from typing import Any, NamedTuple, TypeVar

from ucpof.data.labels import Label, Target, check_label
from ucpof.data.text_form import TextForm
from ucpof.errors import InputError

Value = TypeVar("Value")

# More than `text.max_characters` can be. The rest of a longer text is never looked at or stored.
MAX_TEXT_CHARACTERS = 200_000

BATCH_TEXTS = 100
# The mean over fewer texts says more about them than about the model: one text alone would cancel itself.
MIN_BATCH_TEXTS = 20

INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f\u200b\ufeff]")
_SURROGATE = re.compile("[\ud800-\udfff]")


class Item(NamedTuple):
    """What is classified: a checked text, and its choices if it is a multiple-choice question."""

    text: str
    choices: tuple[Label, ...] = ()


class LabelledRow(NamedTuple):
    """A labelled text as a user gave it, and where, such as `train.csv, line 7`."""

    text: str
    label: Target
    location: str
    choices: tuple[Label, ...] = ()

    @property
    def item(self) -> Item:
        return Item(self.text, self.choices)


def check_text(value: object, location: str, form: TextForm | None = None) -> str:
    """`value` as a valid Unicode string with something in it, or an error that names `location`."""
    if not isinstance(value, str):
        missing = value is None or repr(value) in ("nan", "np.float64(nan)", "<NA>", "NaT")
        problem = f"is missing ({value!r})" if missing else f"must be a string, not {type(value).__name__}"
        raise InputError(f"{location}: the text {problem}.")
    text = _SURROGATE.sub("\ufffd", (form.read(value, location) if form else value)[:MAX_TEXT_CHARACTERS])
    if not INVISIBLE.sub("", text).strip():
        raise InputError(f"{location}: the text is empty.")
    return str(text)


def normalize(text: str) -> str:
    """One line in one Unicode form: a text cannot then pose as a `Label:` line, and CRLF changes nothing."""
    return " ".join(unicodedata.normalize("NFC", INVISIBLE.sub("", text)).split())


def check_collection(values: Iterable[Value], name: str) -> Iterable[Value]:
    """Refuse what iterates over something else than its user means: letters, keys or column names."""
    if isinstance(values, str | bytes):
        raise InputError(f"{name} is one string. Put it in a list.")
    if (
        isinstance(values, Mapping | AbstractSet)
        or hasattr(values, "columns")
        or not isinstance(values, Iterable)
    ):
        raise InputError(f"{name} must be a list or one column, not {type(values).__name__}.")
    return values


def check_texts(texts: Iterable[Any], name: str = "texts", form: TextForm | None = None) -> list[str]:
    return [
        check_text(text, f"{name}[{row}]", form) for row, text in enumerate(check_collection(texts, name))
    ]


def check_labelled(
    texts: Iterable[Any], labels: Iterable[Any], prefix: str = "", form: TextForm | None = None
) -> list[LabelledRow]:
    """Paired by position, so a pandas index is ignored."""
    checked = check_texts(texts, f"{prefix}texts", form)
    given = list(check_collection(labels, f"{prefix}labels"))
    if len(checked) != len(given):
        raise InputError(
            f"There are {len(checked)} {prefix}texts and {len(given)} labels. Each text needs one."
        )
    locations = (f"{prefix}labels[{row}]" for row in range(len(given)))
    rows = zip(checked, given, locations, strict=True)
    return [LabelledRow(text, check_label(label, location), location) for text, label, location in rows]


def excerpt(text: str) -> str:
    """A text as messages quote it."""
    line = normalize(text[:400])
    return repr(line if len(line) <= 70 else line[:67] + "...")


def batch_texts(texts: Iterable[str]) -> list[str]:
    """Batch calibration's sample: the texts with the lowest hashes, whatever their order and repeats."""
    kept: dict[bytes, str] = {}
    for text in map(normalize, texts):
        kept[hashlib.sha256(text.encode()).digest()] = text
        if len(kept) > 2 * BATCH_TEXTS:
            kept = dict(heapq.nsmallest(BATCH_TEXTS, kept.items()))
    return [text for _, text in heapq.nsmallest(BATCH_TEXTS, kept.items())]


class _Unpunctuated(dict[int, int | None]):
    """A table for `str.translate`. It looks each character up once."""

    def __missing__(self, code: int) -> int | None:
        return self.setdefault(code, None if unicodedata.category(chr(code)).startswith("P") else code)


_UNPUNCTUATED = _Unpunctuated()


def text_hash(text: str) -> str:
    """The same for a text that is typed again in other case or punctuation. Saved folders hold these."""
    bare = text.casefold().translate(_UNPUNCTUATED)
    return hashlib.sha256(normalize(bare if bare.strip() else text).encode()).hexdigest()[:16]
