"""Exact scoring of every label of a set: the engine against one plain forward pass a label.

python -m benchmarks.engine DATA/banking77
"""

import argparse
import asyncio
import gc
import os
import resource
import sys
import time
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

from benchmarks.sets import read
from retrieval.hub import locate
from ucpof import Config
from ucpof.backends.local.engine import LocalEngine
from ucpof.backends.protocol import Request
from ucpof.labels import resolve_labels
from ucpof.prompts import Layout, Prompts, write_task

LEAST_SPEED_UP = 100
MOST_GB = 3


def write_requests(data: Path, count: int) -> list[Request]:
    """The prefix has three shots and the list of all labels."""
    examples = read(data / "few.jsonl")
    labels = resolve_labels([], (row.label for row in examples), {}, {})
    names = {spec.label: spec.name for spec in labels}
    prompts = Prompts(
        layout=Layout(chat=False, label_list=True, first_answer=False),
        task=write_task("Classify each text.", labels, True),
        task_first=False,
        shots=tuple((row.text, names[row.label]) for row in examples[:: len(examples) // 3][:3]),
        text_tokens=256,
        example_tokens=48,
        neighbors=0,
    )
    rows = read(data / "sample.jsonl")[:count]
    return [Request((prompts.first(row.text),), tuple(names.values()), False) for row in rows]


def peak_gb() -> float:
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    )


@torch.inference_mode()
def plain_scores(model: torch.nn.Module, prompt: tuple[int, ...], label: tuple[int, ...]) -> list[float]:
    """Even here the output head runs only on the rows that are read."""
    logits = model(torch.tensor([prompt + label[:-1]]), use_cache=False, logits_to_keep=len(label)).logits[0]
    return logits.float().log_softmax(-1)[range(len(label)), label].tolist()


async def measure(data: Path, count: int, precision: str) -> bool:
    settings = Config.load("cpu", {"model.device": "cpu", "model.precision": precision}).model
    engine, (warm_up, *requests) = LocalEngine(settings), write_requests(data, count + 1)
    await engine.score([warm_up])  # This caches the prefix.
    began = time.perf_counter()
    readings = [(await engine.score([request]))[0][0] for request in requests]
    fast, memory = (time.perf_counter() - began) / len(requests), peak_gb()

    [encoded], precision = await engine.tokenizer.encode(requests[:1]), engine.info.precision
    del engine
    gc.collect()
    model = AutoModelForCausalLM.from_pretrained(locate(settings.name, None)[0], dtype=precision)
    prompt = encoded.prefix + encoded.questions[0]
    plain_scores(model, prompt, encoded.candidates[0])
    began = time.perf_counter()
    plain = [plain_scores(model, prompt, label) for label in encoded.candidates]
    slow = time.perf_counter() - began

    pairs = zip(plain, readings[0].labels, strict=True)
    difference = max(abs(a - b) for ours, theirs in pairs for a, b in zip(ours, theirs, strict=True))
    print(
        f"{os.cpu_count()} cores, {precision}, {len(plain)} labels, a prefix of {len(encoded.prefix)} tokens."
    )
    print(
        f"The engine: {fast:.3f} s a text, one at a time, over {len(requests)} texts; peak {memory:.2f} GB."
    )
    print(f"One pass a label: {slow:.1f} s for the first of them, which is {slow / fast:.0f} times as long.")
    print(f"The largest difference in a token's log-probability: {difference:.5f}.")
    return slow / fast >= LEAST_SPEED_UP and memory < MOST_GB


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a set's folder")
    parser.add_argument("--texts", type=int, default=30)
    parser.add_argument("--precision", default="auto")
    args = parser.parse_args()
    met = asyncio.run(measure(args.data, args.texts, args.precision))
    print(f"Targets ({LEAST_SPEED_UP} times, under {MOST_GB} GB): {'met' if met else 'MISSED'}.")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
