"""How a job's time and memory grow with its rows, and how fast tables are read and written.

Run it as `python benchmarks/batch.py [--rows N]`. The jobs are whole `ucpof classify`
commands with a zero-shot classifier over the tests' stand-in model, so no model's cost is measured.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from ucpof.tables import TableOptions, open_table
from ucpof.tables.options import ignore
from ucpof.tables.schema import Schema, Values
from ucpof.tables.writing import write_rows

ROOT = Path(__file__).parents[1]
UCPOF = (sys.executable, "-m", "tests.jobs.stand_in")
FORMATS = ("csv", "jsonl", "parquet")
WORDS = (
    "parcel",
    "invoice",
    "late,",
    "my",
    "the",
    "refund",
    "café",
    "login",
    "twice",
    "never",
    "card",
    "why",
)

MAX_TIME = 11
MAX_MEMORY = 1.2
MIN_ROWS_A_SECOND = 10_000


def tickets(count: int) -> Iterator[Values]:
    """No text repeats, which is the most work for a job."""
    generator = random.Random(0)
    for number in range(count):
        text = f"{' '.join(generator.choices(WORDS, k=20))} {number}"
        yield {
            "id": f"{number:08}",
            "text": text,
            "channel": "email",
            "amount": generator.randrange(10_000) / 100,
        }


def write(out: Path, rows: Iterable[Values]) -> None:
    schema = Schema.of(())
    schema.see(next(tickets(1)))
    with out.open("wb") as file:
        write_rows(file, out, schema, rows, ignore)


def fit(folder: Path) -> Path:
    labels, out = folder / "labels.txt", folder / "classifier"
    labels.write_text("shipping\nbilling\naccount_access\n")
    command = [*UCPOF, "fit", "--labels", labels, "--config", "cpu", "--out", out]
    subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return out


def copy_rate(source: Path, rows: int) -> float:
    """Rows a second for reading a table and writing it again."""
    copy = source.with_stem("copy")
    began = time.perf_counter()
    with open_table(source, TableOptions(), ignore) as table:
        write(copy, (row.values for row in table))
    return rows / (time.perf_counter() - began)


def job_cost(classifier: Path, source: Path) -> tuple[float, float]:
    """Seconds, start-up included, and the most resident memory in MiB."""
    out = source.with_stem("answers")
    command = [*UCPOF, "classify", classifier, source, "--out", out]
    memory = 0
    began = time.perf_counter()
    job = psutil.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    with job:
        while job.poll() is None:
            with suppress(psutil.NoSuchProcess):
                memory = max(memory, job.memory_info().rss)
            time.sleep(0.01)
        seconds = time.perf_counter() - began
        if job.returncode:
            sys.exit(job.stderr.read())
    out.unlink()
    return seconds, memory / 2**20


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rows", type=int, default=20_000, help="of the small job; the large has ten times more"
    )
    small = parser.parse_args().rows
    sizes, met = (small, 10 * small), True
    print(f"{os.cpu_count()} cores. Jobs of {sizes[0]:,} and {sizes[1]:,} rows.\n")
    print("| Format | Read and write, rows/s | Job, s | Time ratio | Job, MiB | Memory ratio |")
    print("|---|---|---|---|---|---|")
    for suffix in FORMATS:
        with tempfile.TemporaryDirectory() as folder:
            tables = [Path(folder, f"{size}.{suffix}") for size in sizes]
            for size, table in zip(sizes, tables, strict=True):
                write(table, tickets(size))
            rate = copy_rate(tables[1], sizes[1])
            (seconds, memory), (more_seconds, more_memory) = map(partial(job_cost, fit(Path(folder))), tables)
        longer, larger = more_seconds / seconds, more_memory / memory
        met = met and longer <= MAX_TIME and larger <= MAX_MEMORY and rate >= MIN_ROWS_A_SECOND
        print(
            f"| {suffix} | {rate:,.0f} | {seconds:.1f}, {more_seconds:.1f} | {longer:.1f} "
            f"| {memory:.0f}, {more_memory:.0f} | {larger:.2f} |",
            flush=True,
        )
    targets = f"{MIN_ROWS_A_SECOND:,} rows/s, {MAX_TIME} times the time, {MAX_MEMORY} times the memory"
    print(f"\nTargets ({targets}): {'met' if met else 'MISSED'}.")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
