"""`ucpof trace`: record traces for a labelled file."""

import argparse
from typing import TYPE_CHECKING

from ucpof.cli import console
from ucpof.cli.files import read_rows, use_fitted_columns
from ucpof.cli.options import Commands, add_folder, add_set_option, add_table_options, count, overrides

if TYPE_CHECKING:
    from ucpof.training.traces import Traces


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
    import asyncio

    from ucpof.classifier import Classifier
    from ucpof.data.labels import LabelFinder, fits_no_label
    from ucpof.storage.folder import read_folder
    from ucpof.system.files import check_result_path

    fitted = read_folder(args.folder).with_overrides(overrides(args))
    fitted.task.check_supports("traced")
    use_fitted_columns(args, fitted)
    out = check_result_path(args.out, ".json", overwrite=args.overwrite)
    rows, finder = read_rows(args.labelled, args, fitted)[: args.limit], LabelFinder(fitted.labels)
    for row in rows:
        if not fits_no_label(row.label):
            finder.require(row.label, row.location)
    texts, labels = [row.text for row in rows], [row.label for row in rows]

    async def record() -> "Traces":
        async with Classifier(fitted, open_backend=args.open_backend) as classifier:
            with console.progress() as progress:
                return await classifier.trace(texts, labels, progress=progress)

    traces = asyncio.run(record())
    traces.save(out)
    console.say(f"Saved {len(traces):,} traces in {out}. Pass them to `ucpof tune` with --traces.")
    return 0
