"""`ucpof fit`: from a file of examples to a classifier's folder."""

import argparse
from typing import TYPE_CHECKING

from ucpof.cli import console
from ucpof.cli.files import add_unlabelled_option, read_unlabelled, remember_columns
from ucpof.cli.options import Commands, add_set_option, add_table_options, overrides, table_options
from ucpof.errors import FolderError, InputError

if TYPE_CHECKING:
    from ucpof.training.fitted import Fitted


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("fit", help="fit a classifier on labelled examples")
    parser.add_argument("examples", metavar="EXAMPLES", nargs="?", help="a table of texts and labels")
    parser.add_argument("--out", metavar="DIR", required=True, help="the folder to write")
    parser.add_argument("--overwrite", action="store_true", help="replace a classifier that is in DIR")
    parser.add_argument(
        "--config", metavar="PRESET|FILE", help="settings; chosen by the hardware if left out"
    )
    add_set_option(parser, "shots.count=5")
    parser.add_argument(
        "--labels", metavar="FILE", help="labels, names and descriptions; alone, it is zero-shot"
    )
    parser.add_argument("--multi-label", action="store_true", help="a text can have several labels, or none")
    parser.add_argument("--validation", metavar="FILE", help="other labelled texts to measure on")
    add_unlabelled_option(parser)
    add_table_options(parser, labelled=True, choices=True)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    import asyncio

    from ucpof.config import Config
    from ucpof.config.presets import choose_preset
    from ucpof.storage.folder import check_writable, read_manifest, write_new_fit
    from ucpof.tables import read_label_specs
    from ucpof.tasks import choose_task

    task = choose_task(args.multi_label, bool(args.choices_column))
    if args.examples is None and args.labels is None and not args.choices_column:
        raise InputError("Give a file of EXAMPLES, or --labels FILE for a zero-shot classifier.")
    if (manifest := read_manifest(args.out)) is not None and not args.overwrite:
        raise FolderError(f"{args.out} holds a classifier already. Pass --overwrite to replace it.")
    check_writable(args.out)
    changes = {"text.columns": args.text_column} if len(args.text_column or ()) > 1 else {}
    changes |= overrides(args)
    config = Config.load(args.config or "cpu", changes)
    task = task.under(config)
    args.form = task.form
    declared = [] if args.labels is None else read_label_specs(args.labels, console.say)
    known = [spec.label for spec in declared]
    tables = [
        None if path is None else task.read_rows(path, table_options(args), console.say, known)
        for path in (args.examples, args.validation)
    ]
    examples, validation = (table.rows if table else [] for table in tables)
    unlabelled = () if args.unlabelled is None else tuple(read_unlabelled(args.unlabelled, args))
    if args.config is None:
        preset, why = choose_preset(config.model)
        console.say(why)
        config = Config.load(preset, changes)
    if tables[0] and len(names := tables[0].text_columns) > 1:  # The flags may have given their numbers.
        config = config.updated({"text.columns": names} | overrides(args))

    from ucpof.training.dataset import Dataset
    from ucpof.training.fit import fit
    from ucpof.training.fitted import OtherTexts

    dataset = Dataset(examples, validation, declared, task, other_texts=OtherTexts(unlabelled))
    with console.progress() as progress:
        fitted = asyncio.run(fit(dataset, config, progress, args.open_backend))
    if tables[0]:
        fitted = remember_columns(fitted, args, tables[0])
    write_new_fit(fitted, args.out, manifest)
    console.show(fitted.current_summary)
    console.say(f"Saved the classifier in {args.out}.")
    return exit_status(fitted)


def exit_status(fitted: "Fitted") -> int:
    """1 where the classifier is saved but abstains on everything, which a script must not miss."""
    from ucpof.llm.policy import ABSTAIN_ALWAYS

    return int(fitted.policy.abstention == ABSTAIN_ALWAYS)
