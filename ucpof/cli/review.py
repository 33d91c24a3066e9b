"""`ucpof review`: write the rows of a classified file that are worth a person's time."""

import argparse
from pathlib import Path

from ucpof.cli import console
from ucpof.cli.options import Commands, add_table_options, count, share, table_options


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("review", help="write a sheet of doubtful answers to correct")
    parser.add_argument("classified", metavar="CLASSIFIED", help="a file that `ucpof classify` wrote")
    parser.add_argument(
        "--out", metavar="FILE", required=True, help="the sheet to write, such as review.xlsx"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace that file")
    parser.add_argument("--limit", type=count, default=100, metavar="N", help="how many rows in all (100)")
    parser.add_argument(
        "--random-share", type=share, default=0.2, metavar="X", help="the share drawn at random (0.2)"
    )
    parser.add_argument("--seed", type=int, default=0, help="for the random rows (0)")
    add_table_options(parser, labelled=False)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from ucpof.errors import InputError
    from ucpof.jobs.review import REASON, review_sheet
    from ucpof.tables import CORRECT_LABEL, open_table, write_table

    if Path(args.out).resolve() == Path(args.classified).resolve():
        raise InputError(f"{args.out} is the input. Choose another name for the sheet.")
    with open_table(args.classified, table_options(args), console.say) as table:
        columns, rows = review_sheet(
            table, table_options(args), args.limit, args.random_share, args.seed, console.say
        )
    write_table(args.out, columns, rows, overwrite=args.overwrite, notify=console.say)
    drawn = sum(row[REASON] == "random" for row in rows)
    console.say(
        f"Wrote {len(rows) - drawn:,} doubtful and {drawn:,} random rows to {args.out}. "
        f"Fill in {CORRECT_LABEL}, and pass the file to `ucpof add`, or for multiple choice to `ucpof fit`."
    )
    return 0
