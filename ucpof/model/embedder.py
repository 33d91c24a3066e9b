"""The embedder as the async code uses it: off the event loop, with concurrent callers batched."""

import asyncio
import hashlib
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast

import numpy as np

from ucpof.config.settings import EmbedderSettings, TextSettings
from ucpof.data.text_form import share_out, split_columns
from ucpof.data.texts import normalize
from ucpof.errors import BackendError, ConfigError, InputError, ScoringError
from ucpof.model.head import Features, hash_terms
from ucpof.model.onnx_encoder import ExportedEmbedder, OnnxEncoder
from ucpof.model.passages import WINDOW_BYTES, Passage, sentences, size, windows
from ucpof.scoring.arrays import Vectors
from ucpof.system import retrieval_package
from ucpof.system.progress import Progress
from ucpof.system.retrieval_package import RetrievalError, first_line
from ucpof.system.scheduling import Batcher, CallerLimit
from ucpof.system.threads import FAST_LANE, in_own_thread, run_in_worker

if TYPE_CHECKING:
    from ucpof.model.torch_encoder import TorchEncoder

NO_VECTOR: Vectors = np.zeros(0, np.float32)
MAX_BATCH_TEXTS = 256
_STEP_CHARACTERS = 12_000
_BYTES_A_TOKEN = 3
_MAX_LONG_TEXTS = 16  # Of one caller, at once. Each holds the vectors of all its parts.
START_ONLY = TextSettings(long="start")
# Families that were trained with a prefix, and do not declare it in their files.
_PREFIXES = {
    r"\be5-(small|base|large)(-v2)?($|[/\\])": "query: ",
    r"nomic-embed-text|modernbert-embed": "classification: ",
}
_INSTRUCTION = "Instruct: Classify the given text"


class Encoder(Protocol):
    """A model's forward pass, in torch or on ONNX Runtime. It blocks."""

    device: str
    max_tokens: int

    def read(self, texts: Sequence[str]) -> tuple[Vectors, Vectors, list[bool]]:
        """Unit embeddings, unit leading-token features, and whether only each text's start was read."""


class Embedded(NamedTuple):
    """`truncated` says whether the embedder read only the text's start.

    `parts` are the windows of a long text, whose `vector` is their mean and whose `leading` features are the
    first's. A short text has its sentences there, if they were asked for.
    """

    vector: Vectors = NO_VECTOR
    leading: Vectors = NO_VECTOR
    truncated: bool = False
    parts: tuple["Part", ...] = ()
    pooled: bool = False

    def part_features(self) -> Iterator[Features]:
        return ((part.vector, part.leading, hash_terms(part.passage.text)) for part in self.parts)


class Part(NamedTuple):
    passage: Passage
    vector: Vectors
    leading: Vectors
    truncated: bool


@dataclass(frozen=True)
class FineTunedWeights:
    """The embedder's fine-tuned tensors, as the bytes of a safetensors file."""

    content: bytes = field(repr=False)

    @cached_property
    def checksum(self) -> str:
        return hashlib.sha256(self.content).hexdigest()[:16]


