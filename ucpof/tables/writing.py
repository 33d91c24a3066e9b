"""Writes a table in the format that its extension names. The file appears whole or not at all."""

import gzip
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, cast

from ucpof.errors import InputError
from ucpof.system.extras import import_extra
from ucpof.system.retrieval_package import atomic_file
from ucpof.tables.detect.file_format import SUFFIXES
from ucpof.tables.formats.parquet import write_parquet
from ucpof.tables.formats.text_writers import write_csv, write_json, write_jsonl
from ucpof.tables.formats.xlsx import write_xlsx
from ucpof.tables.options import Notify, ignore
from ucpof.tables.schema import Schema, Values
from ucpof.tables.source import StrPath

Writer = Callable[[IO[bytes], Schema, Iterable[Values], Notify], None]

WRITERS: dict[str, Writer] = {
    "jsonl": write_jsonl,
    "json": write_json,
    "csv": write_csv,
    "tsv": partial(write_csv, separator="\t"),
    "parquet": write_parquet,
    "xlsx": write_xlsx,
}


def write_table(
    path: StrPath,
    columns: Sequence[str],
    rows: Iterable[Values],
    *,
    overwrite: bool,
    notify: Notify = ignore,
    form: Sequence[str] | None = None,
) -> None:
    """Writes a table that fits in memory, for a person to open: CSV gets the mark that Excel looks for.

    With `form`, a workbook is laid out for filling in, and offers these labels.
    """
    out = Path(path)
    check_output(out, overwrite=overwrite)
    kept = [{column: values.get(column) for column in columns} for values in rows]
    schema = Schema.of(columns)
    schema.bom = True
    for values in kept:
        schema.see(values)
    with drafted(out) as file:
        if form is not None and output_format(out) == "xlsx":
            from ucpof.tables.formats.form import Form  # It imports openpyxl.

            write_xlsx(file, schema, kept, notify, Form(columns, kept, form))
        else:
            write_rows(file, out, schema, kept, notify)
        check_output(out, overwrite=overwrite)


def output_format(out: Path) -> str:
    name = out.name.lower()
    kind = SUFFIXES.get(Path(name.removesuffix(".gz")).suffix)
    if kind is None or (name.endswith(".gz") and kind in ("parquet", "xlsx")):
        raise InputError(
            f"{out}: the extension must name a format: .jsonl, .json, .csv or .tsv (each also with .gz), "
            ".parquet or .xlsx."
        )
    if kind == "parquet":
        import_extra("pyarrow.parquet", "parquet")
    return kind


def check_output(out: Path, *, overwrite: bool) -> None:
    output_format(out)
    with _explained(out):
        if not out.parent.is_dir():
            raise InputError(f"Cannot write {out}: there is no folder {out.parent}. Create it first.")
        if out.exists() and not out.is_file():
            raise InputError(f"Cannot write {out}: it is a folder or a device. Name a file.")
        if out.exists() and not overwrite:
            raise InputError(f"{out} exists. Pass --overwrite to replace it, or choose another name.")


@contextmanager
def drafted(out: Path, draft: Path | None = None) -> Iterator[IO[bytes]]:
    """The block writes a draft, which then becomes `out` in one step."""
    with _explained(out), atomic_file(out, draft) as file:
        yield file


def write_rows(file: IO[bytes], out: Path, schema: Schema, rows: Iterable[Values], notify: Notify) -> None:
    """In the format that the name `out` asks for."""
    writer = WRITERS[output_format(out)]
    if out.suffix.lower() == ".gz":
        with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as packed:
            writer(cast(IO[bytes], packed), schema, rows, notify)
    else:
        writer(file, schema, rows, notify)
    file.flush()


@contextmanager
def _explained(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        hint = " Is it open in another program?" if isinstance(error, PermissionError) else ""
        raise InputError(f"Cannot write {out}: {error.strerror or error}.{hint}") from None
