"""Merges the spellings of a label, and says which labels there are."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from ucpof.data.labels import MAX_LABELS, Label, label_key
from ucpof.errors import InputError
from ucpof.tables.options import Notify
from ucpof.tables.table import excerpt, listing

MAX_NOTICES = 10
MAX_LABELS_SHOWN = 10


def describe_labels(labels: Sequence[Label], columns: Sequence[str]) -> str:
    counts = Counter(labels)
    shown = [f"{excerpt(label)} ({count:,})" for label, count in counts.most_common(MAX_LABELS_SHOWN)]
    more = f" and {len(counts) - len(shown):,} more" if len(counts) > len(shown) else ""
    return f"Labels in {listing(columns)}: {', '.join(shown) or 'none'}{more}."


def merge_spellings(labels: Sequence[Label], locations: Sequence[str], notify: Notify) -> list[Label]:
    """Each label in its commonest spelling, without stray spaces. `2` is preferred to `2.0`."""
    # The type is part of a spelling because 1, 1.0 and True are one key to a dict.
    spellings = [(type(label), label) for label in labels]
    counts = Counter(spellings)
    first_seen = dict(zip(reversed(spellings), reversed(locations), strict=True))
    groups: dict[str, list[tuple[type, Label]]] = {}
    for spelling in counts:
        groups.setdefault(label_key(spelling[1]), []).append(spelling)
        if len(groups) > MAX_LABELS:
            raise InputError(
                f"{first_seen[spelling]}: there are more labels than the limit of {MAX_LABELS:,}. Name "
                "the right column with --label-column."
            )

    chosen, notices = {}, []
    lookalikes: dict[str, Label] = {}
    for key, group in groups.items():
        best = max(group, key=lambda one: (not re.search(r"\.0+\s*$", str(one[1])), counts[one]))
        label = unicodedata.normalize("NFC", best[1]).strip() if isinstance(best[1], str) else best[1]
        for spelling in group:
            chosen[spelling] = label
            if spelling != (type(label), label):
                notices.append(f"{first_seen[spelling]}: the label {spelling[1]!r} is read as {label!r}.")
        bare = re.sub(r"[\s_\-]+", " ", unicodedata.normalize("NFKC", key)).rstrip(".,;:!")
        if (other := lookalikes.setdefault(bare, label)) is not label:
            notices.append(
                f"{first_seen[best]}: {label!r} and {other!r} stay two labels. If they are one, respell it."
            )
    for notice in notices[:MAX_NOTICES]:
        notify(notice)
    if len(notices) > MAX_NOTICES:
        notify(f"The same goes for {len(notices) - MAX_NOTICES:,} more spellings.")
    return [chosen[spelling] for spelling in spellings]
