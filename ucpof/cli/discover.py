"""`ucpof discover`: propose labels for a file of texts."""

import argparse
import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ucpof.cli import console, options
from ucpof.cli.files import complete
from ucpof.errors import InputError
from ucpof.tables.names import PREDICTED_LABEL, answer_prefix
from ucpof.tables.unlabelled import UnlabelledTable, read_unlabelled_table
from ucpof.tables.writing import check_output, write_table

if TYPE_CHECKING:
    from ucpof import Discovery


def add_parser(commands: options.Commands) -> None:
    parser = commands.add_parser("discover", help="propose labels for texts that have none")
    parser.add_argument("unlabelled", metavar="FILE", help="a table of texts")
    parser.add_argument(
        "--out", metavar="FILE", required=True, help="the labels to write, such as labels.csv"
    )
    parser.add_argument("--count", type=options.count, metavar="N", help="how many; chosen if left out")
    parser.add_argument("--assignments", metavar="FILE", help="also write every row with its label")
    parser.add_argument("--overwrite", action="store_true", help="replace those files")
    parser.add_argument("--classifier", metavar="DIR", help="look only at what this one does not cover")
    parser.add_argument("--config", metavar="PRESET|FILE", help="settings (fast, or chat with a model.url)")
    parser.add_argument("--seed", type=int, help="the same one gives the same result (0)")
    options.add_set_option(parser, "embedder.device=cpu")
    options.add_table_options(parser, labelled=False)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from ucpof import Classifier, Config, discover

    outputs = [Path(each) for each in (args.out, args.assignments) if each is not None]
    if len({each.resolve() for each in (Path(args.unlabelled), *outputs)}) <= len(outputs):
        raise InputError("The input, --out and --assignments must be different files.")
    for each in outputs:
        check_output(each, overwrite=args.overwrite)
    changes = {"text.columns": args.text_column or ()} | ({} if args.seed is None else {"seed": args.seed})
    changes |= options.overrides(args)
    config = Config.load(args.config or ("chat" if "model.url" in changes else "fast"), changes)
    reading = options.table_options(args)
    classifier = None
    if args.classifier is None:
        reading = replace(reading, form=config.text.form())
    else:
        placement = {key: value for key, value in changes.items() if key.startswith("embedder.")}
        classifier = Classifier.load(args.classifier, placement)
        reading = classifier.table_options(reading, console.say)
    table = read_unlabelled_table(args.unlabelled, reading, console.say, keep_rows=len(outputs) > 1)
    found = complete(
        lambda progress: discover(
            table.texts,
            args.count,
            classifier=classifier,
            config=config,
            progress=progress,
            notify=console.say,
        )
    )
    rows = found.to_rows()
    columns = max(map(list, rows), key=len, default=["label", "description", "size"])
    write_table(args.out, columns, rows, overwrite=args.overwrite, notify=console.say)
    if args.assignments is not None:
        _write_assignments(table, found, args)
    _show(found, args)
    return 0


def _write_assignments(table: UnlabelledTable, found: "Discovery", args: argparse.Namespace) -> None:
    """A row without a text keeps its place, and has no label."""
    prefix = answer_prefix(table.columns)
    column = ("" if prefix is None else f"new_{prefix}") + PREDICTED_LABEL
    labelled = ({**row, column: label} for row, label in zip(table.rows, found.assignments, strict=True))
    every = range(len(table.rows) + len(table.left_out))
    rows = [table.left_out[at] if at in table.left_out else next(labelled) for at in every]
    own = dict.fromkeys([*table.columns, *(name for row in rows for name in row if name != column)])
    write_table(args.assignments, [*own, column], rows, overwrite=args.overwrite, notify=console.say)


def _show(found: "Discovery", args: argparse.Namespace) -> None:
    if found.topics:
        console.show_table(["label", "texts"], [[each.name, f"{each.size:,}"] for each in found.topics])
    if args.classifier is not None:
        console.show(f"The classifier covers {found.covered:,} of {len(found.assignments):,} texts.")
    if found.small_talk:
        console.show(f"Texts that only greet or thank fit no label: {found.small_talk:,}.")
    if len(found.topics) < (args.count or 0):
        console.say(f"There are too few different texts for {args.count:,} labels.")
    console.say(f"Wrote {len(found.topics):,} labels to {args.out}.")
    if args.classifier is None:
        texts = [part for column in args.text_column or () for part in ("--text-column", column)]
        fit = [
            "ucpof",
            "fit",
            "--labels",
            args.out,
            "--unlabelled",
            args.unlabelled,
            *texts,
            "--config",
            "fast",
        ]
        console.say(f"Rename, merge or delete rows, and run `{shlex.join(fit)} --out DIR`.")
