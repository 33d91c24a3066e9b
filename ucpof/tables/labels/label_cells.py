"""A cell that holds several labels: a list, a printed list, or labels joined by a character."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Any

from ucpof.data.label_sets import check_label_list
from ucpof.data.labels import Label, fits_no_label, label_key
from ucpof.errors import InputError
from ucpof.tables.detect.label_columns import is_flag_object, path_hint
from ucpof.tables.names import CHOICES_NAMES, as_flag
from ucpof.tables.nested import parsed
from ucpof.tables.options import Notify
from ucpof.tables.table import excerpt, is_blank

# Hardly any label has one of the first kind in its name. The others need a sign that they part labels.
_PLAIN, _AMBIGUOUS, _RARE = (";", "|", "\n"), (",", "#"), (" ", "/", "+", "&")
_TYPED = (*_PLAIN, ",")  # People who fill in a sheet use whichever comes to mind.
_NAMED = {"space": " ", "tab": "\t", "\\t": "\t", "newline": "\n", "\\n": "\n"}
_GROUP = re.compile(r"\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}")
_QUOTED = r"""(?:np\.str_\()?(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)')\)?"""
_ITEM = re.compile(rf"\s*(?:{_QUOTED}|([^,]+))\s*,?", re.DOTALL)
_PRINTED = re.compile(r"""[\[{(](?:(?:.*,)?\s*(?:np\.str_\()?['"].*|)[\]})]""", re.DOTALL)
_FLAG = "--label-separator"
MAX_CELL_CHARACTERS = 100_000
MAX_PIECES = 12  # Of one label, between separators.


def listed_labels(
    cells: Sequence[Any],
    locations: Sequence[str],
    known: Collection[str],
    column: str = "",
    separator: str | None = None,
) -> list[list[Label] | None]:
    """Each cell's labels, or None for a text that is no list. `known` are the keys of labels.

    Brackets without quotes may be part of a label, as in `[bug]`. They make a list where the column has
    one of that kind with several labels or none, or where they hold a known label.
    """
    inner = (separator,) if separator else _TYPED
    lists = [_as_list(cell, at, known, column) for cell, at in zip(cells, locations, strict=True)]
    wrapped = {
        cell: _parts(cell.strip()[1:-1], inner, known)
        for cell in {cell for cell, own in zip(cells, lists, strict=True) if own is None}
        if cell.strip()[0] in "[{(" and re.fullmatch(r"<x*>", _masked(cell.strip()))
    }
    kinds = {cell.strip()[0] for cell, parts in wrapped.items() if len(parts) > 1 or cell.strip()[-2] == ","}
    kinds |= {c.strip()[:1] for c, own in zip(cells, lists, strict=True) if own == [] and isinstance(c, str)}
    bare = {
        cell: parts
        for cell, parts in wrapped.items()
        if cell.strip()[0] in kinds or all(label_key(part) in known for part in parts)
    }
    return [
        check_label_list(bare[cell], location) if own is None and cell in bare else own
        for cell, location, own in zip(cells, locations, lists, strict=True)
    ]


def split_cells(
    cells: Sequence[Any],
    locations: Sequence[str],
    separator: str | None,
    known: Collection[str],
    notify: Notify,
    *,
    column: str = "",
    typed: bool = False,
) -> list[list[Label]]:
    """A known label is never split, nor is what stands in brackets. `typed` cells are those of a sheet."""
    if separator == "":
        raise InputError(f"{_FLAG} is empty. Give the character between two labels, such as ';'.")
    separator = separator and _NAMED.get(separator.lower(), separator)
    lists = listed_labels(cells, locations, known, column, None if typed else separator)
    texts = [(cell, at) for cell, at, own in zip(cells, locations, lists, strict=True) if own is None]
    counts, where = Counter(cell for cell, _ in texts), dict(reversed(texts))
    split = {
        cell: parts for cell in counts if (typed or not separator) and (parts := _known_parts(cell, known))
    }
    rest = {cell: where[cell] for cell in counts if cell not in split}
    if not (separator or typed):
        seen = {*known, *(label_key(label) for own in lists for label in own or ())}
        separator = _find_separator(rest, counts, known, seen, notify)
    separators = [*([separator] if separator else []), *(_TYPED if typed else ())]
    split |= {cell: _parts(cell, separators, known) for cell in rest}
    if separator == "," and not typed:
        _refuse_inseparable(split, where, counts, known)
    return [
        check_label_list(split[cell], location) if own is None else own
        for cell, location, own in zip(cells, locations, lists, strict=True)
    ]


def find_joined(labels: Collection[str], known: Collection[str]) -> str | None:
    """One of these that seems to be several, as its parts are labels in other rows, or `known` ones."""
    alone = {*known, *map(label_key, labels)}
    new = [label for label in labels if label_key(label) not in known]
    for separator in (*_PLAIN, *_AMBIGUOUS, *_RARE):
        rows = {
            label: [*map(label_key, _parts(label, [separator], alone - {label_key(label)}))]
            for label in new
            if separator in label
        }
        firsts = {parts[0] for parts in rows.values() if parts}
        for label, parts in rows.items():
            if separator in _RARE:
                joined = alone.issuperset(parts)
            else:  # A name such as `Cards, lost` shares its first part with others, but not its last.
                joined = any(part in alone or part in firsts for part in parts[1:])
                joined |= separator != "," and not alone.isdisjoint(parts)
            if joined and len(set(parts)) > 1:
                return label
    return None


def _as_list(cell: Any, location: str, known: Collection[str], column: str) -> list[Label] | None:
    if is_blank(cell):
        return []
    if isinstance(cell, str):
        if len(cell) > MAX_CELL_CHARACTERS:
            raise InputError(
                f"{location}: the labels have more than {MAX_CELL_CHARACTERS:,} characters. Is this the "
                "right column?"
            )
        if label_key(cell) in known or fits_no_label(cell):
            return check_label_list(cell, location)
        if isinstance(cell := parsed(cell), str) and (cell := _printed(cell.strip())) is None:
            return None
    if isinstance(cell, dict) and len(cell) == 1 and next(iter(cell)) in (*CHOICES_NAMES, "labels"):
        [cell] = cell.values()  # Label Studio wraps a row's labels where there are several.
    if is_flag_object(cell):
        cell = [label for label, flag in cell.items() if as_flag(flag)]
    items = cell if isinstance(cell, list | tuple) else [cell]
    if any(isinstance(item, dict | list | tuple) for item in items):
        hint = path_hint([(column, cell)]) if column else ""
        fix = hint or " Give the labels by name, or 0 or 1 for each."
        raise InputError(f"{location}: {excerpt(cell)} holds more than labels.{fix}")
    labels = [str(item) if isinstance(item, Decimal) else item for item in items if not is_blank(item)]
    return check_label_list(labels, location)


def _printed(cell: str) -> list[str] | None:
    """A list of quoted labels or of numbers, as Python, numpy or Postgres prints it."""
    if cell == "set()":
        return []
    if re.fullmatch(r"\[([\d\s.]*|[\sTrueFals]*[\se])\]", cell):  # numpy prints no commas.
        return cell[1:-1].split()
    if cell[-1] not in ")]}" or not _PRINTED.fullmatch(cell):
        return None
    items = (item[item.lastindex or 0] for item in _ITEM.finditer(cell[1:-1]))
    return [re.sub(r"\\(.)", r"\1", item).strip() for item in items]


def _masked(cell: str) -> str:
    """As long as the cell, with `<xxx>` for each pair of brackets and what is in it."""
    for _ in range(3):
        cell = _GROUP.sub(lambda group: f"<{'x' * (len(group[0]) - 2)}>", cell)
    return cell


def _parts(cell: str, separators: Sequence[str], known: Collection[str]) -> list[str]:
    """The longest known label wins."""
    cuts = [cut.span() for cut in re.finditer("|".join(map(re.escape, separators)) or "(?!)", cell)]
    starts, ends = [0, *(end for _, end in cuts)], [*(start for start, _ in cuts), len(cell)]
    masked, parts, at = _masked(cell), [], 0
    while at < len(starts):
        near = range(at, min(at + MAX_PIECES, len(ends))) if known else ()
        last = next((i for i in reversed(near) if label_key(cell[starts[at] : ends[i]]) in known), None)
        if last is None:
            last = next(
                i for i in range(at, len(ends)) if ends[i] == len(cell) or masked[ends[i]] == cell[ends[i]]
            )
        parts.append(cell[starts[at] : ends[last]].strip())
        at = last + 1
    return list(filter(None, parts))


def _known_parts(cell: str, known: Collection[str]) -> list[str] | None:
    for separators in (_TYPED, *([each] for each in (*_AMBIGUOUS, *_RARE))) if known else ():
        parts = _parts(cell, separators, known)
        if all(label_key(part) in known for part in parts):
            return parts
    return None


def _find_separator(
    cells: dict[str, str], counts: Counter[str], known: Collection[str], seen: Collection[str], notify: Notify
) -> str | None:
    """`cells` are the different texts, with where each first stands. `seen` are labels from elsewhere."""
    alone = {*seen, *map(label_key, cells)}
    rows = {
        separator: {
            cell: parts
            for cell in cells
            if separator in cell and len(parts := _parts(cell, [separator], known)) > 1
        }
        for separator in (*_PLAIN, *_AMBIGUOUS, *_RARE)
    }

    def is_shown(separator: str) -> bool:
        """A name such as `Cards, lost` shares its first part with others, but never its last."""
        labels = alone | {label_key(parts[0]) for parts in rows[separator].values()}
        shown = sum(not labels.isdisjoint(map(label_key, parts[1:])) for parts in rows[separator].values())
        return 2 * shown >= len(rows[separator]) > 0

    plain = [each for each in _PLAIN if rows[each]]
    if not plain:
        _refuse_inseparable(rows[","], cells, counts, alone)
    found = plain + [each for each in _AMBIGUOUS if is_shown(each)]
    if len(found) == 1:
        notify(
            f"Labels are split at {found[0]!r}. If that is not meant, name another character with {_FLAG}."
        )
        return found[0]
    unsure = [(each, cell) for each in found[-1:] or _AMBIGUOUS for cell in rows[each]]
    unsure += [
        (s, c) for s in _RARE for c, parts in rows[s].items() if alone.issuperset(map(label_key, parts))
    ]
    if not unsure:
        return None
    separator, cell = unsure[0]
    typed = next((name for name, each in _NAMED.items() if each == separator), repr(separator))
    raise InputError(
        f"{cells[cell]}: is {excerpt(cell)} one label or several? Pass {_FLAG} {typed} if no label has "
        "that in its name. Otherwise pass the character that does part the labels, or list them with "
        "--labels."
    )


def _refuse_inseparable(
    rows: dict[str, list[str]], where: dict[str, str], counts: Counter[str], alone: Collection[str]
) -> None:
    """Two parts of a cell that recur and are never apart may be one, as in `Fees, receipts and refunds`."""
    ending = {*alone, *(label_key(part) for parts in rows.values() for part in parts[-1:])}
    beginning = {*alone, *(label_key(part) for parts in rows.values() for part in parts[:1])}
    pairs, before = Counter[tuple[str, str]](), defaultdict(set)
    for cell, parts in rows.items():
        for left, right in pairwise(map(label_key, parts)):
            pairs[left, right] += counts[cell]
            before[right].add(left)
    for cell, parts in rows.items():
        for pair in pairwise(parts):
            left, right = map(label_key, pair)
            if (
                pairs[left, right] > 1
                and before[right] == {left}
                and left not in ending
                and right not in beginning
            ):
                raise InputError(
                    f"{where[cell]}: is {excerpt(', '.join(pair))} one label or several? Its parts only "
                    "occur together. List the labels in a file for `fit --labels`, or for `add` name the new "
                    "ones with --new-label."
                )
