"""`ucpof audit`: CaliDist or B-score, on a labelled file."""

import argparse
from dataclasses import asdict
from typing import Any

from ucpof.cli import console
from ucpof.cli.files import add_report_option, read_rows, use_fitted_columns
from ucpof.cli.options import Commands, add_folder, add_set_option, add_table_options, count, overrides


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("audit", help="test confidence with distractors, or look for label bias")
    add_folder(parser)
    parser.add_argument(
        "labelled", metavar="LABELLED", help="a table of texts that are not examples, and labels"
    )
    parser.add_argument("--method", type=str.lower, choices=("calidist", "b-score"), required=True)
    parser.add_argument("--validation", metavar="FILE", help="fit on these rows, in place of cross-fitting")
    parser.add_argument("--limit", type=count, metavar="N", help="use only the first N rows of each file")
    parser.add_argument("--dry-run", action="store_true", help="save nothing in DIR")
    add_report_option(parser)
    add_set_option(parser)
    add_table_options(parser, labelled=True)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    import asyncio

    from ucpof.evaluation.audits import b_score, calidist
    from ucpof.evaluation.audits.running import Method, Run
    from ucpof.evaluation.audits.wording import sections
    from ucpof.storage.folder import read_folder

    saved = read_folder(args.folder)
    saved.task.check_supports("audited")
    use_fitted_columns(args, saved)
    labelled = read_rows(args.labelled, args, saved)[: args.limit]
    validation = [] if args.validation is None else read_rows(args.validation, args, saved)[: args.limit]
    with console.progress() as progress:
        audit = Run(args.folder, saved, labelled, validation, overrides(args), args.report, args.dry_run)
        method: Method[Any] = calidist.run if args.method == "calidist" else b_score.run
        result = asyncio.run(audit(method, progress, args.open_backend))
    if args.json:
        console.show_json(asdict(result))
    else:
        for section in sections(result):
            console.show_table(section.table.header, section.table.rows)
            console.show("\n".join([*section.lines, ""]))
    if args.dry_run:
        console.say("Nothing was saved.")
    return 0
