"""`ucpof refit`: fit a classifier again on its own examples, with its own settings."""

import argparse

from ucpof.cli import console
from ucpof.cli.files import read_rows, use_fitted_columns
from ucpof.cli.fit import exit_status
from ucpof.cli.options import Commands, add_folder, add_set_option, add_table_options, overrides


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("refit", help="fit a classifier again, with the same settings")
    add_folder(parser)
    parser.add_argument(
        "--validation", metavar="FILE", help="measure on these rows in place of the earlier ones"
    )
    add_set_option(parser, "shots.count=5")
    add_table_options(parser, labelled=True)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    import asyncio

    from ucpof.storage.folder import check_writable, read_folder, write_folder

    before = read_folder(args.folder)
    check_writable(args.folder)
    if args.validation is not None:
        use_fitted_columns(args, before)
    validation = None if args.validation is None else read_rows(args.validation, args, before)

    from ucpof.fitting.refit import refit

    with console.progress() as progress:
        fitted = asyncio.run(refit(before, overrides(args), validation, progress, args.open_backend))
    write_folder(fitted, args.folder, replacing=before)
    console.show(fitted.current_summary)
    return exit_status(fitted)
