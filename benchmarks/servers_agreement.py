"""Compares a real llama-server with the local engine, on SmolLM2-360M-Instruct in float32.

python -m benchmarks.servers_agreement --data DATA --llama-server "$(.ci/llama-cpp)"
"""

import argparse
import asyncio
import json
import tempfile
from pathlib import Path

import numpy as np

from tests.llm.backends.servers.gguf_file import write_gguf
from tests.llm.backends.servers.real_servers import llama_server
from ucpof import Classifier, Config
from ucpof.llm.backends import open_backend
from ucpof.llm.backends.protocol import Prompt, Request
from ucpof.llm.gate import entropy
from ucpof.system.retrieval_package import locate

SETTINGS = {
    "model.precision": "float32",
    "prior.kind": "frequency",
    "retrieval.neighbors": 3,
    "gate.trigger_rate": 0.5,
    "fitting.shot_candidates": 8,
    "fitting.layout_texts": 0,
    "fitting.traces": 36,
}
OTHER_LABELS = {"Chinese": ("地点", "人物"), "emoji": ("🙂", "📍 place")}


def read(path: Path) -> tuple[list[str], list[str]]:
    rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    return [row["text"] for row in rows], [row["label"] for row in rows]


async def compare_tokens(config: Config, url: str, texts: list[str], labels: list[str]) -> None:
    local = await open_backend(config.model)
    served = await open_backend(config.updated({"model.url": url}).model)
    groups = {"English": tuple(sorted(set(labels))), **OTHER_LABELS}
    shots = tuple((f"Text: {text}\nLabel:", label) for text, label in zip(texts[:3], labels, strict=False))
    prompts = [
        Prompt(shots, "Classify each text.\n\n", f"Text: {text}\nLabel:", chat)
        for chat in (False, True)
        for text in texts[3:8]
    ]
    for group, names in groups.items():
        gaps, entropy_gaps = [], []
        for prompt in prompts:
            request = [Request((prompt,), names, end_token=True)]
            [[ours]], [[theirs]] = await local.score(request), await served.score(request)
            values = [np.concatenate([*result.labels, result.ends]) for result in (ours, theirs)]
            gaps += np.abs(values[0] - values[1]).tolist()
            entropy_gaps.append(abs(entropy(ours.top) - entropy(theirs.top)))
        print(
            f"{group} labels: {len(gaps)} tokens differ by {np.mean(gaps):.4f} on average and "
            f"{max(gaps):.4f} at most; the first token's entropy by {max(entropy_gaps):.4f} at most.",
            flush=True,
        )
    await served.aclose()


async def compare_answers(config: Config, url: str, data: Path, rows: int, folder: Path) -> None:
    texts = read(data / "sample.jsonl")[0][:rows]
    async with await Classifier.fit(*read(data / "few.jsonl"), config=config) as classifier:
        classifier.save(folder)
        ours = await classifier.classify_many(texts)
    async with Classifier.load(folder, {"model.url": url}) as classifier:
        pairs = list(zip(ours, await classifier.classify_many(texts), strict=True))
    print(
        f"Of {len(pairs)} texts, {sum(a.label == b.label for a, b in pairs)} get the same label and "
        f"{sum(a.reflected == b.reflected for a, b in pairs)} the same gate decision. "
        f"{sum(a.reflected for a in ours)} are reflected, and {len({a.label for a in ours})} labels occur. "
        f"Confidence differs by {max(abs(a.confidence - b.confidence) for a, b in pairs):.4f} at most."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds trec6/few.jsonl and sample.jsonl")
    parser.add_argument("--llama-server", default="llama-server")
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--model", default=Config().model.name, help="a Llama with a byte-level tokenizer")
    args = parser.parse_args()

    config, data = Config.load("cpu", SETTINGS | {"model.name": args.model}), args.data / "trec6"
    with tempfile.TemporaryDirectory() as scratch:
        model = write_gguf(locate(args.model, None)[0], Path(scratch) / "model.gguf")
        with llama_server(args.llama_server, model, "--parallel", 4, "--ctx-size", 8192) as url:
            asyncio.run(compare_tokens(config, url, *read(data / "few.jsonl")))
            asyncio.run(compare_answers(config, url, data, args.rows, Path(scratch) / "classifier"))


if __name__ == "__main__":
    main()
