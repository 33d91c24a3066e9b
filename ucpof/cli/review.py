"""`ucpof review`: write the rows of a classified file that are worth a person's time."""

import argparse

from ucpof.cli import console
from ucpof.cli.options import Commands, add_table_options, table_options
from ucpof.cli.sheets import add_sheet_options, check_sheet_path, write_sheet


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("review", help="write a sheet of doubtful answers to correct")
    parser.add_argument("classified", metavar="CLASSIFIED", help="a file that `ucpof classify` wrote")
    add_sheet_options(parser, limit=100, random_share=0.2)
    parser.add_argument(
        "--classifier",
        metavar="DIR",
        help="its folder, for the labels and the rows that are held out already",
    )
    add_table_options(parser, labelled=False)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from ucpof import Classifier, review

    check_sheet_path(args, args.classified)
    classifier = None if args.classifier is None else Classifier.load(args.classifier)
    sheet = review(
        args.classified,
        classifier,
        limit=args.limit,
        random_share=args.random_share,
        seed=args.seed,
        options=table_options(args),
        notify=console.say,
    )
    write_sheet(sheet, args, args.classifier)
    return 0
