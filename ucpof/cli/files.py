"""The files that commands are given: labelled tables to read, and results to write."""

import argparse
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from ucpof.cli.console import say
from ucpof.cli.table_options import table_options
from ucpof.errors import InputError

if TYPE_CHECKING:
    from ucpof.texts import Given


def read_rows(path: str, args: argparse.Namespace) -> list["Given"]:
    from ucpof.tables import read_labelled
    from ucpof.texts import Given, check_text

    table = read_labelled(path, table_options(args), say)
    rows = zip(table.texts, table.labels, table.places, strict=True)
    return [Given(check_text(text, place), label, place) for text, label, place in rows]


def check_result_path(path: str, suffix: str, *, overwrite: bool) -> Path:
    """Asked before the work, so that no model time is lost to a wrong path."""
    out = Path(path).expanduser()
    if not out.suffix.lower().startswith(suffix.rstrip("l")):
        raise InputError(f"{out}: the name must end in {suffix}.")
    try:
        if out.is_dir():
            raise InputError(f"Cannot write {out}: it is a folder. Name a file.")
        if out.exists() and not overwrite:
            raise InputError(f"{out} exists. Pass --overwrite to replace it, or choose another name.")
        tempfile.TemporaryFile(dir=out.parent).close()
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}.") from None
    return out


def add_report_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument("--report", metavar="FILE.html", help="also write a report with charts")


def report_path(args: argparse.Namespace) -> Path | None:
    """An earlier report is replaced, with a notice. No other file is."""
    if args.report is None:
        return None
    from ucpof.report import is_report

    out = check_result_path(args.report, ".html", overwrite=True)
    if out.exists():
        if not is_report(out):
            raise InputError(f"{out} exists and is not a ucpof report. Choose another name.")
        say(f"The report {out} will be replaced.")
    return out
