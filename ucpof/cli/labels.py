"""`ucpof labels`: rename, merge, remove, split and describe a classifier's labels."""

import argparse
import re
import shlex
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ucpof.cli import console
from ucpof.cli.files import advise_refit, complete, load_classifier
from ucpof.cli.options import Commands, add_folder, add_set_option, count
from ucpof.data.labels import Label

if TYPE_CHECKING:
    from ucpof import Classifier


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("labels", help="rename, merge, remove, split or describe labels")
    add_folder(parser)
    actions = parser.add_subparsers(title="changes", dest="change", metavar="CHANGE", required=True)
    add = partial(actions.add_parser, allow_abbrev=False)
    rename = add("rename", help="give a label another name; no answer changes")
    rename.add_argument("old", metavar="OLD")
    rename.add_argument("new", metavar="NEW")
    merge = add("merge", help="make one label of several")
    merge.add_argument("labels", metavar="LABEL", nargs="+")
    merge.add_argument("--into", metavar="NAME", required=True, help="one of them, or a new name")
    remove = add("remove", help="remove a label; its texts then fit no label")
    remove.add_argument("label", metavar="NAME")
    update = add("update", help="take names, descriptions and groups from a file")
    update.add_argument("file", metavar="FILE", help="as for fit --labels; an empty cell keeps, and - clears")
    for each in rename, merge, remove, update:
        each.add_argument("--dry-run", action="store_true", help="only say what would change")
        each.set_defaults(run=run)
    split = add("split", help="write a sheet of a label's texts, grouped by what they say")
    split.add_argument("label", metavar="NAME")
    split.add_argument("--out", metavar="SHEET", required=True, help="the sheet to write, such as split.xlsx")
    split.add_argument("--overwrite", action="store_true", help="replace that file")
    split.add_argument("--count", type=partial(count, minimum=2), metavar="N", help="how many parts")
    split.set_defaults(run=run_split)
    for each in actions.choices.values():
        add_set_option(each)


def run(args: argparse.Namespace) -> int:
    import warnings

    from ucpof.tables.labels.label_specs import read_label_specs

    classifier = load_classifier(args)
    before = classifier.fitted
    if not args.dry_run:
        classifier.claim(args.folder, overwrite=True)
    if args.change == "rename":
        work = partial(classifier.rename_label, args.old, _typed(args.new, classifier))
    elif args.change == "merge":
        work = partial(classifier.merge_labels, args.labels, _typed(args.into, classifier))
    elif args.change == "remove":
        work = partial(classifier.remove_label, args.label)
    else:
        work = partial(classifier.update_labels, read_label_specs(args.file, console.say))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # The notes say the same.
        notes = complete(lambda progress: work(dry_run=args.dry_run, progress=progress), classifier)
    if classifier.fitted is not before:
        classifier.save(args.folder, with_overrides=False)
    console.show(notes)
    advise_refit(classifier, args.folder)
    return 0


def _typed(name: str, classifier: "Classifier") -> Label:
    """Among whole numbers, a new label is one too."""
    numbered = all(type(label) is int for label in classifier.labels)
    return int(name) if numbered and re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) else name


def run_split(args: argparse.Namespace) -> int:
    from collections import Counter

    from ucpof.tables import CORRECT_LABEL, write_table
    from ucpof.tables.names import PROPOSED_LABEL
    from ucpof.tables.writing import check_output

    classifier, out = load_classifier(args), Path(args.out).expanduser()
    check_output(out, overwrite=args.overwrite)
    sheet = complete(
        lambda progress: classifier.split_label(args.label, args.count, progress=progress), classifier
    )
    write_table(
        out, sheet.columns, sheet.rows, overwrite=args.overwrite, notify=console.say, form=sheet.dropdown
    )
    parts = Counter(row[PROPOSED_LABEL] for row in sheet.rows)
    console.show_table(("Proposed label", "Texts"), [(name, f"{size:,}") for name, size in parts.items()])
    command = shlex.join(["ucpof", "add", args.folder, args.out])
    console.say(
        f"Wrote {len(sheet.rows):,} rows to {args.out}. Fill in {CORRECT_LABEL} where a text should get "
        f"another label, and run `{command}`."
    )
    return 0
