"""Which format a file has, by its first bytes and its extension. One that is not read is refused by name."""

import re

from ucpof.errors import InputError
from ucpof.tables.formats.mail import EML_START, MBOX_START
from ucpof.tables.options import FORMATS
from ucpof.tables.source import Source

SUFFIXES = {f".{kind}": kind for kind in FORMATS if kind not in ("lines", "mail")}
SUFFIXES |= {".tab": "tsv", ".ndjson": "jsonl", ".pq": "parquet"}

_EXPORT = "Export the table as CSV"
_MAIL_SUFFIXES = (".mbox", ".mbx", ".eml")
_LINES_SUFFIX = re.compile(r"|\.(txt|text|log|lst|list|labels|names|train|dev|valid|val|test|.*[^a-z].*)")
_SIGNATURES = {rb"PAR1[\x00-\x1f]": "parquet", rb"PK\x03\x04": "xlsx", MBOX_START: "mail", EML_START: "mail"}
_BINARY = {
    rb"\xd0\xcf\x11\xe0": (
        "an old (.xls), Outlook or password-protected Office file. Save it as plain .xlsx or CSV"
    ),
    rb"%PDF-": f"a PDF document. {_EXPORT}",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": f"an image. {_EXPORT}",
    rb"SQLite format 3\0": f"a database. {_EXPORT}",
    rb"ARROW1|\xff\xff\xff\xff|Obj\x01|\x89HDF|\x93NUMPY|\x80[\x02-\x05]": (
        "an Arrow, Avro, HDF5, NumPy or pickle file. Save it as Parquet or CSV"
    ),
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|\x1f\x8b|(?s:.{257})ustar[\0 ]": "an archive. Unpack it",
    rb"version https://git-lfs": "only a Git LFS pointer. Fetch the real file with `git lfs pull`",
}
# What each is called, its extensions, and how it begins under another name.
_STRUCTURED = (
    (
        "HTML or XML",
        "html htm xml xliff tmx rss",
        r"(?i:<(!doctype |html|\?xml))|<[\w:.-]+( [^<>\n]*)?>\s*\n\s*<",
    ),
    (
        "YAML",
        "yaml yml",
        r"%YAML|(---\n|#.*\n|[\w-]+:( \S+)?\n)*( *- [\w-]+:( .*)?\n +[\w-]+:)|([\w-]+:\n +- )",
    ),
    ("TOML or INI", "toml ini cfg", r"(#.*\n)*\[\[?[\w. -]+\]\]?\n[\w-]+ ?= ?"),
    ("Markdown", "md markdown", r'([^"\n]*\n){0,5}[^"\n|]*\|.*\n\|? *:?-{3,}:? *\|[-|: ]*\n'),
    ("SQL", "sql", r"((--|/\*|SET |PRAGMA |BEGIN).*\n)*(INSERT INTO|CREATE TABLE|DROP TABLE) "),
    ("ARFF", "arff", r"(%.*\n)*(?i:@relation) "),
    ("CoNLL", "conll conllu", r"# (sent_id|newdoc)\b|-DOCSTART-"),
    ("a subtitle file", "srt vtt", r"WEBVTT|\d+\n[\d:,.]+ --> "),
    ("a calendar or an address book", "ics vcf", r"BEGIN:V(CALENDAR|CARD)"),
    ("a bibliography", "bib ris nbib", r"@\w+\{[^\s,]+,\n|TY  - |PMID- "),
    ("a document", "rtf doc docx odt pptx epub", r"\{\\rtf"),
    ("a spreadsheet of another kind than .xlsx", "ods numbers xlsb", r"(?!)"),
    ("an Outlook file", "msg pst ost", r"!BDN"),
)


def declared_format(source: Source) -> str | None:
    """The format that the first bytes or the extension give away."""
    if not (start := source.start(2**14)):
        return "lines"
    for what, suffixes, _ in _STRUCTURED:
        if source.suffix[1:] in suffixes.split():
            raise InputError(f"{source.name} is {what}, which ucpof does not read. {_EXPORT}.")
    for signature, kind in _SIGNATURES.items():
        if re.match(signature, start):
            return kind
    for signature, what in _BINARY.items():
        if re.match(signature, start):
            raise InputError(f"{source.name} is {what}.")
    return "mail" if source.suffix in _MAIL_SUFFIXES else SUFFIXES.get(source.suffix)


def refuse_structured(name: str, lines: list[str]) -> None:
    """By the first lines of a text file."""
    start = "".join(line.rstrip()[:500] + "\n" for line in lines[:50] if line.strip()).lstrip()
    if start.startswith("```"):
        raise InputError(f"{name} begins with a Markdown code fence. Remove the ``` lines around it.")
    if "\0" in start and re.search("[\x01-\x08]", start) and re.search("[\udc80-\udcff]", start):
        raise InputError(f"{name} is not a text file. {_EXPORT}.")
    for what, _, signature in _STRUCTURED:
        if re.match(signature, start):
            raise InputError(f"{name} is {what}, which ucpof does not read. {_EXPORT}.")


def check_lines(source: Source) -> None:
    """Any file can be cut into lines, so that is done only where the name promises no other format."""
    if not _LINES_SUFFIX.fullmatch(source.suffix):
        raise InputError(
            f"{source.name}: ucpof does not know the format {source.suffix}. {_EXPORT}. If it is plain text "
            "and each line stands for itself, end its name in .txt."
        )
