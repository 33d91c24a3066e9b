"""`ucpof suggest`: write the texts that are most worth labelling next."""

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
from ucpof.cli.sheets import add_sheet_options, check_sheet_path, write_sheet


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("suggest", help="write a sheet of the texts most worth labelling")
    add_folder(parser)
    parser.add_argument("unlabelled", metavar="UNLABELLED", help="a table of texts")
    add_sheet_options(parser, limit=50, random_share=0.0)
    add_set_option(parser, "embedder.device=cpu")
    add_table_options(parser, labelled=False)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    import asyncio

    from ucpof.labelling.suggestion_sheet import suggestion_sheet
    from ucpof.storage.folder import read_folder
    from ucpof.tables.unlabelled import read_unlabelled_table

    fitted = read_folder(args.folder).with_overrides(overrides(args))
    fitted.task.check_supports("given examples")
    check_sheet_path(args, args.unlabelled)
    use_fitted_columns(args, fitted)
    export = read_unlabelled_table(args.unlabelled, table_options(args), console.say)
    with console.progress() as progress:
        sheet = asyncio.run(
            suggestion_sheet(fitted, export, args.limit, args.random_share, args.seed, progress, console.say)
        )
    write_sheet(sheet, args, args.folder)
    return 0
