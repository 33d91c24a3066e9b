"""`ucpof compare`: run two versions or folders on the same labelled rows."""

import argparse

from ucpof.cli import console
from ucpof.cli.files import complete
from ucpof.cli.options import Commands, add_set_option, add_table_options, overrides, table_options
from ucpof.data.labels import as_label
from ucpof.data.texts import excerpt

_SHOWN = 10


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("compare", help="say which answers a change fixed and broke")
    parser.add_argument("old", metavar="OLD", help="a classifier's folder, or one version as DIR@VERSION")
    parser.add_argument("new", metavar="NEW", help="another one")
    parser.add_argument("labelled", metavar="LABELLED", help="a table of texts and their right labels")
    parser.add_argument("--json", action="store_true", help="print it as JSON, with every changed answer")
    add_set_option(parser)
    add_table_options(parser, labelled=True, choices=True)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from ucpof import Classifier

    old, new = (
        Classifier.load(path, overrides(args), open_backend=args.open_backend)
        for path in (args.old, args.new)
    )
    table = new.read(args.labelled, table_options(args), console.say)
    found = complete(lambda progress: new.compare(old, table, progress=progress))
    if args.json:
        console.show_json(found.to_dict())
        return 0
    for name, rows in ("Fixed", found.fixed), ("Broken", found.broken):
        if rows:
            console.show(
                f"{name}:" if len(rows) <= _SHOWN else f"{name}, the first {_SHOWN} of {len(rows):,}:"
            )
            for row in rows[:_SHOWN]:
                console.show(f"  {excerpt(row.text)}: {as_label(row.before)} -> {as_label(row.after)}")
    console.show(found.summary)
    return 0
