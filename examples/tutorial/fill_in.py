"""Fills in a sheet's correct_label from the answer key, in place of a person: python fill_in.py SHEET.xlsx"""

import csv
import sys
from pathlib import Path

from openpyxl import load_workbook

with Path(__file__).with_name("answer_key.csv").open(encoding="utf-8") as file:
    answers = {row["id"]: row["label"] for row in csv.DictReader(file)}

book = load_workbook(sys.argv[1])
header, *rows = book.active.rows
for row in rows:
    cells = {name.value: cell for name, cell in zip(header, row, strict=True)}
    cells["correct_label"].value = answers[str(cells["id"].value)]
book.save(sys.argv[1])
