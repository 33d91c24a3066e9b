"""`ucpof rollback`: restore an earlier version of a classifier."""

import argparse
import shlex

from ucpof.cli import console
from ucpof.cli.files import load_classifier
from ucpof.cli.options import Commands, add_folder, count


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("rollback", help="restore an earlier version; that can be undone too")
    add_folder(parser)
    parser.add_argument(
        "version", metavar="VERSION", nargs="?", type=count, help="its number in history (the one before)"
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from ucpof import rollback

    console.show(rollback(args.folder, args.version))
    if load_classifier(args).set_aside:
        folder = shlex.quote(args.folder)
        console.show(f"To add those again, write them out with `ucpof history {folder} --set-aside FILE`.")
    return 0
