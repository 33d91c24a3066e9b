"""`ucpof prompt`: print a prompt exactly as the model gets it."""

import argparse

from ucpof.cli import console
from ucpof.cli.options import Commands, add_folder, add_set_option, overrides


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("prompt", help="print the exact prompt for a text")
    add_folder(parser)
    parser.add_argument("--text", default="Your text goes here.", help="the text to put in the prompt")
    parser.add_argument("--reflection", action="store_true", help="print the prompt with neighbors")
    add_set_option(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    import asyncio

    from ucpof.classifier import Classifier
    from ucpof.storage.folder import read_folder

    fitted = read_folder(args.folder).with_overrides(overrides(args))

    async def write() -> str:
        async with Classifier(fitted, open_backend=args.open_backend) as classifier:
            return await classifier.prompt(args.text, reflection=args.reflection)

    console.show(asyncio.run(write()))
    return 0
