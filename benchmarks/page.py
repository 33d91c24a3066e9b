"""Times the page in Chromium, on a large file with the real embedder, before and during a refit.

python -m benchmarks.page DATA [--texts 100000] [--keys 500] [--set embedder.finetune=false]

Each text is two of banking77's with the same label. A key's time runs from its event to the painted frame
that has the next text. The memory is the peak of `ucpof ui`, without the browser.
"""

import argparse
import csv
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from playwright.sync_api import Page

from tests.web.browser import chromium
from tests.web.running import Client

_TIMING = """
window.times = { next: [], saved: [] };
addEventListener("keydown", ({ key, timeStamp }) => {
  const shown = (id) => document.getElementById(id)?.textContent;
  const before = shown("text");
  const when = (name, done) => requestAnimationFrame(() =>
    done() ? setTimeout(() => times[name].push(performance.now() - timeStamp)) : when(name, done));
  if (key !== "Enter" || !before) return;
  when("next", () => shown("text") && shown("text") !== before);
  when("saved", () => shown("saved") === "Saved");
}, true);
"""
_PASTE = """(input, text) => {
  const clipboardData = new DataTransfer();
  clipboardData.setData("text", text);
  input.dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
}"""
# Between two labels. Both are quicker than a person, and the second leaves the refit some of the processor.
_PAUSE_MS, _PAUSE_IN_REFIT_MS = 100, 700


def make_texts(data: Path, count: int) -> dict[str, str]:
    by_label, texts, generator = dict[str, list[str]](), dict[str, str](), random.Random(0)
    with (data / "banking77/train.jsonl").open(encoding="utf-8") as file:
        for row in map(json.loads, file):
            by_label.setdefault(row["label"], []).append(" ".join(row["text"].split()))
    while len(texts) < count:
        label = generator.choice(list(by_label))
        texts[" ".join(generator.sample(by_label[label], 2))] = label
    return texts


@contextmanager
def started(folder: Path, arguments: Sequence[str]) -> Iterator[tuple[Client, int]]:
    command = [sys.executable, "-m", "ucpof", "ui", str(folder / "classifier"), "--port", "0", *arguments]
    environment = os.environ | {"UCPOF_CACHE": str(folder / "cache")}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            assert server.stdout
            yield Client(server.stdout.readline().split()[1]), server.pid
        finally:
            server.kill()


def label_one(page: Page, truth: dict[str, str], pause: int) -> None:
    """The page may leave out a sentence that it takes for boilerplate."""
    shown = page.locator("#text").inner_text()
    page.keyboard.insert_text(
        truth.get(shown) or next((truth[t] for t in truth if shown in t), "fits no label")
    )
    page.keyboard.press("Enter")
    page.wait_for_timeout(pause)


def report_keys(page: Page, name: str) -> None:
    page.wait_for_function("() => document.getElementById('saved').textContent === 'Saved'")
    page.wait_for_timeout(100)
    for what, title in ("next", "the next text"), ("saved", '"Saved"'):
        times = page.evaluate(f"times.{what}.splice(0)")
        median, high, most = np.percentile(times, [50, 95, 100])
        print(
            f"{name}, {len(times)} keys to {title}: median {median:.0f} ms, p95 {high:.0f}, most {most:.0f}"
        )


def peak_memory(pid: int) -> float:
    """In GB, as Linux counts it."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) * 1024 / 1e9


def run(page: Page, folder: Path, truth: dict[str, str], keys: int, flags: Sequence[str]) -> None:
    def since() -> str:
        return f"{time.perf_counter() - start:.1f} s"

    with (path := folder / "texts.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *enumerate(truth)])
    start = time.perf_counter()
    with started(folder, [str(path), *flags]) as (ui, pid):
        page.goto(ui.link)
        page.get_by_role("button", name="Continue").click()
        page.get_by_label("Label 1", exact=True).evaluate(_PASTE, "\n".join(sorted(set(truth.values()))))
        page.get_by_role("button", name="Start labelling").click()
        page.locator("#text").wait_for()
        print(f"From the command to the first text, in a new folder: {since()}")
        guessed = False
        for _ in range(keys):
            label_one(page, truth, _PAUSE_MS)
            if not guessed and (guessed := page.locator(".chance").count() > 0):
                print(f"To the first guess: {since()}")
        report_keys(page, "While it learns")

        start, task, stages = time.perf_counter(), ui.post("tasks/refit"), set[str]()
        while task["state"] == "running":
            label_one(page, truth, _PAUSE_IN_REFIT_MS)
            stages.add((task := ui.get("state")["task"])["stage"])
        report_keys(page, "During a refit")
        print(f"The refit took {since()}, {'with' if 'Fine-tuning' in stages else 'without'} fine-tuning.")
        print(
            f"{task['message']} {ui.work['examples']:,} examples, {ui.work['sample']['rows']:,} random rows."
        )
        start = time.perf_counter()
        ui.post("search", query="card arrived")
        print(f"A search by words: {since()}")
        print(f"Peak memory: {peak_memory(pid):.2f} GB")

    start = time.perf_counter()
    with started(folder, flags) as (ui, _):
        page.goto(ui.link)
        page.locator("#text").wait_for()
        print(f"From the command to the first text, after a kill: {since()}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the folder that has banking77/train.jsonl")
    parser.add_argument("--texts", type=int, default=100_000)
    parser.add_argument("--keys", type=int, default=500, help="labels to give before the refit")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    truth, flags = make_texts(args.data, args.texts), [part for pair in args.set for part in ("--set", pair)]
    print(f"{len(truth):,} texts, {len(set(truth.values()))} labels", flush=True)
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        page = browser.new_page()
        page.add_init_script(_TIMING)
        page.set_default_timeout(120_000)
        run(page, Path(folder), truth, args.keys, flags)


if __name__ == "__main__":
    main()
