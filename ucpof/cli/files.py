"""The files that commands are given: labelled tables to read, and results to write."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ucpof.cli.console import say
from ucpof.cli.options import table_options
from ucpof.errors import InputError

if TYPE_CHECKING:
    from ucpof.data.labels import Label
    from ucpof.data.texts import LabelledRow
    from ucpof.state.fitted import Fitted


def read_rows(
    path: str, args: argparse.Namespace, multiple_choice: bool = False, known: Sequence["Label"] = ()
) -> list["LabelledRow"]:
    from ucpof.data.texts import LabelledRow, check_text
    from ucpof.tables import read_labelled
    from ucpof.tables.choices import read_questions

    if multiple_choice:
        return read_questions(path, table_options(args), say)
    table = read_labelled(path, table_options(args), say, known)
    rows = zip(table.texts, table.labels, table.locations, strict=True)
    return [LabelledRow(check_text(text, location), label, location) for text, label, location in rows]


def use_fitted_columns(args: argparse.Namespace, fitted: "Fitted") -> None:
    """A guess would take one column where the examples were several, and say nothing."""
    if fitted.text_columns and not args.text_column:
        args.text_column = list(fitted.text_columns)
        say(f"Joining the columns {', '.join(args.text_column)}, as in fitting. --text-column names others.")


def check_choices_flag(args: argparse.Namespace, multiple_choice: bool) -> None:
    if args.choices_column and not multiple_choice:
        raise InputError(f"{args.folder} has its own labels. For multiple choice, fit with --choices-column.")


def add_report_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument("--report", metavar="FILE.html", help="also write a report with charts")


def report_path(args: argparse.Namespace) -> Path | None:
    from ucpof.evaluation.report.pages import check_report_path

    return None if args.report is None else check_report_path(args.report)
