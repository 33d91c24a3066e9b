"""The flags of every command that reads a table."""

import argparse

from ucpof.tables.options import FORMATS, TableOptions


def add_table_options(parser: argparse.ArgumentParser, *, labelled: bool, choices: bool = False) -> None:
    group = parser.add_argument_group("reading the table (each is found out if left out)")
    group.add_argument(
        "--text-column",
        action="append",
        metavar="COLUMN",
        help="name or number of the column with the text; repeat it to join several",
    )
    if labelled:
        group.add_argument("--label-column", metavar="COLUMN", help="name or number of the label's column")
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
    group.add_argument("--skip-rows", type=_count, default=0, metavar="N", help="leave out the first N lines")


def table_options(args: argparse.Namespace) -> TableOptions:
    return TableOptions(
        text_columns=tuple(args.text_column or ()),
        label_column=getattr(args, "label_column", None),
        format=args.format,
        sheet=args.sheet,
        encoding=args.encoding,
        separator=args.separator,
        header=args.header,
        skip_rows=args.skip_rows,
        choices_columns=tuple(getattr(args, "choices_column", None) or ()),
    )


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)
