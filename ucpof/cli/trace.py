"""`ucpof trace`: record traces for a labelled file."""

import argparse

from ucpof.cli import console
from ucpof.cli.files import complete, load_classifier, read_first
from ucpof.cli.options import Commands, add_folder, add_set_option, add_table_options, count
from ucpof.system.files import check_result_path


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("trace", help="record both passes for labelled texts, to tune with")
    add_folder(parser)
    parser.add_argument(
        "labelled", metavar="LABELLED", help="a table of texts that are not examples, and labels"
    )
    parser.add_argument("--out", metavar="FILE.json", required=True, help="the file to write")
    parser.add_argument("--overwrite", action="store_true", help="replace that file")
    parser.add_argument("--limit", type=count, metavar="N", help="use only the first N rows")
    add_set_option(parser)
    add_table_options(parser, labelled=True)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    classifier, out = load_classifier(args), check_result_path(args.out, ".json", overwrite=args.overwrite)
    table = read_first(args.labelled, args, classifier)
    traces = complete(lambda progress: classifier.trace(table, progress=progress), classifier)
    traces.save(out)
    console.say(f"Saved {len(traces):,} measured rows in {out}. Pass them to `ucpof tune` with --traces.")
    return 0
