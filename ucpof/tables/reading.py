"""Finds an input's format and hands it to the reader for that."""

import codecs
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ucpof.errors import InputError
from ucpof.tables.detect.dialect import Dialect, find_dialect
from ucpof.tables.detect.file_format import check_lines, declared_format, refuse_structured
from ucpof.tables.formats.csv_reader import read_csv
from ucpof.tables.formats.json_reader import is_json, read_json
from ucpof.tables.formats.lines_reader import is_fasttext, labels_fill_cells, read_lines
from ucpof.tables.formats.mail import read_mail
from ucpof.tables.formats.parquet import read_parquet
from ucpof.tables.formats.text_file import TextFile
from ucpof.tables.formats.xlsx import read_xlsx
from ucpof.tables.options import Notify, TableOptions
from ucpof.tables.source import Source, StrPath, open_source
from ucpof.tables.table import Table, excerpt


@contextmanager
def open_table(path: StrPath, options: TableOptions, notify: Notify) -> Iterator[Table]:
    """Streams the rows of a file, or of standard input for `-`. Look at each row's `problem`."""
    with open_source(path) as source, read_table(source, options, notify) as table:
        yield table


@contextmanager
def read_table(source: Source, options: TableOptions, notify: Notify) -> Iterator[Table]:
    with ExitStack() as stack:
        kind = options.format or declared_format(source)
        if kind == "xlsx":
            yield read_xlsx(source, options, notify, stack)
        elif kind == "parquet":
            yield read_parquet(source, stack)
        elif kind == "mail":
            yield read_mail(source, options.encoding, stack)
        else:
            yield _read_text(source, TextFile(source, options, notify, stack), kind, options, notify)


def _read_text(
    source: Source, file: TextFile, kind: str | None, options: TableOptions, notify: Notify
) -> Table:
    lines = [line.strip() for line in file.sample if line.strip()]
    if not options.format:
        refuse_structured(file.name, file.sample)
    if kind in ("json", "jsonl") or (kind != "lines" and not options.format and _looks_like_json(lines)):
        return read_json(file, options, notify, line_a_row=kind == "jsonl")
    dialect = None if kind == "lines" else find_dialect(file.sample, options, "," if kind == "csv" else "\t")
    if dialect and (options.format or options.separator or _is_table(file.name, dialect, lines, bool(kind))):
        table = read_csv(file, dialect, options, notify)
    else:
        if not (kind or is_fasttext(lines)):
            check_lines(source)
        table = read_lines(file, options, notify)
    table.from_spreadsheet = codecs.lookup(file.encoding).name != "utf-8"
    return table


def _looks_like_json(lines: list[str]) -> bool:
    if not lines or lines[0][0] not in "[{":
        return False
    return is_json(lines[0]) or bool(re.match(r'[\[{]$|(\[\s*)?\{\s*"|\[\s*"', lines[0]))


def _is_table(name: str, dialect: Dialect, lines: list[str], declared: bool) -> bool:
    """Where no extension declares a table, only strong signs make one: lines of prose have commas too."""
    if dialect.named:
        return True
    if is_fasttext(lines):
        ragged = dialect.regular < 1 and not any(f'{dialect.separator}"' in line for line in lines)
        label_and_text = dialect.width == 2 and (ragged or (dialect.separator == "\t" and not declared))
        if dialect.width == 1 or label_and_text or not labels_fill_cells(lines, dialect.separator):
            return False
    elif dialect.may_be_punctuation and declared:
        raise InputError(
            f"{name}: is the {dialect.separator!r} in {excerpt(lines[-1])} a separator or part of the text? "
            f"Pass --separator {dialect.separator!r} to split there, or --format lines to keep lines whole."
        )
    if declared or dialect.width == 1 or dialect.may_be_punctuation:
        return declared
    if dialect.separator == "\t":
        return dialect.regular >= 0.9
    return dialect.regular == 1 and len(lines) > 2 and not dialect.spaced
