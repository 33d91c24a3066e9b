"""`ucpof fit`: from a file of examples to a classifier's folder."""

import argparse
from dataclasses import replace
from typing import TYPE_CHECKING

from ucpof.cli import console
from ucpof.cli.files import add_unlabelled_option, complete, exit_status, read_unlabelled
from ucpof.cli.options import (
    Commands,
    add_max_calls_option,
    add_set_option,
    add_table_options,
    overrides,
    share,
    table_options,
)
from ucpof.errors import InputError
from ucpof.system.progress import Progress
from ucpof.tables import Labelled
from ucpof.tables.labels.label_specs import read_label_specs
from ucpof.tables.names import is_unnamed

if TYPE_CHECKING:
    from ucpof import Columns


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
        "--labels", metavar="FILE", help="labels, names, descriptions and groups; alone, it is zero-shot"
    )
    parser.add_argument("--multi-label", action="store_true", help="a text can have several labels, or none")
    measured = parser.add_mutually_exclusive_group()
    measured.add_argument("--validation", metavar="FILE", help="other labelled texts to measure on")
    measured.add_argument(
        "--hold-out", type=share, metavar="SHARE", help="measure on a random share of EXAMPLES, such as 20%%"
    )
    add_unlabelled_option(parser)
    add_max_calls_option(parser, "1,500 with the chat preset")
    add_table_options(parser, labelled=True, choices=True)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from ucpof import Classifier, Config
    from ucpof.config.presets import choose_preset
    from ucpof.tables.by_task import read_rows
    from ucpof.tasks import choose_task

    task = choose_task(args.multi_label, bool(args.choices_column))
    if args.examples is None and args.labels is None and not args.choices_column:
        raise InputError("Give a file of EXAMPLES, or --labels FILE for a zero-shot classifier.")
    destination = Classifier.claim(args.out, overwrite=args.overwrite)
    changes = {"text.columns": args.text_column} if len(args.text_column or ()) > 1 else {}
    changes |= overrides(args) | ({"fitting.max_calls": args.max_calls} if args.max_calls else {})
    config = Config.load(args.config or "cpu", changes)

    task = task.reading(config.text.form())
    declared = [] if args.labels is None else read_label_specs(args.labels, console.say)
    options, known = replace(table_options(args), form=task.form), [spec.label for spec in declared]
    examples, validation = (
        None if path is None else read_rows(task, path, options, console.say, known)
        for path in (args.examples, args.validation)
    )
    unlabelled = [] if args.unlabelled is None else read_unlabelled(args.unlabelled, options)
    if args.config is None:
        preset, why = choose_preset(config.model, changes, needs_llm=task.needs_llm(bool(unlabelled)))
        console.say(why)
        config = Config.load(preset, changes)
    if examples and len(names := examples.text_columns) > 1:  # The flags may have given their numbers.
        config = config.updated({"text.columns": names} | overrides(args))

    async def fit(progress: Progress) -> Classifier:
        classifier = await Classifier.fit(
            examples or (),
            config=config,
            label_set=declared,
            choices=None if task.shares_labels else (),
            validation=validation,
            hold_out=args.hold_out,
            unlabelled=unlabelled,
            multi_label=args.multi_label,
            progress=progress,
            columns=_columns(args, examples) if examples else None,
            open_backend=args.open_backend,
        )
        await classifier.aclose()
        return classifier

    classifier = complete(fit)
    classifier.save(destination)
    console.show(classifier.summary)
    console.say(f"Saved the classifier in {args.out}.")
    return exit_status(classifier)


def _columns(args: argparse.Namespace, table: Labelled) -> "Columns":
    """Those that were named. One that has only a position says nothing about another table."""
    from ucpof import Columns

    texts = tuple(args.text_column or ())
    if len(texts) == 1:
        texts = () if is_unnamed(table.text_columns[0]) else table.text_columns
    label = table.label_column if args.label_column and not is_unnamed(table.label_column) else None
    return Columns(texts, label or None, args.label_separator)
