"""`ucpof evaluate`: classify a labelled file and say how well that went."""

import argparse
from pathlib import Path

from ucpof.cli import console
from ucpof.cli.files import add_report_option, read_rows, report_path, use_fitted_columns
from ucpof.cli.options import Commands, add_folder, add_set_option, add_table_options, count, overrides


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
    import asyncio

    from ucpof.evaluation.metrics import compute_metrics
    from ucpof.evaluation.report import wording, write_report
    from ucpof.evaluation.results import classified
    from ucpof.storage.folder import read_folder

    fitted, report = read_folder(args.folder).with_overrides(overrides(args)), report_path(args)
    use_fitted_columns(args, fitted)
    everything = read_rows(args.labelled, args, fitted)
    rows = everything[: args.limit]
    if len({row.label for row in rows}) == 1 < min(len({row.label for row in everything}), len(rows)):
        console.say(f"The first {len(rows):,} rows all have one label. Shuffle the file for a fair sample.")
    with console.progress() as progress:
        answers = asyncio.run(classified(fitted, rows, progress, args.open_backend))
    metrics = compute_metrics(answers)
    if args.json:
        console.show_json(metrics.to_dict())
    else:
        for table in (wording.by_label(metrics), wording.automation(metrics), wording.stages(metrics)):
            if table.rows:
                console.show_table(table.header, table.rows)
                console.show("")
        facts = wording.outcomes(metrics) | wording.internals(metrics, fitted)
        console.show("\n".join(f"{name}: {fact}." for name, fact in facts.items()))
    if report:
        write_report(report, f"Evaluation on {Path(args.labelled).name}", answers, fitted)
    return 0
