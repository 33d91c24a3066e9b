"""`ucpof suggest`: write the texts that are most worth labelling next."""

import argparse
from functools import partial

from ucpof.cli import console
from ucpof.cli.files import complete, load_classifier
from ucpof.cli.options import Commands, add_folder, add_set_option, add_table_options, table_options
from ucpof.cli.sheets import add_sheet_options, check_sheet_path, write_sheet
from ucpof.tables.unlabelled import read_unlabelled_table


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("suggest", help="write a sheet of the texts most worth labelling")
    add_folder(parser)
    parser.add_argument("unlabelled", metavar="UNLABELLED", help="a table of texts")
    add_sheet_options(parser, limit=50, random_share=0.0)
    add_set_option(parser, "embedder.device=cpu")
    add_table_options(parser, labelled=False)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    classifier = load_classifier(args)
    check_sheet_path(args, args.unlabelled)
    table = read_unlabelled_table(
        args.unlabelled, classifier.table_options(table_options(args), console.say), console.say
    )
    suggest = partial(classifier.suggest_sheet, table, args.limit, args.random_share, args.seed)
    if len((sheet := complete(suggest, classifier)).rows) < args.limit:
        console.say(f"{table.name} has no more than {len(sheet.rows):,} rows to suggest.")
    write_sheet(sheet, args, args.folder)
    return 0
