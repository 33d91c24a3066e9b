"""Makes table files with other code than ucpof's, and reads them with ucpof."""

import csv
import io

import openpyxl
import pytest

from ucpof.errors import InputError
from ucpof.tables import TableOptions, open_table, read_labelled, read_texts

HEADER = ["id", "text", "label"]
ROWS = [
    ["007", "My parcel, sadly, never came", "shipping"],
    ["008", 'The "blue" invoice is wrong; twice', "billing"],
    ["009", "Café login fails\non my phone", "account"],
    ["010", "Where is my order now", "shipping"],
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def delimited(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return saved(book)


def saved(book):
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def parquet(table):
    import pyarrow.parquet

    file = io.BytesIO()
    pyarrow.parquet.write_table(table, file)
    return file.getvalue()


class Reader:
    """Saves content under a name and reads it. `notices` collects what ucpof says meanwhile."""

    def __init__(self, folder):
        self.folder = folder
        self.notices = []

    def save(self, name, content):
        path = self.folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def rows(self, name, content, **options):
        with open_table(self.save(name, content), TableOptions(**options), self.notices.append) as table:
            return list(table)

    def values(self, name, content, **options):
        rows = self.rows(name, content, **options)
        assert [row.problem for row in rows if row.problem] == []
        return [row.values for row in rows]

    def pairs(self, name, content, **options):
        found = read_labelled(self.save(name, content), TableOptions(**options), self.notices.append)
        return [(row.text, row.label) for row in found.rows]

    def texts(self, name, content, **options):
        return read_texts(self.save(name, content), TableOptions(**options), self.notices.append)

    def refusal(self, name, content, **options):
        with pytest.raises(InputError) as caught:
            self.pairs(name, content, **options)
        return str(caught.value)

    def said(self, words):
        return any(words in notice for notice in self.notices)
