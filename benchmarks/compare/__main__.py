"""Compares ucpof with its alternatives, and prints the tables. Run it again to resume.

python -m benchmarks.compare DATA
"""

import argparse
from pathlib import Path

from benchmarks.compare import picture, running, tables
from benchmarks.compare.cells import TASKS, Cell
from benchmarks.meters import use_one_core
from ucpof.cli.options import add_set_option, count, overrides


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds a folder for each set")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--systems", nargs="*", choices=running.SYSTEMS, default=running.SYSTEMS)
    parser.add_argument("--rows", type=count, default=500, help="test rows of each task")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--one-core", action="store_true", help="one thread, timed by its processor time")
    add_set_option(parser, "fitting.traces=80")
    parser.add_argument("--setfit-steps", type=count, metavar="N", help="end SetFit's training after so many")
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="where results are kept")
    args = parser.parse_args()
    if args.one_core:
        use_one_core()
    for system in args.systems:
        for task in args.tasks:
            sizes = args.rows, args.device, overrides(args), args.setfit_steps
            running.run(Cell(args.data, args.runs, task, system, *sizes))
    if results := running.finished(args.runs):
        print("\n\n".join(tables.tables(results)))
        picture.draw(results, args.runs / "compare" / "accuracy-against-cost.png")


if __name__ == "__main__":
    main()
