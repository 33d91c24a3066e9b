"""Texts to unit vectors, with a sentence-transformers model."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from retrieval.errors import RetrievalError, first_line
from retrieval.hub import locate, quiet_loading

# No tokenizer averages this many characters a token, so the rest of a huge text is never read.
CHARACTERS_PER_TOKEN = 32


class Embedder:
    """A model from the Hugging Face Hub or a folder, run in float32. Safe to share between threads.

    `prefix` goes before every text, for models trained with one (E5 wants "query: ").
    """

    def __init__(
        self,
        name: str = "sentence-transformers/all-MiniLM-L6-v2",
        *,
        revision: str | None = None,
        device: str | None = None,
        prefix: str = "",
    ) -> None:
        folder, self.revision = locate(name, revision)
        from sentence_transformers import SentenceTransformer

        try:
            with quiet_loading():
                # Fused attention on MPS has miscomputed strided views (pytorch/pytorch#163597).
                options = {"attn_implementation": "eager"} if str(device).startswith("mps") else {}
                options["dtype"] = "float32"  # Or a model that was saved in bfloat16 is warned of as slow.
                model = SentenceTransformer(
                    str(folder), device=device, trust_remote_code=False, model_kwargs=options
                )
            self.model: Any = model.float()
        except Exception as error:  # Damaged or foreign files fail in many ways.
            raise RetrievalError(f"The embedder {name!r} could not be loaded: {first_line(error)}") from error
        self.max_tokens = int(min(self.model.max_seq_length or 8192, 8192))
        self.prefix, self._lock = prefix, threading.Lock()
        # sentence-transformers itself puts this one before every prepared text.
        self.default_prompt: str = self.model.prompts.get(self.model.default_prompt_name or "") or ""

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """One unit vector a text. A text is cut to `max_tokens`."""
        with self._lock:
            vectors = self.model.encode(
                self.prepare(texts) or ["a"], normalize_embeddings=True, show_progress_bar=False
            )
        return np.asarray(vectors, dtype=np.float32)[: len(texts)]

    def prepare(self, texts: Sequence[str]) -> list[str]:
        """The texts as `model` takes them."""
        if isinstance(texts, str):
            raise RetrievalError("Expected a list of texts and got one string. Put it in a list.")
        return [self.prefix + text[: self.max_tokens * CHARACTERS_PER_TOKEN] for text in texts]

    def lengths(self, prepared: Sequence[str]) -> list[int]:
        """In tokens, up to one past the limit. A static embedding model has no limit, and counts none."""
        if not (prepared and callable(tokenizer := self.model.tokenizer)):
            return [0] * len(prepared)
        with self._lock:
            rows = tokenizer(prepared, truncation=True, max_length=self.max_tokens + 1)["input_ids"]
        return list(map(len, rows))

    def truncates(self, texts: Sequence[str]) -> list[bool]:
        """Whether `embed` reads only the start of each text."""
        prepared = self.prepare(texts)
        return [
            length > self.max_tokens or len(kept) < len(self.prefix) + len(text)
            for text, kept, length in zip(texts, prepared, self.lengths(prepared), strict=True)
        ]
