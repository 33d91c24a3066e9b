"""Looks for texts in the bytes of a folder, whichever part may hold them."""

import random
from pathlib import Path

from tests.sample_data import LABELS, TEXTS


def holding(folder, *contents):
    """The names of the files that have any of them."""
    wanted = [each.encode() if isinstance(each, str) else each for each in contents]
    files = (file for file in Path(folder).rglob("*") if file.is_file())
    return {
        file.name.partition("-")[0] for file in files if any(each in file.read_bytes() for each in wanted)
    }


def marked(kind, count):
    """Texts of each label in turn, which start with a word that no other text has, and their labels."""
    generator = random.Random(kind)
    rows = [(at % 3) * 10 + generator.randrange(10) for at in range(count)]
    others = [row - row % 10 + generator.randrange(10) for row in rows]
    texts = [f"zq{kind}{at}zq {TEXTS[row]}, {TEXTS[others[at]]}" for at, row in enumerate(rows)]
    return texts, [LABELS[row] for row in rows]
