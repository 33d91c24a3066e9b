"""banking77's requests inside mail and with typos, with `fast`, as ucpof reads them and as they are given.

python -m benchmarks.reading DATA
"""

import argparse
import asyncio
import random
import re
from pathlib import Path

from benchmarks.long_texts import load, right, tests
from benchmarks.mail_forms import FORMS
from ucpof import Classifier
from ucpof.cli.options import count
from ucpof.data.texts import LabelledRow
from ucpof.reading.reader import Reader

_KEYS = "qwertyuiop", "asdfghjkl", "zxcvbnm"


def with_typo(text: str, generator: random.Random) -> str:
    """In a word of four letters or more, one is swapped, dropped, doubled, or taken from the next key."""
    places = [at for word in re.finditer("[A-Za-z]{4,}", text) for at in range(word.start(), word.end() - 1)]
    if not places:
        return text
    at = generator.choice(places)
    one, other = text[at : at + 2]
    row = next(row for row in _KEYS if one.lower() in row)
    beside = [key for key in row if abs(row.index(key) - row.index(one.lower())) == 1]
    slips = other + one, other, one + one + other, generator.choice(beside) + other
    return text[:at] + generator.choice(slips) + text[at + 2 :]


def variants(rows: list[LabelledRow]) -> dict[str, list[str]]:
    generator = random.Random(0)
    older = [generator.choice([other.text for other in rows if other.label != row.label]) for row in rows]
    requests = [row.text.strip() for row in rows]
    found = {"Alone": requests, "One typo": [with_typo(text, generator) for text in requests]}
    found |= {name: list(map(form, range(len(rows)), requests, older)) for name, form in FORMS.items()}
    return found | {"Each sentence on a line": [re.sub(r"(?<=[.!?]) +", "\n", text) for text in requests]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds a folder for each set")
    parser.add_argument("--rows", type=count, help="if not all")
    parser.add_argument("--spare", action="store_true", help="score on spare training rows")
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="where the fit is kept")
    args = parser.parse_args()
    classifier, rows = load(args, "banking77"), tests(args, "banking77")
    as_given = Classifier(classifier.fitted.with_model(reader=Reader()))
    alone = None
    print("| | Accuracy, % | Share kept, % | Without reading, % |\n|---|---|---|---|")
    for name, texts in variants(rows).items():
        read, given = (asyncio.run(right(each, texts, rows)).mean() for each in (classifier, as_given))
        alone = alone or read
        print(f"| {name} | {100 * read:.1f} | {100 * read / alone:.1f} | {100 * given:.1f} |", flush=True)


if __name__ == "__main__":
    main()
