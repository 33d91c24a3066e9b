"""`ucpof export`: write a classifier without its language model, for ONNX Runtime."""

import argparse
from functools import partial

from ucpof.cli import console
from ucpof.cli.files import complete, exit_status
from ucpof.cli.options import Commands, add_folder, add_set_option, overrides


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser(
        "export",
        help="write a small copy that runs without torch",
        description="Write the classifier without its language model, for ONNX Runtime. Every command that "
        "only reads a classifier opens the copy, and its model.onnx and tokenizer.json also work alone.",
    )
    add_folder(parser)
    parser.add_argument("--out", metavar="DIR2", required=True, help="the folder to write")
    parser.add_argument(
        "--int8", action="store_true", help="quantize: smaller and faster, a few answers change"
    )
    parser.add_argument(
        "--with-examples",
        action="store_true",
        help="keep the examples, for explain to show",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace a classifier that is in DIR2")
    add_set_option(parser, "embedder.path=FOLDER")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from ucpof import export_classifier

    export = partial(
        export_classifier,
        int8=args.int8,
        with_examples=args.with_examples,
        overwrite=args.overwrite,
        overrides=overrides(args),
    )
    classifier = complete(lambda progress: export(args.folder, args.out, progress=progress))
    console.show(classifier.summary)
    console.say(f"Saved the export in {args.out}.")
    return exit_status(classifier)
