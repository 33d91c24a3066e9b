"""Exact scores of all labels: the engine against cappr, plain transformers and bare matrix products."""

import asyncio
import gc
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM

from benchmarks import peers
from benchmarks.meters import now, peak_gb
from benchmarks.sets import read
from benchmarks.speed.setup import Setup
from retrieval.hub import locate
from ucpof.data.labels import resolve_labels
from ucpof.llm.backends.local.engine import LocalEngine
from ucpof.llm.backends.local.runners import cache_name
from ucpof.llm.backends.local.trie import TrieRows, build_trie
from ucpof.llm.backends.protocol import Request
from ucpof.llm.prompts import Layout, Prompts, write_task
from ucpof.system.onednn import PackedLinear


def _requests(setup: Setup) -> list[Request]:
    """One to warm up with, and then those to time. The prefix has three shots and the list of all labels."""
    examples = read(setup.data / "few.jsonl")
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
    rows = read(setup.data / "sample.jsonl")[: setup.texts + 1]
    return [Request((prompts.first(row.text),), tuple(names.values()), False) for row in rows]


def _timed(work: Callable[[], Any]) -> tuple[Any, float]:
    began = now()
    return work(), now() - began


def against_cappr(setup: Setup) -> dict[str, Any]:
    """After the same cached prefix. The engine is timed before cappr and after, since machines drift."""
    settings, (warm_up, *requests) = setup.config.model, _requests(setup)
    engine = LocalEngine(settings)

    def one_by_one() -> list[Any]:
        return [asyncio.run(engine.score([request]))[0] for request in requests]

    def together() -> list[Any]:
        return asyncio.run(engine.score(requests))

    asyncio.run(engine.score([warm_up]))
    (replies, alone), (_, packed) = _timed(one_by_one), _timed(together)
    # cappr puts a space between its prefix and a prompt, so the cut is at one.
    prefix = replace(warm_up.prompts[0], question="Text:").plain()
    job = {
        "folder": str(locate(settings.name, None)[0]),
        "device": settings.device,
        "precision": engine.info.precision,
        "prefix": prefix,
        "questions": [request.prompts[0].plain()[len(prefix) + 1 :] for request in requests],
        "labels": warm_up.candidates,
    }
    theirs = peers.ask("run_cappr", job, setup.runs)
    packed, alone = (packed + _timed(together)[1]) / 2, (alone + _timed(one_by_one)[1]) / 2
    ours = [[sum(tokens) for tokens in logprobs.labels] for (logprobs,) in replies]
    differences = np.abs(np.subtract(ours, [[sum(tokens) for tokens in text] for text in theirs["scores"]]))
    return {
        "precision": engine.info.precision,
        "seconds_a_text": packed / len(requests),
        "seconds_a_text_one_by_one": alone / len(requests),
        "cappr_seconds_a_text": theirs["seconds"] / len(requests),
        "times_cappr": theirs["seconds"] / packed,
        "times_cappr_one_by_one": theirs["seconds"] / alone,
        "largest_difference_in_nats": float(differences.max()),
        "peak_gb": peak_gb(),
    }


def against_the_machine(setup: Setup) -> dict[str, Any]:
    """Only the linear layers count as the engine's work, and attention as none."""
    settings, (warm_up, *requests) = setup.config.model, _requests(setup)
    engine = LocalEngine(settings)
    precision, encoded = engine.info.precision, asyncio.run(engine.tokenizer.encode(requests))
    asyncio.run(engine.score([warm_up]))
    _, seconds = _timed(partial(asyncio.run, engine.score(requests)))
    del engine
    gc.collect()

    model = AutoModelForCausalLM.from_pretrained(locate(settings.name, None)[0], dtype=precision)
    tries, head = [build_trie(each).rows for each in encoded], model.get_output_embeddings()
    layers = [each for each in model.modules() if isinstance(each, torch.nn.Linear) and each is not head]
    tokens, read = sum(map(len, tries)), sum(len(np.unique(rows.read_rows)) for rows in tries)
    rate = 2 * (tokens * sum(each.weight.numel() for each in layers) + read * head.weight.numel()) / seconds
    best = _best_product_rate(torch.device(settings.device), model.dtype)
    plain = _plain_seconds(model.to(settings.device), encoded[0].prefix, tries)
    return {
        "precision": precision,
        "prefix_tokens": len(encoded[0].prefix),
        "tokens_a_second": tokens / seconds,
        "gflops": rate / 1e9,
        "best_product_gflops": best / 1e9,
        "share_of_best_product": rate / best,
        "times_plain_transformers": plain / seconds,
    }


@torch.inference_mode()
def _best_product_rate(device: torch.device, dtype: torch.dtype) -> float:
    """The fastest of ten square products in each library that this machine has."""
    size = 2048 if device.type == "cpu" else 8192
    layer = torch.nn.Linear(size, size, bias=False, device=device, dtype=dtype)
    rows, ways = torch.randn_like(layer.weight), [layer]
    if device.type == "cpu" and torch.backends.mkldnn.is_available():
        ways.append(PackedLinear(layer))
    if device.type == "cpu" and dtype == torch.float32:
        ways.append(lambda rows: rows.numpy() @ layer.weight.numpy().T)
    return 2 * size**3 / min(_timed(partial(way, rows))[1] for way in ways for _ in range(10))


@torch.inference_mode()
def _plain_seconds(model: Any, prefix: Sequence[int], tries: Sequence[TrieRows]) -> float:
    """The same tokens through the unchanged model: a pass a text, with its cache and the tree as a mask."""
    tensor = partial(torch.tensor, device=model.device)
    name = cache_name(model)
    cache = model(tensor([prefix]), logits_to_keep=1)[name]

    def run(rows: TrieRows) -> None:
        at = np.arange(len(rows))
        seen = np.pad((at <= at[:, None]) & (rows.ends > at[:, None]), ((0, 0), (len(prefix), 0)))
        seen[:, : len(prefix)] = True
        logits = model(
            tensor(rows.tokens[None]),
            attention_mask=tensor(seen[None, None]),
            position_ids=tensor(len(prefix) + rows.depths[None]),
            **{name: cache},
        ).logits
        logits[0].float().log_softmax(-1)[rows.read_rows.tolist(), rows.read_tokens.tolist()].tolist()
        cache.crop(-len(rows))

    run(tries[0])
    return _timed(lambda: [run(rows) for rows in tries])[1]
