"""`ucpof refit`: fit a classifier again on its own examples, and say what that changed."""

import argparse
from contextlib import suppress
from typing import TYPE_CHECKING

from ucpof.cli import console
from ucpof.cli.files import add_unlabelled_option, read_rows, read_unlabelled, use_fitted_columns
from ucpof.cli.fit import exit_status
from ucpof.cli.options import Commands, add_folder, add_set_option, add_table_options, overrides
from ucpof.errors import ConfigError, FolderError

if TYPE_CHECKING:
    from ucpof.training.fitted import Fitted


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
    add_set_option(parser, "shots.count=5")
    add_table_options(parser, labelled=True)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    import asyncio

    from ucpof.labelling.comparison import compare
    from ucpof.labelling.editing import check_editable
    from ucpof.labelling.refit import refit, sampled_rows_needed
    from ucpof.storage.folder import check_writable, read_folder, read_manifest, write_folder, write_new_fit

    before = read_folder(args.folder)
    check_editable(before, "refitted")
    manifest = None if args.out is None else read_manifest(args.out)
    if manifest is not None and not args.overwrite:
        raise FolderError(f"{args.out} holds a classifier already. Pass --overwrite to replace it.")
    check_writable(args.folder if args.out is None else args.out)
    if args.validation is not None or args.unlabelled is not None:
        use_fitted_columns(args, before)
    validation = None if args.validation is None else read_rows(args.validation, args, before)
    unlabelled = None if args.unlabelled is None else read_unlabelled(args.unlabelled, args)
    with console.progress() as progress:
        work = refit(
            before,
            overrides(args),
            validation,
            progress,
            args.open_backend,
            preset=args.config,
            unlabelled=unlabelled,
        )
        fitted = asyncio.run(work)
    if args.out is None:
        write_folder(fitted, args.folder, replacing=before)
    else:
        write_new_fit(fitted, args.out, manifest)
        console.say(f"Saved the classifier in {args.out}.")
    console.show(fitted.current_summary)
    if (sampled := len(fitted.other_texts.sampled)) and fitted.trace_set.source == "examples":
        console.show(
            f"The {sampled:,} held-out rows are too few to calibrate on, so the examples did that. They take "
            f"over at {sampled_rows_needed(fitted):,}."
        )
    with console.progress() as progress:
        verdict = asyncio.run(compare(_placed_like(before, fitted), fitted, progress, args.open_backend))
    console.show(verdict)
    return exit_status(fitted)


def _placed_like(before: "Fitted", after: "Fitted") -> "Fitted":
    """The old classifier, with those of its models that stayed running where they do now."""
    for table in ("model", "embedder"):
        old, new = (getattr(each.config, table).model_dump() for each in (before, after))
        for key in new if old["name"] == new["name"] else ():
            if new[key] != old[key]:
                with suppress(ConfigError):  # It refuses all but where a model runs.
                    before = before.with_overrides({f"{table}.{key}": new[key]})
    return before
