"""What `review` and `suggest` share: the flags of a sheet, and writing it."""

import argparse
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from ucpof.cli import console
from ucpof.cli.options import count, share
from ucpof.errors import InputError

if TYPE_CHECKING:
    from ucpof import Sheet


def add_sheet_options(parser: argparse.ArgumentParser, limit: int, random_share: float) -> None:
    parser.add_argument("--out", metavar="FILE", required=True, help="the sheet to write, such as sheet.xlsx")
    parser.add_argument("--overwrite", action="store_true", help="replace that file")
    parser.add_argument(
        "--limit", type=count, default=limit, metavar="N", help=f"how many rows in all ({limit})"
    )
    parser.add_argument(
        "--random-share",
        type=share,
        default=random_share,
        metavar="X",
        help=f"the share drawn at random, to measure the error rate on ({random_share:g})",
    )
    parser.add_argument("--seed", type=int, default=0, help="for the random rows (0)")


def check_sheet_path(args: argparse.Namespace, source: str) -> None:
    from ucpof.tables.writing import check_output

    if Path(args.out).resolve() == Path(source).resolve():
        raise InputError(f"{args.out} is the input. Choose another name for the sheet.")
    check_output(Path(args.out), overwrite=args.overwrite)


def write_sheet(sheet: "Sheet", args: argparse.Namespace, folder: str | None) -> None:
    from ucpof.data.labels import NO_LABEL
    from ucpof.tables import CORRECT_LABEL, write_table
    from ucpof.tables.labels.random_slice import RANDOM
    from ucpof.tables.names import PREDICTED_LABELS

    write_table(
        args.out, sheet.columns, sheet.rows, overwrite=args.overwrite, notify=console.say, form=sheet.dropdown
    )
    counts = " and ".join(f"{rows:,} {reason}" for reason, rows in sheet.reasons.items())
    console.say(f"Wrote {counts} rows to {args.out}.")
    if not sheet.labels:
        console.say(f"Fill in {CORRECT_LABEL}. For multiple choice, then pass the file to `ucpof fit`.")
        return
    columns = [part for column in args.text_column or () for part in ("--text-column", column)]
    command = shlex.join(["ucpof", "add", folder or "DIR", args.out, *columns])
    several = any(column.endswith(PREDICTED_LABELS) for column in sheet.answers)
    what = "all labels that apply, as in a; b," if several else "a label"
    console.say(f"Fill in {CORRECT_LABEL} with {what} or {NO_LABEL}, and run `{command}`.")
    if sheet.reasons[RANDOM]:
        console.say(
            "To keep the random rows for validation, fill in all of them and add --hold-out. They then "
            "build up the evidence for an error guarantee."
        )
