"""The flags that several commands share."""

import argparse
import re
import tomllib
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from ucpof.errors import ConfigError
from ucpof.tables.options import FORMATS, TableOptions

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


def count(text: str, minimum: int = 1) -> int:
    if not text.isdecimal() or int(text) < minimum:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of {minimum} or more")
    return int(text)


def port(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**16):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port between 0 and 65535")
    return int(text)


def add_max_calls_option(parser: "argparse._ActionsContainer", effect: str, minimum: int = 1) -> None:
    parser.add_argument(
        "--max-calls",
        type=lambda text: count(text, minimum),
        metavar="N",
        help=f"call a model server at most N times; {effect}",
    )


def share(text: str) -> float:
    """`0.05` or `5%`."""
    if found := re.fullmatch(r"\s*(\d*\.?\d+(?:[eE]-?\d+)?)\s*(%?)\s*", text):
        value = float(found[1]) / (100 if found[2] else 1)
        if value <= 1:
            return value
    raise argparse.ArgumentTypeError(f"{text!r} is not a share between 0 and 1; write 5 in 100 as 0.05 or 5%")


def add_table_options(parser: argparse.ArgumentParser, *, labelled: bool, choices: bool = False) -> None:
    group = parser.add_argument_group("reading the table (each is found out if left out)")
    group.add_argument(
        "--text-column",
        action="append",
        metavar="COLUMN",
        help="the text's column, by name, number or a path such as data.text; repeat it to join several",
    )
    if labelled:
        group.add_argument(
            "--label-column",
            action="append",
            metavar="COLUMN",
            help="the label's column, likewise; for multi-label, repeat it to name columns of 0 and 1",
        )
        group.add_argument(
            "--label-separator",
            metavar="CHAR",
            help="for multi-label: what joins the labels in a cell, such as ';' or space",
        )
    if choices:
        group.add_argument(
            "--choices-column",
            action="append",
            metavar="COLUMN",
            help="for multiple choice: the column with each row's list of choices, or one column a choice",
        )
    group.add_argument("--format", type=str.lower, choices=FORMATS, help="the input's format")
    group.add_argument("--sheet", help="name or number of the sheet in a workbook")
    group.add_argument("--encoding", help="such as utf-8, cp1252 or gb18030")
    group.add_argument("--separator", metavar="CHARACTER", help="what separates cells, such as ';' or tab")
    group.add_argument(
        "--header", action=argparse.BooleanOptionalAction, help="whether the first row names the columns"
    )
    lines = partial(count, minimum=0)
    group.add_argument("--skip-rows", type=lines, default=0, metavar="N", help="leave out the first N lines")


def table_options(args: argparse.Namespace) -> TableOptions:
    label_columns = tuple(getattr(args, "label_column", None) or ())
    return TableOptions(
        text_columns=tuple(args.text_column or ()),
        label_column=label_columns[-1] if label_columns else None,
        label_columns=label_columns,
        label_separator=getattr(args, "label_separator", None),
        format=args.format,
        sheet=args.sheet,
        encoding=args.encoding,
        separator=args.separator,
        header=args.header,
        skip_rows=args.skip_rows,
        choices_columns=tuple(getattr(args, "choices_column", None) or ()),
    )
