"""`ucpof trends`: what a file of answers says of the traffic."""

import argparse

from ucpof.cli import console, options
from ucpof.cli.files import complete


def add_parser(commands: options.Commands) -> None:
    parser = commands.add_parser("trends", help="show the top labels by week, new themes and drift")
    parser.add_argument("answers", metavar="ANSWERS", help="what `ucpof classify` or `serve --log` wrote")
    parser.add_argument("--classifier", metavar="DIR", help="its folder, to compare the texts with the fit")
    parser.add_argument("--date-column", metavar="COLUMN", help="when each text came; found out if left out")
    parser.add_argument(
        "--date-order", choices=("dmy", "mdy", "ymd"), help="of day, month and year, where no row tells"
    )
    parser.add_argument("--report", metavar="FILE.html", help="also write a report")
    parser.add_argument("--json", action="store_true", help="print all figures as JSON")
    options.add_set_option(parser, "embedder.device=cpu")
    options.add_table_options(parser, labelled=False)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from ucpof import Classifier, Config, trends

    changes = options.overrides(args)
    classifier = None if args.classifier is None else Classifier.load(args.classifier, changes)
    config = None if classifier else Config.load("fast", {"text.columns": args.text_column or ()} | changes)
    found = complete(
        lambda progress: trends(
            args.answers,
            classifier,
            date_column=args.date_column,
            date_order=args.date_order,
            report=args.report,
            config=config,
            options=options.table_options(args),
            progress=progress,
            notify=console.say,
        )
    )
    console.show_json(found.to_dict()) if args.json else console.show(found.summary)
    if args.report:
        console.say(f"Wrote the report {args.report}.")
    return 0
