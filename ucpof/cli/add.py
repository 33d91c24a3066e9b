"""`ucpof add`: add, relabel or remove a classifier's examples."""

import argparse
from functools import partial

from ucpof.cli import console
from ucpof.cli.files import advise_refit, complete, load_classifier
from ucpof.cli.options import Commands, add_folder, add_set_option, add_table_options, table_options
from ucpof.tables.unlabelled import read_texts


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("add", help="add, relabel or remove examples")
    add_folder(parser)
    parser.add_argument("examples", metavar="EXAMPLES", help="a labelled table, or a filled-in sheet")
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--remove", action="store_true", help="erase the table's texts from the classifier")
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
        help="confirm a new label that a sheet brings; repeat it for several",
    )
    add_set_option(parser)
    add_table_options(parser, labelled=True)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    import warnings

    classifier = load_classifier(args)
    classifier.fitted.task.check_supports("given examples")
    before, options = classifier.fitted, classifier.table_options(table_options(args), console.say)
    if not args.dry_run:
        classifier.claim(args.folder, overwrite=True)
    if args.remove:
        work = partial(classifier.remove, read_texts(args.examples, options, console.say))
    else:
        table = classifier.read(args.examples, options, console.say, new_labels=args.new_label)
        work = partial(
            classifier.hold_out if args.hold_out else classifier.add, table, new_labels=args.new_label
        )
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # The notes say the same.
        notes = complete(lambda progress: work(dry_run=args.dry_run, progress=progress), classifier)
    if classifier.fitted is not before or (
        args.remove and not args.dry_run
    ):  # An earlier version may have them.
        classifier.save(args.folder, with_overrides=False)
    console.show(notes)
    if not (args.remove or args.hold_out) and table.drawn and not classifier.fitted.data.other_texts.held_out:
        console.show("To hold out the random rows, add the sheet again with --hold-out.")
    advise_refit(classifier, args.folder)
    return 0
