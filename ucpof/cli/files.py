"""The files that commands are given: labelled tables to read, and results to write."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ucpof.cli.console import say
from ucpof.cli.options import table_options

if TYPE_CHECKING:
    from ucpof.data.labels import Label
    from ucpof.data.texts import LabelledRow
    from ucpof.state.fitted import Fitted
    from ucpof.tasks import Task


def read_rows(
    path: str, args: argparse.Namespace, task: "Task", known: Sequence["Label"] = ()
) -> list["LabelledRow"]:
    return task.read_rows(path, table_options(args), say, known)


def use_fitted_columns(args: argparse.Namespace, fitted: "Fitted") -> None:
    """A guess would take one column where the examples were several, and say nothing."""
    if fitted.text_columns and not args.text_column:
        args.text_column = list(fitted.text_columns)
        say(f"Joining the columns {', '.join(args.text_column)}, as in fitting. --text-column names others.")


def add_report_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the metrics as JSON")
    parser.add_argument("--report", metavar="FILE.html", help="also write a report with charts")


def report_path(args: argparse.Namespace) -> Path | None:
    from ucpof.evaluation.report import check_report_path

    return None if args.report is None else check_report_path(args.report)
