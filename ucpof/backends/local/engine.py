"""The local backend: concurrent requests become tries, and the tries share forward passes."""

import asyncio
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from ucpof.backends.generation import Generated, Generation
from ucpof.backends.local.loading import load_model, make_runner
from ucpof.backends.local.runners import Readout
from ucpof.backends.local.sampling import sample_lines
from ucpof.backends.local.trie import Trie, TrieRows, build_trie
from ucpof.backends.protocol import ModelInfo, Request
from ucpof.backends.tokenizer import PromptTokenizer
from ucpof.config.settings import ModelSettings
from ucpof.errors import BackendError, ScoringError
from ucpof.scoring.logprobs import LabelLogprobs
from ucpof.system.batcher import Batcher
from ucpof.system.devices import choose_device, choose_precision, is_out_of_memory
from ucpof.system.retrieval_package import RetrievalError, first_line, locate
from ucpof.system.threads import COMPUTE, run_in_worker


class LocalEngine:
    def __init__(self, settings: ModelSettings) -> None:
        """Blocks while the model loads."""
        device = choose_device(settings.device)
        precision = choose_precision(device) if settings.precision == "auto" else settings.precision
        try:
            folder, revision = locate(settings.path or settings.name, settings.revision)
        except RetrievalError as error:
            raise BackendError(str(error)) from error
        model = load_model(folder, device, precision)
        self.tokenizer = PromptTokenizer(folder)
        config = model.config.get_text_config()
        self.info = ModelInfo(
            revision=revision,
            precision=precision,
            context=getattr(config, "max_position_embeddings", None) or 4096,
            top_k=min(settings.top_k, config.vocab_size),
            formats=self.tokenizer.formats,
        )
        batch_tokens = settings.batch_tokens or (512 if device.type == "cpu" else 4096)
        self._model = model
        self._runner = make_runner(model, batch_tokens)
        self._batcher = Batcher(self._run, lambda trie: len(trie.rows), batch_tokens // 2)

    async def score(self, requests: Sequence[Request]) -> list[tuple[LabelLogprobs, ...]]:
        encoded = await self.tokenizer.encode(requests)
        tries = await run_in_worker(lambda: [build_trie(request) for request in encoded])
        for trie in tries:
            length = len(trie.request.prefix) + int(trie.rows.depths.max()) + 1
            if length > self.info.context:
                raise ScoringError(f"The prompt has {length} tokens; the model takes {self.info.context}.")
        return await self._batcher.submit(tries)

    async def generate(self, generation: Generation) -> Generated:
        prompt, stops = await self.tokenizer.ids(generation.prompt), await self.tokenizer.line_ends()
        if (room := min(generation.max_tokens, self.info.context - len(prompt))) < 1:
            raise ScoringError(f"The prompt has {len(prompt)} tokens; the model takes {self.info.context}.")
        arguments = self._model, prompt, generation.count, room, stops, generation.seed
        try:
            lines = await asyncio.wrap_future(COMPUTE.submit(sample_lines, *arguments))
        except (RuntimeError, IndexError, MemoryError) as error:
            raise ScoringError(f"The model failed to generate: {first_line(error)}") from error
        return await self.tokenizer.generated(prompt, lines)

    async def aclose(self) -> None:
        """Nothing to close: the model is freed with the engine, once running calls have finished."""

    def _run(self, tries: list[Trie]) -> list[tuple[LabelLogprobs, ...]]:
        results: dict[int, tuple[LabelLogprobs, ...]] = {}
        for prefix in dict.fromkeys(trie.request.prefix for trie in tries):
            group = {index: trie for index, trie in enumerate(tries) if trie.request.prefix == prefix}
            rows = TrieRows.pack([trie.rows for trie in group.values()])
            readout = Readout(rows, self.info.top_k)
            try:
                self._runner.run(prefix, rows, readout)
            except (RuntimeError, IndexError, MemoryError) as error:
                cause = "ran out of memory" if is_out_of_memory(error) else "failed"
                raise ScoringError(f"The model {cause} on this text: {first_line(error)}") from error
            if not (np.isfinite(readout.values).all() and np.isfinite(readout.tops).all()):
                raise ScoringError("The model gave NaN or infinity. Try model.precision=float32.")
            values, tops = iter(readout.values.tolist()), iter(readout.tops.tolist())
            for index, trie in group.items():
                results[index] = tuple(self._logprobs(trie, values, tops))
        return [results[index] for index in range(len(tries))]

    def _logprobs(
        self, trie: Trie, values: Iterator[float], tops: Iterator[list[float]]
    ) -> Iterator[LabelLogprobs]:
        request = trie.request
        with_end, without_end = (
            np.bincount(
                trie.owners, self._runner.cost(request.prefix, trie.rows, used), len(request.questions)
            )
            for used in (np.ones_like(trie.for_end), ~trie.for_end)
        )
        for tokens, fewer in zip(with_end, without_end, strict=True):
            labels, ends = [], []
            for candidate in request.candidates:
                labels.append(tuple(islice(values, len(candidate))))
                if request.end is not None:
                    ends.append(next(values))
            yield LabelLogprobs(
                tuple(labels), tuple(ends), tuple(next(tops)), int(tokens), int(tokens - fewer)
            )
