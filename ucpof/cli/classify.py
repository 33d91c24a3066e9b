"""`ucpof classify`: one text, or every row of a table."""

import argparse
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ucpof.cli import options
from ucpof.cli.console import say, show
from ucpof.cli.files import complete, load_classifier, one_text
from ucpof.data.labels import as_label
from ucpof.data.prediction import confidence_name
from ucpof.errors import InputError
from ucpof.system.bill import Bill
from ucpof.tables import TableOptions
from ucpof.tables.formats.text_writers import json_line

if TYPE_CHECKING:
    from ucpof import Classifier

_TABLE_ONLY = ("out", "prefix", "overwrite", "restart", "dry_run", "ray", "workers", "max_calls")


def add_parser(commands: options.Commands) -> None:
    parser = commands.add_parser(
        "classify",
        help="classify one text, or every row of a table",
        usage="%(prog)s DIR INPUT --out FILE [options]\n       %(prog)s DIR --text TEXT [--json]",
        description="Classify one text, or every row of a table. The same command resumes a stopped job.",
    )
    options.add_folder(parser)
    # With nargs="?", Python 3.11 would refuse an INPUT that comes after a flag.
    parser.add_argument("input", metavar="INPUT", help="a table, or - for standard input").required = False
    parser.add_argument("--text", help="classify this text, in place of a table")
    parser.add_argument(
        "--choice", action="append", help="with --text, for multiple choice: one of its choices"
    )
    parser.add_argument("--json", action="store_true", help="with --text: print the whole prediction")
    options.add_set_option(parser)
    job = parser.add_argument_group("classifying a table")
    job.add_argument("--out", metavar="FILE", help="where the rows go: .jsonl, .csv, .parquet or .xlsx")
    job.add_argument("--prefix", default="", help="put this before the name of each added column")
    job.add_argument("--overwrite", action="store_true", help="replace FILE if it exists")
    job.add_argument("--restart", action="store_true", help="go on with a changed input or classifier")
    job.add_argument("--dry-run", action="store_true", help="only estimate the time and the tokens")
    options.add_max_calls_option(job, "further doubtful texts abstain", minimum=0)
    job.add_argument("--ray", action="store_true", help="score on the running Ray cluster")
    job.add_argument("--workers", type=int, metavar="N", help="with --ray (default: one a GPU or node)")
    options.add_table_options(parser, labelled=False, choices=True)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    _check_flags(args)
    classifier = load_classifier(args)
    if args.text is not None:
        return _classify_text(classifier, args)
    table_options = classifier.table_options(options.table_options(args), say)
    return (_estimate if args.dry_run else _classify_table)(classifier, table_options, args)


def _check_flags(args: argparse.Namespace) -> None:
    if (args.text is None) == (args.input is None):
        raise InputError("Give either a table with --out FILE, or one text with --text TEXT.")
    if args.text is not None:
        if any(getattr(args, flag) for flag in _TABLE_ONLY) or options.table_options(args) != TableOptions():
            raise InputError(
                "--text goes only with --choice, --json and --set. The other flags are for a table."
            )
    elif args.choice:
        raise InputError("--choice goes with --text. For a table, name its column with --choices-column.")
    elif args.json:
        raise InputError("--json goes with --text. For a table as JSON, end the name of --out in .jsonl.")
    elif not args.out and not args.dry_run:
        raise InputError("Name the output with --out FILE. For one text, use --text TEXT.")
    if args.max_calls is not None and args.ray:
        raise InputError("--max-calls counts the calls of one process, so it does not go with --ray.")
    if args.workers is not None and (not args.ray or args.workers < 1):
        raise InputError("--workers goes with --ray, and must be 1 or more.")


def _classify_text(classifier: "Classifier", args: argparse.Namespace) -> int:
    text = one_text(args, classifier)
    prediction = complete(lambda _: classifier.classify(text, choices=args.choice), classifier)
    if args.json:
        show(json_line(prediction.to_dict()))
    else:
        show(str(prediction.label if prediction.labels is None else as_label(prediction.labels)))
        marks = [mark for mark in ("reflected", "truncated") if getattr(prediction, mark)]
        marks += (
            [f"abstained ({reason.replace('_', ' ')})"] if (reason := prediction.abstention_reason) else []
        )
        name = confidence_name(prediction.calibrated).capitalize()
        say(", ".join([f"{name} {prediction.confidence:.1%}", *marks]) + ".")
        if prediction.group:
            say(f"Group {prediction.group}, with a confidence of {prediction.group_confidence:.1%}.")
    return 0


def _estimate(classifier: "Classifier", table_options: TableOptions, args: argparse.Namespace) -> int:
    from ucpof.jobs.estimate import estimate

    fitted = classifier.fitted.with_model(bill=Bill(args.max_calls, keeps_replies=True))
    found = estimate(fitted, args.input, table_options, args.prefix, say)
    show("\n".join(found.lines()))
    return 0


def _classify_table(classifier: "Classifier", table_options: TableOptions, args: argparse.Namespace) -> int:
    from ucpof.jobs.answering import score_locally
    from ucpof.jobs.cluster import score_on_ray
    from ucpof.jobs.job import Job

    out, bill = Path(args.out).expanduser(), Bill(args.max_calls, keeps_replies=True)
    fitted = classifier.fitted.with_model(bill=bill)
    job = Job(fitted, args.input, out, table_options, say, args.prefix, args.overwrite, args.restart)
    with _unwinding_on_sigterm():
        summary = job.run(partial(score_on_ray, workers=args.workers) if args.ray else score_locally)
    show("\n".join(summary.lines()))
    if classifier.config.model.is_billed and bill.calls:
        show(bill.describe())
    if bill.refused:
        say(
            f"--max-calls was reached, so {bill.refused:,} doubtful texts abstained with the classifier's "
            "own guess. Another run with a higher limit pays only for those."
        )
    for warning in summary.warnings(classifier.info.expected):
        say(warning)
    say(f"Wrote {out}.")
    return 1 if summary.errors else 0


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """SIGTERM unwinds as Ctrl-C does, so that the draft goes and the user hears how to resume."""
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
