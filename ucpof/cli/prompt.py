"""`ucpof prompt`: print a prompt exactly as the model gets it."""

import argparse

from ucpof.cli import console
from ucpof.cli.files import complete, load_classifier
from ucpof.cli.options import Commands, add_folder, add_set_option


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("prompt", help="print the exact prompt for a text")
    add_folder(parser)
    parser.add_argument("--text", default="Your text goes here.", help="the text to put in the prompt")
    parser.add_argument("--reflection", action="store_true", help="print the prompt with neighbors")
    add_set_option(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    classifier = load_classifier(args)
    console.show(complete(lambda _: classifier.prompt(args.text, reflection=args.reflection), classifier))
    return 0
