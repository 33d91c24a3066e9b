"""`ucpof audit`: CaliDist or B-score, on a labelled file."""

import argparse
from dataclasses import asdict
from functools import partial
from typing import Any

from ucpof.cli import console
from ucpof.cli.files import add_report_option, complete, load_classifier, read_first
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
    from ucpof import audit_b_score, audit_calidist

    classifier = load_classifier(args)
    classifier.fitted.task.check_supports("audited")
    audit = partial(
        audit_calidist if args.method == "calidist" else audit_b_score,
        args.folder,
        read_first(args.labelled, args, classifier),
        validation=None if args.validation is None else read_first(args.validation, args, classifier),
        overrides=overrides(args),
        report=args.report,
        dry_run=args.dry_run,
        open_backend=args.open_backend,
    )
    result: Any = complete(lambda progress: audit(progress=progress))
    if args.json:
        console.show_json(asdict(result))
    else:
        console.show_parts(classifier.describe(result))
    if args.dry_run:
        console.say("Nothing was saved.")
    return 0
