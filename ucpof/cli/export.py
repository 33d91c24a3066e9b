"""`ucpof export`: write a classifier without its language model, for ONNX Runtime."""

import argparse
from pathlib import Path

from ucpof.cli import console
from ucpof.cli.fit import exit_status
from ucpof.cli.options import Commands, add_folder, add_set_option, overrides
from ucpof.errors import FolderError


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
    parser.add_argument("--overwrite", action="store_true", help="replace a classifier that is in DIR2")
    add_set_option(parser, "embedder.path=FOLDER")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    import asyncio

    from ucpof.export.rules import prior_alone
    from ucpof.model.onnx_encoder import import_runtime
    from ucpof.storage.folder import check_writable, read_folder, read_manifest, write_new_fit
    from ucpof.system.extras import import_extra

    source = read_folder(args.folder).with_overrides(overrides(args))
    alone = prior_alone(source)
    if (manifest := read_manifest(args.out)) is not None:
        if Path(args.out).expanduser().samefile(Path(args.folder).expanduser()):
            raise FolderError(
                "An export cannot be refitted, so it may not replace its source. Give another --out."
            )
        if not args.overwrite:
            raise FolderError(f"{args.out} holds a classifier already. Pass --overwrite to replace it.")
    check_writable(args.out)
    import_runtime()
    import_extra("onnx", "onnx")

    from ucpof.export.exporting import export

    with console.progress() as progress:
        fitted = asyncio.run(export(source, alone, int8=args.int8, progress=progress))
    write_new_fit(fitted, args.out, manifest)
    console.show(fitted.current_summary)
    console.say(f"Saved the export in {args.out}.")
    return exit_status(fitted)
