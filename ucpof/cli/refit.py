"""`ucpof refit`: fit a classifier again on its own examples, and say what that changed."""

import argparse
from contextlib import suppress
from copy import copy
from functools import partial
from typing import TYPE_CHECKING

from ucpof.cli import console
from ucpof.cli.files import add_unlabelled_option, complete, exit_status, read_unlabelled
from ucpof.cli.options import (
    Commands,
    add_folder,
    add_max_calls_option,
    add_set_option,
    add_table_options,
    overrides,
    table_options,
)
from ucpof.errors import FolderError

if TYPE_CHECKING:
    from ucpof import Classifier


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("refit", help="fit a classifier again, and compare before and after")
    add_folder(parser)
    parser.add_argument("--out", metavar="DIR2", help="write to this folder, and leave DIR as it is")
    parser.add_argument("--overwrite", action="store_true", help="replace a classifier that is in DIR2")
    parser.add_argument("--config", metavar="PRESET|FILE", help="other settings in place of its own")
    parser.add_argument(
        "--validation", metavar="FILE", help="measure on these rows in place of the earlier ones"
    )
    add_unlabelled_option(parser)
    add_max_calls_option(parser, "1,500 with the chat preset")
    add_set_option(parser, "shots.count=5")
    add_table_options(parser, labelled=True)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from ucpof import Classifier

    classifier = Classifier.load(args.folder, open_backend=args.open_backend)
    (before, which), in_place = _last_fitted(args, classifier), args.out is None
    destination = classifier.claim(
        args.folder if in_place else args.out, overwrite=in_place or args.overwrite
    )
    options = table_options(args)
    if args.validation is not None or args.unlabelled is not None:
        options = classifier.table_options(options, console.say)
    refit = partial(
        classifier.refit,
        config=args.config,
        overrides=overrides(args) | ({"fitting.max_calls": args.max_calls} if args.max_calls else {}),
        validation=None
        if args.validation is None
        else classifier.read(args.validation, options, console.say),
        unlabelled=None if args.unlabelled is None else read_unlabelled(args.unlabelled, options),
    )
    summary = complete(lambda progress: refit(progress=progress), classifier)
    classifier.save(args.folder if in_place else destination)
    if not in_place:
        console.say(f"Saved the classifier in {args.out}.")
    console.show(summary)
    console.show(complete(lambda progress: classifier.compare(before, progress=progress)).summary + which)
    return exit_status(classifier)


def _last_fitted(args: argparse.Namespace, classifier: "Classifier") -> tuple["Classifier", str]:
    """And a sentence that names it. A folder that has lost its versions is compared as it is."""
    from ucpof import Classifier, history

    with suppress(FolderError):
        for version in reversed(history(args.folder) if classifier.fitted.staleness else ()):
            if version.fitted:
                last = Classifier.load(version.path, open_backend=args.open_backend)
                return last, f" Before is version {version.number}, the last fitted one."
    return copy(classifier), ""
