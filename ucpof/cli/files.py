"""The files that commands are given: labelled tables to read, and results to write."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ucpof.cli.console import say
from ucpof.cli.options import table_options
from ucpof.tables.names import is_unnamed

if TYPE_CHECKING:
    from ucpof.data.texts import LabelledRow
    from ucpof.tables import Labelled
    from ucpof.training.fitted import Fitted


def read_rows(path: str, args: argparse.Namespace, fitted: "Fitted") -> list["LabelledRow"]:
    return fitted.task.read_rows(path, table_options(args), say, fitted.scorer.labels).rows


def add_unlabelled_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--unlabelled", "--unlabeled", metavar="FILE", help="texts without labels to learn from"
    )


def read_unlabelled(path: str, args: argparse.Namespace) -> list[str]:
    from ucpof.tables.unlabelled import read_unlabelled_table

    return read_unlabelled_table(
        path, replace(table_options(args), label_column=None), say, keep_rows=False
    ).texts


def remember_columns(fitted: "Fitted", args: argparse.Namespace, table: "Labelled") -> "Fitted":
    """The columns that `fit` was given. One that has only a position says nothing about another table."""
    texts = tuple(args.text_column or ())
    if len(texts) == 1:
        texts = () if is_unnamed(table.text_columns[0]) else table.text_columns
    label = table.label_column if args.label_column and not is_unnamed(table.label_column) else None
    return replace(
        fitted, text_columns=texts, label_column=label or None, label_separator=args.label_separator
    )


def use_fitted_columns(args: argparse.Namespace, fitted: "Fitted") -> None:
    """A table may lack a single column, but not one of several: no guess could make up such a text."""
    args.fitted_label_column, args.form = fitted.label_column, fitted.task.form
    if hasattr(args, "label_separator") and args.label_separator is None:
        args.label_separator = fitted.label_separator
    if len(fitted.text_columns) == 1:
        args.fitted_text_column = fitted.text_columns[0]
    elif fitted.text_columns and not args.text_column:
        args.text_column = list(fitted.text_columns)
        say(f"Joining the columns {', '.join(args.text_column)}, as in fitting. --text-column names others.")


def add_report_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the metrics as JSON")
    parser.add_argument("--report", metavar="FILE.html", help="also write a report with charts")


def report_path(args: argparse.Namespace) -> Path | None:
    from ucpof.evaluation.report import check_report_path

    return None if args.report is None else check_report_path(args.report)
