"""The flags that several commands share."""

import argparse
import re
import tomllib
from typing import TYPE_CHECKING, Any, TypeAlias

from ucpof.errors import ConfigError

if TYPE_CHECKING:
    Commands: TypeAlias = argparse._SubParsersAction[argparse.ArgumentParser]
else:
    Commands = Any


def add_folder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a classifier's folder")


def add_set_option(parser: argparse.ArgumentParser, example: str = "model.device=cpu") -> None:
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help=f"change a setting, as in {example}"
    )


def overrides(args: argparse.Namespace) -> dict[str, Any]:
    found = {}
    for position, pair in enumerate(args.set, 1):
        key, equals, value = pair.partition("=")
        if not equals or not key.strip():
            raise ConfigError(f"--set number {position} must have the form KEY=VALUE, as in shots.count=5.")
        found[key.strip()] = _value(key.strip(), value.strip())
    return found


def _value(key: str, text: str) -> Any:
    """Plain words and numbers stay text, which the setting's own type converts. Lists and quotes are TOML."""
    if text.startswith(('"', "'")) or (
        text.startswith(("[", "{")) and key.count(".") < 2 and key != "prompt.task"
    ):
        try:
            return tomllib.loads(f"value = {text}")["value"]
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            if text[0] in "[{":
                raise ConfigError(f"--set {key}: the value is not valid TOML: {error}.") from None
    return text


def count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def share(text: str) -> float:
    """`0.05` or `5%`."""
    if found := re.fullmatch(r"\s*(\d*\.?\d+(?:[eE]-?\d+)?)\s*(%?)\s*", text):
        value = float(found[1]) / (100 if found[2] else 1)
        if value <= 1:
            return value
    raise argparse.ArgumentTypeError(f"{text!r} is not a share between 0 and 1; write 5 in 100 as 0.05 or 5%")
