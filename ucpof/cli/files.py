"""The folders and files that commands are given."""

import argparse
import shlex
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from ucpof.cli import console
from ucpof.cli.console import say
from ucpof.cli.options import overrides, table_options
from ucpof.data.texts import check_text
from ucpof.errors import InputError
from ucpof.system.progress import Progress
from ucpof.tables import Labelled
from ucpof.tables.options import TableOptions
from ucpof.tables.unlabelled import read_unlabelled_table

if TYPE_CHECKING:
    from ucpof import Classifier

Value = TypeVar("Value")


def load_classifier(args: argparse.Namespace) -> "Classifier":
    from ucpof import Classifier

    return Classifier.load(
        args.folder, overrides(args) if "set" in args else None, open_backend=args.open_backend
    )


def complete(work: Callable[[Progress], Awaitable[Value]], classifier: "Classifier | None" = None) -> Value:
    """Runs it with progress shown, and then closes the classifier's models."""
    import asyncio

    async def run(progress: Progress) -> Value:
        try:
            return await work(progress)
        finally:
            if classifier:
                await classifier.aclose()

    with console.progress() as progress:
        return asyncio.run(run(progress))


def one_text(args: argparse.Namespace, classifier: "Classifier") -> str:
    if not (classifier.labels or args.choice):
        raise InputError(
            "This is a multiple-choice classifier. Give each of the text's choices with --choice."
        )
    return check_text(args.text, "--text", classifier.table_options().form)


def read_first(path: str, args: argparse.Namespace, classifier: "Classifier") -> Labelled:
    """The rows within --limit."""
    table = classifier.read(path, table_options(args), say)
    rows = table.rows[: args.limit]
    if len({row.label for row in rows}) == 1 < min(len({row.label for row in table.rows}), len(rows)):
        say(f"The first {len(rows):,} rows all have one label. Shuffle the file for a fair sample.")
    return replace(table, rows=rows, left_out=table.left_out + len(table.rows) - len(rows))


def add_unlabelled_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--unlabelled", "--unlabeled", metavar="FILE", help="texts without labels to learn from"
    )


def read_unlabelled(path: str, options: TableOptions) -> list[str]:
    return read_unlabelled_table(path, replace(options, label_column=None), say, keep_rows=False).texts


def add_report_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the metrics as JSON")
    parser.add_argument("--report", metavar="FILE.html", help="also write a report with charts")


def exit_status(classifier: "Classifier") -> int:
    """1 where the classifier is saved but abstains on everything, which a script must not miss."""
    return int((classifier.info.min_confidence or 0) > 1)


def advise_refit(classifier: "Classifier", folder: str) -> None:
    if classifier.fitted.staleness:
        console.show(f"Run `ucpof refit {shlex.quote(folder)}` when you have made your changes.")
