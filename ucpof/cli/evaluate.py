"""`ucpof evaluate`: classify a labelled file and say how well that went."""

import argparse
from pathlib import Path

from ucpof.cli import console
from ucpof.cli.files import add_report_option, complete, load_classifier, read_first
from ucpof.cli.options import Commands, add_folder, add_set_option, add_table_options, count


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("evaluate", help="measure a classifier on labelled texts")
    add_folder(parser)
    parser.add_argument("labelled", metavar="LABELLED", help="a table of texts and their true labels")
    parser.add_argument("--limit", type=count, metavar="N", help="use only the first N rows")
    add_report_option(parser)
    add_set_option(parser)
    add_table_options(parser, labelled=True, choices=True)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    classifier = load_classifier(args)
    table, title = read_first(args.labelled, args, classifier), f"Evaluation on {Path(args.labelled).name}"
    metrics = complete(
        lambda progress: classifier.evaluate(table, report=args.report, progress=progress, title=title),
        classifier,
    )
    if args.json:
        console.show_json(metrics.to_dict())
    else:
        console.show_parts(classifier.describe(metrics))
    return 0
