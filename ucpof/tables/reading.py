"""Finds an input's format and hands it to the reader for that."""

import codecs
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ucpof.errors import InputError
from ucpof.tables.detect.dialect import Dialect, find_dialect
from ucpof.tables.formats.csv_reader import read_csv
from ucpof.tables.formats.json_reader import is_json, read_json
from ucpof.tables.formats.lines_reader import is_fasttext, labels_fill_cells, read_lines
from ucpof.tables.formats.parquet import read_parquet
from ucpof.tables.formats.text_file import TextFile
from ucpof.tables.formats.xlsx import read_xlsx
from ucpof.tables.options import FORMATS, Notify, TableOptions
from ucpof.tables.source import Source, StrPath, open_source
from ucpof.tables.table import Table, excerpt

SUFFIXES = {f".{kind}": kind for kind in FORMATS if kind != "lines"}
SUFFIXES |= {".tab": "tsv", ".ndjson": "jsonl", ".pq": "parquet"}

_SIGNATURES = {rb"PAR1[\x00-\x1f]": "parquet", rb"PK\x03\x04": "xlsx"}
_NOT_TABLES = {
    rb"\xd0\xcf\x11\xe0": "an old (.xls) or password-protected Office file. Save it as plain .xlsx or CSV",
    rb"%PDF-": "a PDF document. Export the table as CSV",
    rb"\x89PNG|\xff\xd8\xff": "an image. Export the table as CSV",
    rb"SQLite format 3\0": "a database. Export the table as CSV",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|\x1f\x8b|(?s:.{257})ustar[\0 ]": (
        "an archive. Unpack it"
    ),
    rb"(?i)\s*<(!doctype html|html|\?xml)": "an HTML or XML page. Export the table as CSV",
    rb"version https://git-lfs": "only a Git LFS pointer. Fetch the real file with `git lfs pull`",
}


@contextmanager
def open_table(path: StrPath, options: TableOptions, notify: Notify) -> Iterator[Table]:
    """Streams the rows of a file, or of standard input for `-`. Look at each row's `problem`."""
    with open_source(path) as source, read_table(source, options, notify) as table:
        yield table


@contextmanager
def read_table(source: Source, options: TableOptions, notify: Notify) -> Iterator[Table]:
    with ExitStack() as stack:
        kind = options.format or _declared_format(source)
        if kind == "xlsx":
            yield read_xlsx(source, options, notify, stack)
        elif kind == "parquet":
            yield read_parquet(source, stack)
        else:
            yield _read_text(TextFile(source, options, notify, stack), kind, options, notify)


def _declared_format(source: Source) -> str | None:
    """The format that the first bytes or the extension give away."""
    start = source.start(512)
    if not start:
        return "lines"
    for signature, kind in _SIGNATURES.items():
        if re.match(signature, start):
            return kind
    for signature, what in _NOT_TABLES.items():
        if re.match(signature, start):
            raise InputError(f"{source.name} is {what}.")
    return SUFFIXES.get(source.suffix)


def _read_text(file: TextFile, kind: str | None, options: TableOptions, notify: Notify) -> Table:
    lines = [line.strip() for line in file.sample if line.strip()]
    if lines and lines[0].startswith("```") and options.format != "lines":
        raise InputError(f"{file.name} begins with a Markdown code fence. Remove the ``` lines around it.")
    if kind in ("json", "jsonl") or (kind != "lines" and not options.format and _looks_like_json(lines)):
        return read_json(file, options, notify, line_a_row=kind == "jsonl")
    dialect = None if kind == "lines" else find_dialect(file.sample, options, "," if kind == "csv" else "\t")
    if dialect and (options.format or options.separator or _is_table(file.name, dialect, lines, bool(kind))):
        table = read_csv(file, dialect, options, notify)
    else:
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
