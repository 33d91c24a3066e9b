"""Reads a table whose texts have any number of labels: in one column, in a column each, or in a row each."""

from collections.abc import Sequence

from ucpof.data.labels import Label, fits_no_label, label_key, label_set, members, target_key
from ucpof.data.texts import LabelledRow, normalize
from ucpof.errors import InputError
from ucpof.tables.detect.label_columns import is_flag_object
from ucpof.tables.labels.label_cells import split_cells
from ucpof.tables.labels.label_rows import LabelRows, read_label_rows
from ucpof.tables.labels.labelled import Labelled
from ucpof.tables.labels.random_slice import RandomRow, read_slice
from ucpof.tables.labels.spellings import describe_labels, merge_spellings
from ucpof.tables.nested import parsed
from ucpof.tables.options import Notify, TableOptions, ignore
from ucpof.tables.source import StrPath
from ucpof.tables.table import listing


def read_multi_labelled(
    path: StrPath, options: TableOptions, notify: Notify, known: Sequence[Label] = ()
) -> Labelled:
    """An empty cell means no label. Only in a review sheet does it mean that nobody has looked at the row."""
    keys = set(map(label_key, known))
    found = read_label_rows(path, options, notify, keys, multi_label=True)
    column, locations, typed = found.column, found.locations, bool(found.sheet and known)
    lists = split_cells(
        found.cells, locations, options.label_separator, keys, notify, column=column, typed=typed
    )
    if not (known or any(lists)):
        raise InputError(
            f"{found.table.name}: no row has a label in {listing(found.columns)}. Fill that in first."
        )
    lists = list(map(_without_mark, found.named(lists, known, notify), locations))
    labels = [label for own in lists for label in own]
    found.check_guess(options, set(labels), known)
    where = [location for own, location in zip(lists, locations, strict=True) for _ in own]
    merged = iter(merge_spellings(labels, where, notify))
    sets = [label_set([next(merged) for _ in own]) for own in lists]
    rows = list(map(LabelledRow, found.texts, sets, locations))
    drawn = _with_guesses(read_slice(found.table, found.sheet, rows), keys)
    rows = rows if found.sheet or not column else _rows_of_one_text_joined(rows, notify)
    notify(found.describe())
    covered = _covered(found)
    notify(_describe(rows, found.columns, in_cells=covered is None))
    spoken = target_key(covered or ())
    if covered and (silent := [each for each in known if label_key(each) not in spoken]):
        notify(
            f"{found.table.name} says nothing of {listing(silent)}. Where it is added, examples keep those "
            "labels. Any other text counts as without them."
        )
    return Labelled(
        rows, found.text_columns, column, drawn, covered, found.picked, found.left_out, found.split
    )


def _without_mark(labels: list[Label], location: str) -> list[Label]:
    own = [label for label in labels if not fits_no_label(label)]
    if 0 < len(own) < len(labels):
        raise InputError(f"{location}: the text has labels, and is also marked as fitting none.")
    return own


def _covered(found: LabelRows) -> tuple[Label, ...] | None:
    if found.flags:
        return tuple(found.columns)
    if all(is_flag_object(parsed(cell)) for cell in found.cells):
        return tuple(dict.fromkeys(label for cell in found.cells for label in parsed(cell))) or None
    return None


def _rows_of_one_text_joined(rows: list[LabelledRow], notify: Notify) -> list[LabelledRow]:
    """Where no row has several labels, a text that stands in several rows has the labels of them all."""
    if any(len(members(row.label)) > 1 for row in rows):
        return rows
    groups: dict[str, list[LabelledRow]] = {}
    for row in rows:
        groups.setdefault(normalize(row.text), []).append(row)
    if not (count := sum(len({target_key(row.label) for row in group}) > 1 for group in groups.values())):
        return rows
    notify(f"Texts that stand in several rows get the labels of all those rows: {count:,}.")
    return [
        group[0]._replace(label=label_set(each for row in group for each in members(row.label)))
        for group in groups.values()
    ]


def _describe(rows: Sequence[LabelledRow], columns: Sequence[str], *, in_cells: bool) -> str:
    sizes = [len(members(row.label)) for row in rows]
    counts = describe_labels([label for row in rows for label in members(row.label)], columns)
    hint = " If a cell holds several, name what joins them with --label-separator."
    hint *= in_cells and max(sizes) == 1
    return f"{counts} Texts with several: {sum(n > 1 for n in sizes):,}. With none: {sizes.count(0):,}.{hint}"


def _with_guesses(drawn: Sequence[RandomRow], known: set[str]) -> list[RandomRow]:
    answered = [row for row in drawn if row.guess]
    lists = split_cells(
        [row.guess for row in answered], [row.location for row in answered], ";", known, ignore
    )
    guesses = iter(label_set(each for label in own for each in members(label)) for own in lists)
    return [row._replace(guess=next(guesses)) if row.guess else row for row in drawn]
