"""What a filled-in sheet's random slice is good for: an error rate now, and validation rows for good."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ucpof.data.counting import are_right
from ucpof.data.labels import LabelFinder, as_label, label_key, members
from ucpof.data.texts import LabelledRow, check_text, text_hash
from ucpof.errors import InputError
from ucpof.labelling.editing import Edit, plan_adding, plan_unlearning, refuse_new_labels
from ucpof.labelling.relabelling import released
from ucpof.labelling.splitting import plan_splitting
from ucpof.scoring.metrics import wilson
from ucpof.tables import Labelled
from ucpof.tables.labels.random_slice import Draw, RandomRow, check_whole, missing_rows
from ucpof.tables.names import is_reviewed
from ucpof.training.data import Sampled
from ucpof.training.fitted import Fitted


def error_rates(rows: Sequence[RandomRow]) -> Iterator[str]:
    """Of the answers that the sheet shows. A row without a label may be right or wrong."""
    rows = list({row.code or at: row for at, row in enumerate(rows) if row.guess != ""}.values())
    if not any(row.labelled for row in rows):
        return
    yield f"Random slice: {_error_rate(rows, missing_rows(rows))}"
    accepted = [row for row in rows if not row.abstained]
    if len(accepted) < len(rows) and any(row.labelled for row in accepted):
        yield f"Where it did not abstain: {_error_rate(accepted, missing_rows(rows))}"


def _error_rate(rows: Sequence[RandomRow], missing: int) -> str:
    filled = [(row.labelled.label, row.guess, row.abstained) for row in rows if row.labelled]
    wrong = ~are_right(*zip(*filled, strict=True))
    errors, total = int(wrong.sum()), len(rows) + missing
    unknown = total - len(wrong)
    low, high = wilson(errors, total)[0], wilson(errors + unknown, total)[1]
    return (
        f"{errors:,} of {len(wrong):,} answers wrong, {errors / len(wrong):.0%} (95% interval {low:.0%} to "
        f"{high:.0%})."
    ) + f" The interval allows for {unknown:,} more without a label, which may be the hard ones." * bool(
        unknown
    )


def plan_rows(
    fitted: Fitted,
    rows: Sequence[LabelledRow],
    table: Labelled | None,
    hold_out: bool,
    new_labels: Sequence[str],
) -> Edit:
    """For `rows` from a program, or from a `table`, which may be a filled-in sheet."""
    if table and table.split is not None and not hold_out:
        return plan_splitting(fitted, rows, table.split)
    typed = {label_key(label): label for row in rows for label in members(row.label)}
    fitted = released(fitted, [label for label in new_labels if label_key(label) in typed])
    if table and is_reviewed(table.label_column):
        refuse_new_labels(fitted, rows, new_labels)
    drawn = table.drawn if table else _as_random_rows(rows) if hold_out else []
    edit, finder = plan_sheet(fitted, rows, drawn, hold_out=hold_out), LabelFinder(fitted.labels)
    former = [
        f"{label!r} is read as {now!r}, which it has become."
        for key, label in typed.items()
        if finder.find(label) is not None and label_key(now := as_label(finder.spelt(label))) != key
    ]
    return replace(edit, notes=[*error_rates([_spelt(row, finder) for row in drawn]), *edit.notes, *former])


def plan_correcting(fitted: Fitted, rows: Sequence[LabelledRow]) -> Edit:
    """Every validation row with one of these texts takes its label. They stay as fair as they were."""
    finder, others = LabelFinder(fitted.labels), fitted.data.other_texts
    labels, held = (
        {text_hash(row.text): row.label for row in rows},
        [text_hash(e.text) for e in others.sampled],
    )
    if lacking := [row for row in rows if text_hash(row.text) not in held]:
        raise InputError(f"{lacking[0].location}: no validation row has this text. Nothing was changed.")
    sampled = tuple(
        replace(each, label=finder.spelt(labels[key])) if key in labels else each
        for each, key in zip(others.sampled, held, strict=True)
    )
    count = sum(old != new for old, new in zip(others.sampled, sampled, strict=True))
    notes = [f"Validation rows: {count:,} corrected."]
    return Edit(
        fitted.labels, fitted.data.examples, fitted.data.shots, replace(others, sampled=sampled), notes
    )


def _spelt(row: RandomRow, finder: LabelFinder) -> RandomRow:
    """A sheet's guess may be from before a label was renamed."""
    labelled = row.labelled and row.labelled._replace(label=finder.spelt(row.labelled.label))
    guess = finder.spelt(row.guess) if row.guess else row.guess
    return row._replace(guess=guess if isinstance(guess, tuple) else str(guess), labelled=labelled)


