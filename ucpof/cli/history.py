"""`ucpof history`: list a folder's versions, and write out the labels that a rollback has set aside."""

import argparse
from pathlib import Path

from ucpof.cli import console
from ucpof.cli.files import load_classifier
from ucpof.cli.options import Commands, add_folder
from ucpof.errors import InputError


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("history", help="list a classifier's versions, with what changed")
    add_folder(parser)
    parser.add_argument("--json", action="store_true", help="print them as JSON")
    parser.add_argument(
        "--set-aside",
        metavar="FILE",
        help="write the labelled texts that rollbacks took out, for add to read",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace that file")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from ucpof import history

    versions = history(args.folder)
    if args.set_aside is not None:
        _write_set_aside(args)
    if args.json:
        console.show_json([each.to_dict() for each in versions])
        return 0
    for each in versions:
        when, marks = f"{each.time.astimezone():%Y-%m-%d %H:%M}", " Needs a refit." * (not each.fitted)
        console.show(f"{'*' if each.current else ' '} {each.number:>3}  {when}  {each.change}{marks}")
    return 0


def _write_set_aside(args: argparse.Namespace) -> None:
    from ucpof.data.labels import as_label
    from ucpof.tables import CORRECT_LABEL, write_table

    rows = [{"text": text, CORRECT_LABEL: as_label(label)} for text, label in load_classifier(args).set_aside]
    if not rows:
        raise InputError(f"{args.folder} has no labelled texts that are set aside.")
    out = Path(args.set_aside).expanduser()
    write_table(out, ["text", CORRECT_LABEL], rows, overwrite=args.overwrite, notify=console.say)
    console.say(f"Wrote {len(rows):,} rows to {out}.")