class Embedder:
    """An open encoder. `seconds` is the time that its `texts` have taken so far. `text` is for long ones."""

    def __init__(
        self, encoder: Encoder, revision: str | None, prefix: str, text: TextSettings = START_ONLY
    ) -> None:
        self._encoder, self.revision, self.prefix, self.text = encoder, revision, prefix, text
        self._long_texts = CallerLimit(_MAX_LONG_TEXTS)
        self.seconds, self.texts = 0.0, 0
        self._batcher = Batcher(self._run, lambda _: 1, MAX_BATCH_TEXTS)

    @classmethod
    async def open(
        cls,
        settings: EmbedderSettings,
        fine_tuned: FineTunedWeights | None = None,
        exported: ExportedEmbedder | None = None,
        text: TextSettings = START_ONLY,
    ) -> "Embedder":
        if exported:
            if settings.device not in ("auto", "cpu"):
                raise ConfigError(
                    f"An export runs on the CPU, so embedder.device cannot be {settings.device}."
                )
            return cls(
                await in_own_thread(partial(OnnxEncoder, exported)), settings.revision, settings.prefix, text
            )

        def load() -> "TorchEncoder":
            from ucpof.model.torch_encoder import TorchEncoder  # Importing torch takes seconds.
            from ucpof.system.devices import choose_device

            device = str(choose_device(settings.device, "embedder.device"))
            loaded = retrieval_package.Embedder(
                settings.path or settings.name,
                revision=settings.revision,
                device=device,
                prefix=settings.prefix,
            )
            if settings.prefix == "auto":
                loaded.prefix = own_prefix(loaded.model, [settings.name, settings.path or ""])
            encoder = TorchEncoder(loaded)
            if fine_tuned:
                encoder.load_weights(fine_tuned.content)
            return encoder

        try:
            encoder = await in_own_thread(load)
        except RetrievalError as error:
            raise BackendError(str(error)) from error
        return cls(encoder, encoder.loaded.revision, encoder.loaded.prefix, text)

    @property
    def encoder(self) -> "TorchEncoder":
        """The model in torch, to train or to export."""
        if isinstance(self._encoder, OnnxEncoder):
            raise InputError("An export cannot be changed. Use the folder that it was exported from.")
        return cast("TorchEncoder", self._encoder)

    @property
    def window(self) -> int:
        """In bytes."""
        return min(WINDOW_BYTES, _BYTES_A_TOKEN * self._encoder.max_tokens)

    def use_own_thread(self) -> None:
        """So that embedding never waits for the language model. MPS cannot be used from two threads."""
        if not self._encoder.device.startswith("mps"):
            self._batcher.thread = FAST_LANE

    def keep_batches_short(self) -> None:
        """For a service, where a request waits for the running batch. A CPU gains little from longer ones."""
        if self._encoder.device == "cpu":
            self._batcher.size, self._batcher.limit = lambda text: 1 + min(len(text), 2000) // 250, 64
            self._batcher.patience = 0.2

    async def embed(self, texts: Sequence[str], *, by_sentence: bool = False) -> list[Embedded]:
        """A text that is longer than a window is read in windows, unless `text.long` is "start"."""
        self.texts += len(texts)
        found = await (self._batcher.submit(texts) if self.text.long == "start" else self._read_whole(texts))
        return await asyncio.gather(*map(self._with_sentences, texts, found)) if by_sentence else found

    async def _with_sentences(self, text: str, whole: Embedded) -> Embedded:
        if whole.parts or whole.truncated or len(sentences(text, self.window)) < 2:
            return whole
        return whole._replace(parts=tuple(await self.embed_parts(text, sentences)))

    async def _read_whole(self, texts: Sequence[str]) -> list[Embedded]:
        short = [at for at, text in enumerate(texts) if len(text) <= self.window >= size(text)]
        found = dict(zip(short, await self._batcher.submit([texts[at] for at in short]), strict=True))
        if long := [at for at in range(len(texts)) if at not in found or found[at].truncated]:
            found |= zip(long, await asyncio.gather(*(self._pooled(texts[at]) for at in long)), strict=True)
        return [found[at] for at in range(len(texts))]

    async def embed_parts(self, text: str, split: Callable[[str, int], list[str]]) -> list[Part]:
        """The different parts of a text up to `text.max_characters`. One that is too long is split again."""
        cells = share_out(split_columns(text, len(self.text.columns)), self.text.max_characters)
        most, done = self.window, dict[str, Embedded]()
        async with self._long_texts.slot():
            parts = await run_in_worker(
                lambda: [(at, p) for at, cell in enumerate(cells) for p in split(cell, most)]
            )
            while new := list(dict.fromkeys(part for _, part in parts if part not in done)):
                done |= zip(new, await self._batcher.submit(new), strict=True)
                parts = [(at, half) for at, p in parts for half in (_halves(p) if done[p].truncated else [p])]
        distinct = enumerate(dict.fromkeys(parts))
        return [Part(Passage(column, at, part), *done[part][:3]) for at, (column, part) in distinct]

    async def _pooled(self, text: str) -> Embedded:
        """Each column counts the same, however long it is."""
        if not (parts := await self.embed_parts(text, windows)):  # All that is within the limit is blank.
            return (await self._batcher.submit([text]))[0]._replace(truncated=True)
        columns, sizes = np.transpose([(part.passage.column, size(part.passage.text)) for part in parts])
        mean = (sizes / np.bincount(columns, sizes)[columns]) @ np.array([part.vector for part in parts])
        truncated = len(text) > self.text.max_characters or any(part.truncated for part in parts)
        vector = (mean / max(np.linalg.norm(mean), 1e-12)).astype(np.float32)
        return Embedded(vector, parts[0].leading, truncated, tuple(parts), pooled=True)

    async def embed_all(
        self,
        texts: Sequence[str],
        progress: Progress,
        stage: str = "Embedding",
        *,
        leading: bool = False,
        by_sentence: bool = False,
    ) -> list[Embedded]:
        """Many texts, in order of length: that spares padding, and a step of progress takes even time."""
        order = sorted(range(len(texts)), key=lambda at: len(texts[at]))
        done: dict[int, Embedded] = {}
        while len(done) < len(texts):
            progress(stage, len(done), len(texts))
            rows = order[len(done) : len(done) + MAX_BATCH_TEXTS]
            sizes = np.cumsum([min(len(texts[at]), _STEP_CHARACTERS // 4) for at in rows])
            rows = rows[: sizes.searchsorted(_STEP_CHARACTERS, "right")]
            for at, each in zip(
                rows, await self.embed([texts[at] for at in rows], by_sentence=by_sentence), strict=True
            ):
                done[at] = each if leading else each._replace(leading=NO_VECTOR)
        if texts:
            progress(stage, len(texts), len(texts))
        return [done[at] for at in range(len(texts))]

    async def vectors(self, texts: Sequence[str]) -> Vectors:
        return np.array([each.vector for each in await self.embed(texts)])

    def _run(self, texts: list[str]) -> list[Embedded]:
        began = time.perf_counter()
        normalized = [normalize(text) for text in texts]
        try:
            vectors, leading_features, truncated = self._encoder.read(normalized)
        except (RuntimeError, MemoryError) as error:
            raise ScoringError(f"The embedder failed on this text: {first_line(error)}") from error
        if not (np.isfinite(vectors).all() and np.isfinite(leading_features).all()):
            raise ScoringError("The embedder gave NaN or infinity for this text.")
        self.seconds += time.perf_counter() - began
        return list(map(Embedded, vectors, leading_features, truncated))


def _halves(text: str) -> list[str]:
    middle = space if (space := text.find(" ", len(text) // 2, len(text) * 3 // 4)) > 0 else len(text) // 2
    return [text[:middle].strip(), text[middle:].strip()] if len(text) > 8 else [text]


def own_prefix(model: Any, names: Sequence[str]) -> str:
    """The prompt that the model declares for classifying, or else the one that its family is known for."""
    if model.default_prompt_name:  # sentence-transformers puts that one before every text itself.
        return ""
    declared = {name.lower(): prompt for name, prompt in model.prompts.items()}
    known = (
        prefix
        for family, prefix in _PREFIXES.items()
        if any(re.search(family, name.lower()) for name in names)
    )
    return str(declared.get("classification") or next(known, None) or _not_for_search(declared.get("query")))


def _not_for_search(prompt: str | None) -> str:
    """A model that is told to search embeds a text by the passages that would answer it."""
    reworded, count = re.subn(r"^Instruct: .+", _INSTRUCTION, prompt or "")
    return reworded if count or not re.search("search|retriev", reworded, re.IGNORECASE) else ""