def _as_random_rows(rows: Sequence[LabelledRow]) -> list[RandomRow]:
    """A sample that the user drew. Given again, or as the start of a longer one, its rows count once."""
    draw = Draw[int](len(rows), 1, 0)
    for at, row in enumerate(rows):
        draw.offer(at, row.text)
    return [RandomRow(rows[at].location, rows[at], "", False, code) for at, code in sorted(draw.rows())]


def plan_sheet(
    fitted: Fitted, rows: Sequence[LabelledRow], drawn: Sequence[RandomRow], *, hold_out: bool
) -> Edit:
    """As `plan_adding`, but the `drawn` rows are held out if that is asked for, or if they were before."""
    sampled = fitted.data.other_texts.sampled
    before = {each.row_id: each for each in sampled if each.row_id}
    if hold_out:
        check_whole(drawn)
    held = [
        (row.row_id, row.labelled) for row in drawn if row.labelled and (hold_out or row.row_id in before)
    ]
    if not held:
        edit = plan_adding(fitted, rows)
        if drawn and all(row.code for row in drawn):
            edit.notes.append("To keep the random rows for validation instead, hold them out.")
        return edit

    finder = LabelFinder(fitted.labels)

    after = before | {
        row_id: replace(
            before.get(row_id, Sampled("", "", row_id)),
            text=check_text(row.text, row.location),
            label=finder.spelt(row.label),
        )
        for row_id, row in held
    }
    texts = {text_hash(after[row_id].text) for row_id, _ in held}
    sampled = (*(each for each in sampled if not each.row_id), *after.values())
    others = replace(fitted.data.other_texts, sampled=sampled)
    changed = replace(fitted, data=replace(fitted.data, other_texts=others))
    corrected = sum(after[row_id] != each for row_id, each in before.items())
    notes = [
        f"Held out for validation: {len(after) - len(before):,} added, {corrected:,} corrected, "
        f"{len(after):,} in all. A refit measures on them."
    ]
    if len(after) > len(before) and texts <= fitted.data.learnt:  # The sheet was added as examples.
        undone = plan_unlearning(changed, texts)
        data = replace(
            changed.data, examples=undone.examples, shots=undone.shots, other_texts=undone.other_texts
        )
        changed = replace(changed.with_model(labels=undone.labels), data=data)
        notes += [f"Their {len(texts):,} texts were examples, and are none any more.", *undone.notes]
    locations = {row.location for _, row in held}
    edit = plan_adding(changed, [row for row in rows if row.location not in locations])
    notes += _caveats(changed, edit, [after[row_id] for row_id, _ in held])
    return replace(edit, notes=list(dict.fromkeys(edit.notes + notes)))


def _caveats(fitted: Fitted, edit: Edit, held: Sequence[Sampled]) -> Iterator[str]:
    finder = LabelFinder(edit.labels)
    if count := len(fitted.data.learnt.intersection(text_hash(each.text) for each in held)):
        yield (
            f"{count:,} of their texts are examples, so an error guarantee counts one row of each "
            "as an error. Draw random rows from a file that gave no examples."
        )
    unknown = [as_label(each.label) for each in held if not finder.knows(each.label)]
    if unknown:
        yield (
            f"{len(unknown):,} of them have a label that the classifier lacks, such as {unknown[0]!r}. "
            "They count as errors until it has examples of that label."
        )
