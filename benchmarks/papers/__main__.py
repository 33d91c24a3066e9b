"""Reproduces the papers' tables, and prints them as Markdown. Run it again to resume.

python -m benchmarks.papers DATA [--large]
"""

import argparse
import asyncio
import json
from pathlib import Path

from benchmarks.memo import remembering
from benchmarks.papers import audits, choices, gate, ncc
from benchmarks.papers.plan import Plan
from ucpof.cli import console
from ucpof.system.files import write_atomically

PARTS = {"audits": audits, "ncc": ncc, "choices": choices, "ucpof": gate}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds a folder for each set")
    parser.add_argument("--large", action="store_true", help="the papers' own 7B and 8B models, on CUDA")
    parser.add_argument("--rows", type=int, help="test rows a set (200; with --large 500)")
    parser.add_argument("--seeds", type=int, help="draws of NCC's shots (2; with --large 5)")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--sets", nargs="+", help="only these")
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="where results and scores are kept")
    args = parser.parse_args()
    rows, seeds = args.rows or (500 if args.large else 200), args.seeds or (5 if args.large else 2)
    results = args.runs / f"papers-{'large' if args.large else 'small'}-{rows}-{seeds}"
    results.mkdir(parents=True, exist_ok=True)
    open_backend = remembering(args.runs / "scores.sqlite")

    for part in args.parts:
        module, found = PARTS[part], {}
        model = {"model.name": module.LARGE_MODEL, "model.device": "cuda"} if args.large else {}
        for name in [name for name in module.SETS if name in (args.sets or module.SETS)]:
            if not (path := results / f"{part}-{name}.json").exists():
                console.say(f"Measuring {part} on {name}.")
                with console.attached(), console.progress() as progress:
                    plan = Plan(args.data / name, rows, seeds, model, progress, open_backend)
                    write_atomically(path, json.dumps(asyncio.run(module.measure(plan))).encode())
            found[name] = json.loads(path.read_bytes())
        if found:
            console.show("\n\n".join(module.tables(found)) + "\n")


if __name__ == "__main__":
    main()
