"""`ucpof add`: add, relabel or remove a classifier's examples."""

import argparse

from ucpof.cli import console
from ucpof.cli.files import use_fitted_columns
from ucpof.cli.options import (
    Commands,
    add_folder,
    add_set_option,
    add_table_options,
    overrides,
    table_options,
)


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("add", help="add, relabel or remove examples")
    add_folder(parser)
    parser.add_argument("examples", metavar="EXAMPLES", help="a labelled table, or a filled-in sheet")
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--remove", action="store_true", help="remove the table's texts from the examples")
    what.add_argument(
        "--hold-out",
        action="store_true",
        help="keep a sheet's random rows for validation, and not as examples",
    )
    parser.add_argument("--dry-run", action="store_true", help="only say what would change")
    parser.add_argument(
        "--new-label",
        action="append",
        default=[],
        metavar="LABEL",
        help="confirm a review sheet's new label that looks like a misspelling of an old one",
    )
    add_set_option(parser)
    add_table_options(parser, labelled=True)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    import asyncio

    from ucpof.labelling.editing import apply_edit, check_editable, plan_removing, refuse_misspelt_labels
    from ucpof.labelling.sampled import error_rates, plan_sheet
    from ucpof.storage.folder import check_writable, read_folder, write_folder
    from ucpof.tables import read_texts
    from ucpof.tables.names import is_reviewed

    fitted = before = read_folder(args.folder)
    check_editable(before)
    use_fitted_columns(args, before)
    where = before.with_overrides(overrides(args)).config
    if args.remove:
        edit = plan_removing(before, read_texts(args.examples, table_options(args), console.say))
    else:
        table = before.task.read_rows(args.examples, table_options(args), console.say, before.scorer.labels)
        if is_reviewed(table.label_column):
            refuse_misspelt_labels(before, table.rows, args.new_label)
        edit = plan_sheet(before, table.rows, table.drawn, hold_out=args.hold_out)
        edit.notes[:0] = error_rates(table.drawn)
    if args.dry_run:
        edit.notes.append("Nothing was saved.")
    elif edit.changes(before):
        check_writable(args.folder)
        with console.progress() as progress:
            fitted = asyncio.run(apply_edit(before, edit, where, progress, args.open_backend))
        write_folder(fitted, args.folder, replacing=before)
    else:
        edit.notes.append("Nothing changed.")
    if warning := fitted.staleness:
        edit.notes.append(warning)
    console.show("\n".join(edit.notes))
    return 0
