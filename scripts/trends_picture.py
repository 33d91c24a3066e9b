"""Takes the manual's picture of a trends report: python -m scripts.trends_picture

The tutorial's tickets get made-up dates. The fit lacks one label, whose tickets begin in the last two weeks.
"""

import csv
import random
import tempfile
from contextlib import chdir
from datetime import date, timedelta
from pathlib import Path

from scripts.pictures import ROOT, rows
from tests.web.browser import chromium
from ucpof.cli import main as ucpof

NEW = "faulty_item"


def write(name: str, table: list[tuple[object, ...]]) -> None:
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(table)


def main() -> None:
    key, generator = {row["id"]: row["label"] for row in rows("answer_key.csv")}, random.Random(0)
    examples = [(row["text"], key[row["id"]]) for row in rows("next_week.csv") if key[row["id"]] != NEW]
    tickets = [
        (date(2026, 3, 29) - timedelta(age), row["text"])
        for row in rows("export.csv") * 4
        for age in [
            int(generator.triangular(0, 14, 0) if key[row["id"]] == NEW else generator.uniform(0, 42))
        ]
    ]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write("examples.csv", [("text", "label"), *examples])
        write("month.csv", [("created", "text"), *sorted(tickets)])
        for command in (
            "fit examples.csv --out tickets --config fast --set embedder.finetune=false",
            "classify tickets month.csv --out answers.csv",
            "trends answers.csv --classifier tickets --report trends.html",
        ):
            assert not ucpof(command.split())
        with chromium() as browser:
            page = browser.new_page(viewport={"width": 1100, "height": 1080})
            page.goto(Path("trends.html").resolve().as_uri())
            page.screenshot(path=ROOT / "docs/trends.png")


if __name__ == "__main__":
    main()
