"""Measures speed and scale. Run it again to resume.

python -m benchmarks.speed DATA [--device cuda --shape 7b]
"""

import argparse
import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.meters import use_one_core
from benchmarks.speed import fitting, multi_label, scale, scoring, serving
from benchmarks.speed.setup import SHAPES, Setup, random_models
from benchmarks.store import keep, recall
from ucpof.cli import console
from ucpof.cli.options import add_set_option, count, overrides

PARTS = {
    "engine": scoring.against_the_machine,
    "serving": serving.measure,
    "scale": scale.measure,
    "fitting": fitting.measure,
    "multi-label": multi_label.measure,
    "cappr": scoring.against_cappr,  # Last, because it alone has to install something.
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the folder banking77")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--shape", choices=SHAPES, help="random weights of this shape, with no download")
    parser.add_argument("--texts", type=count, default=8, help="for cappr and the engine")
    add_set_option(parser, "model.precision=float32")
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="where results are kept")
    parser.add_argument("--one-core", action="store_true", help="one thread, timed by its processor time")
    args = parser.parse_args()
    if args.one_core:
        use_one_core()
    data, folder = args.data / "banking77", args.runs / "speed" / f"{args.device}-{args.shape or 'preset'}"
    settings = {"model.device": args.device, "embedder.device": args.device}
    if args.shape:
        settings |= random_models(args.shape, data, args.runs / "speed" / f"random-{args.shape}")
    setup = Setup(data, args.runs, folder, settings | overrides(args), args.texts)
    for part in args.parts:
        file, asked = folder / f"{part}.json", [setup.settings, args.texts, args.one_core]
        if (found := recall(file, asked)) is None:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:  # For its memory.
                keep(file, asked, found := process.submit(PARTS[part], setup).result())
        console.show(f"{part}: {json.dumps(found, indent=1)}")


if __name__ == "__main__":
    main()
