"""The `ucpof` command. A command's module imports what is heavy only when it runs."""

import argparse
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from ucpof.cli import console
from ucpof.errors import BackendError, UcpofError

if TYPE_CHECKING:
    from ucpof.llm.backends import OpenBackend

_COMMANDS = (
    *("ui", "fit", "classify", "explain", "info", "evaluate", "tune", "trace"),
    *("suggest", "review", "add", "refit", "labels", "history", "rollback", "compare"),
    *("discover", "trends", "serve", "export", "audit", "prompt"),
)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        console.show(f"ucpof {version('ucpof')}")
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ucpof",
        description="Sort texts into your own labels from a few examples, with or without a language model.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in _COMMANDS:
        import_module(f"ucpof.cli.{name}").add_parser(commands)
    for command in commands.choices.values():
        command.allow_abbrev = False  # A later flag would break a script that shortened another.
    return parser


def main(arguments: Sequence[str] | None = None, open_backend: "OpenBackend | None" = None) -> int:
    try:
        try:
            args = _parser().parse_args(arguments, argparse.Namespace(open_backend=open_backend))
        finally:
            console.flush()
        with console.attached():
            return int(args.run(args))
    except UcpofError as error:
        console.say(f"error: {error}")
        return 3 if isinstance(error, BackendError) else 2
    except KeyboardInterrupt:
        console.say("Stopped.")
        return 130
    except BrokenPipeError:  # The reader has seen enough, as `head` does.
        return 141
