"""The local backend: concurrent requests become tries, and the tries share forward passes."""

import gc
import weakref
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np

from ucpof.config.settings import ModelSettings
from ucpof.errors import BackendError, ScoringError
from ucpof.llm.backends.local.loading import Runners, load_model
from ucpof.llm.backends.local.runners import PathRunner, Readout, TreeRunner, sample_lines
from ucpof.llm.backends.local.trie import Trie, TrieRows, build_trie
from ucpof.llm.backends.protocol import Generated, Generation, ModelInfo, Request
from ucpof.llm.backends.tokenizer import PromptTokenizer, Tokens
from ucpof.scoring.logprobs import LabelLogprobs
from ucpof.system.devices import choose_device, free_cached_memory, is_out_of_memory
from ucpof.system.retrieval_package import RetrievalError, first_line, locate
from ucpof.system.scheduling import Batcher
from ucpof.system.threads import compute, run_in_worker


class LocalEngine:
    def __init__(self, settings: ModelSettings) -> None:
        """Blocks while the model loads."""
        device = choose_device(settings.device)
        try:
            folder, revision = locate(settings.path or settings.name, settings.revision)
        except RetrievalError as error:
            raise BackendError(str(error)) from error
        model, precision = load_model(folder, device, settings.precision)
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
        self._loaded: Runners | None = Runners(model, batch_tokens)
        self._load, self._batch_tokens = partial(load_model, folder, device, precision), batch_tokens
        self.on_cpu = device.type == "cpu"
        self._batcher = Batcher(self._run, lambda trie: len(trie.rows), batch_tokens // 2)

    async def score(self, requests: Sequence[Request]) -> list[tuple[LabelLogprobs, ...]]:
        encoded = await self.tokenizer.encode(requests)
        tries = await run_in_worker(lambda: [build_trie(request) for request in encoded])
        for trie in tries:
            if (length := trie.length) > self.info.context:
                raise ScoringError(f"The prompt has {length} tokens; the model takes {self.info.context}.")
        return await self._batcher.submit(tries)

    async def generate(self, generation: Generation) -> Generated:
        prompt, stops = await self.tokenizer.ids(generation.prompt), await self.tokenizer.line_ends()
        if (room := min(generation.max_tokens, self.info.context - len(prompt))) < 1:
            raise ScoringError(f"The prompt has {len(prompt)} tokens; the model takes {self.info.context}.")
        arguments = prompt, generation.count, room, stops, generation.seed
        try:
            lines = await compute(lambda: sample_lines(self._runners().model, *arguments))
        except (RuntimeError, IndexError, MemoryError) as error:
            raise ScoringError(f"The model failed to generate: {first_line(error)}") from error
        return await self.tokenizer.generated(prompt, lines)

    async def aclose(self) -> None:
        """Gives the model's memory back. A call that is still under way loads it again."""
        await compute(self._unload)

    def _runners(self) -> Runners:
        """Like `_unload`, only for the thread that computes."""
        self._loaded = self._loaded or Runners(self._load()[0], self._batch_tokens)
        return self._loaded

    def _unload(self) -> None:
        if self._loaded:
            weights, self._loaded = weakref.ref(self._loaded.model.get_input_embeddings()), None
            if weights():  # Some models lie in reference cycles.
                gc.collect()
            free_cached_memory()

    def _run(self, tries: list[Trie]) -> list[tuple[LabelLogprobs, ...]]:
        results: dict[int, tuple[LabelLogprobs, ...]] = {}
        groups: dict[tuple[Tokens, TreeRunner | PathRunner], dict[int, Trie]] = {}
        for index, trie in enumerate(tries):
            runner = self._runners().for_length(trie.length)
            groups.setdefault((trie.request.prefix, runner), {})[index] = trie
        for (prefix, runner), group in groups.items():
            rows = TrieRows.pack([trie.rows for trie in group.values()])
            readout = Readout(rows, self.info.top_k)
            try:
                runner.run(prefix, rows, readout)
            except (RuntimeError, IndexError, MemoryError) as error:
                cause = "ran out of memory" if is_out_of_memory(error) else "failed"
                raise ScoringError(f"The model {cause} on this text: {first_line(error)}") from error
            if not (np.isfinite(readout.values).all() and np.isfinite(readout.tops).all()):
                raise ScoringError("The model gave NaN or infinity. Try model.precision=float32.")
            values, tops = iter(readout.values.tolist()), iter(readout.tops.tolist())
            for index, trie in group.items():
                results[index] = tuple(_logprobs(runner, trie, values, tops))
        return [results[index] for index in range(len(tries))]


def _logprobs(
    runner: TreeRunner | PathRunner, trie: Trie, values: Iterator[float], tops: Iterator[list[float]]
) -> Iterator[LabelLogprobs]:
    request = trie.request
    with_end, without_end = (
        np.bincount(trie.owners, runner.cost(request.prefix, trie.rows, used), len(request.questions))
        for used in (np.ones_like(trie.for_end), ~trie.for_end)
    )
    for tokens, fewer in zip(with_end, without_end, strict=True):
        labels, ends = [], []
        for candidate in request.candidates:
            labels.append(tuple(islice(values, len(candidate))))
            if request.end is not None:
                ends.append(next(values))
        yield LabelLogprobs(tuple(labels), tuple(ends), tuple(next(tops)), int(tokens), int(tokens - fewer))
