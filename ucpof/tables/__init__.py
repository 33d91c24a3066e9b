"""Reads and writes tables as people save them. Heavy libraries are imported only for their own format."""

from ucpof.tables.detect.columns import find_text_columns, row_text
from ucpof.tables.labels.label_specs import read_label_specs
from ucpof.tables.labels.labelled import Labelled, read_labelled
from ucpof.tables.names import ANSWER_COLUMNS, CORRECT_LABEL, answer_prefix
from ucpof.tables.options import TableOptions
from ucpof.tables.reading import open_table
from ucpof.tables.table import Row, Table
from ucpof.tables.unlabelled import read_texts
from ucpof.tables.writing import write_table

__all__ = [
    "ANSWER_COLUMNS",
    "CORRECT_LABEL",
    "Labelled",
    "Row",
    "Table",
    "TableOptions",
    "answer_prefix",
    "find_text_columns",
    "open_table",
    "read_label_specs",
    "read_labelled",
    "read_texts",
    "row_text",
    "write_table",
]
