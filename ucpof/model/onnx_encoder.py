"""An exported embedder's forward pass, on ONNX Runtime. Nothing here imports torch or transformers."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

import numpy as np

from ucpof.errors import BackendError
from ucpof.scoring.arrays import Vectors
from ucpof.system.cores import thread_count
from ucpof.system.extras import import_extra
from ucpof.system.retrieval_package import CHARACTERS_PER_TOKEN, first_line

MODEL_FILE = "model.onnx"
INPUTS, OUTPUTS = ("input_ids", "attention_mask"), ("embedding", "leading_features")
# The tokenizer's first normalizers do for other programs what ucpof does to a text itself.
OWN_NORMALIZERS = 5
# The states of a larger pass no longer fit a core's cache.
_TOKENS_A_THREAD = 256


@dataclass(frozen=True)
class ExportedEmbedder:
    """The bytes of an ONNX model and of its tokenizer.

    `outline` is the same model with offsets into `model` in place of its large tensors. Opened through that,
    ONNX Runtime reads the weights where they are, and does not keep two more copies of them.
    """

    model: bytes = field(repr=False)
    tokenizer: bytes = field(repr=False)
    outline: bytes = field(repr=False)

    @cached_property
    def checksum(self) -> str:
        digest = hashlib.sha256(self.model)
        digest.update(self.tokenizer)
        return digest.hexdigest()[:16]


def import_runtime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Its wheels report usage to Microsoft otherwise.
    return import_extra("onnxruntime", "onnx")


class OnnxEncoder:
    """Only texts with the same number of tokens share a pass, so no text's result depends on another."""

    device = "cpu"

    def __init__(self, exported: ExportedEmbedder) -> None:
        runtime, model = import_runtime(), exported.model
        from tokenizers import Tokenizer, normalizers

        self._exported, self._threads = exported, thread_count()  # The session reads its bytes for good.
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = self._threads, 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("session.use_external_initializer_file_buffers_directly", "1")
        try:
            options.add_external_initializers_from_files_in_memory([MODEL_FILE], [model], [len(model)])
            self.session = runtime.InferenceSession(exported.outline, options, ["CPUExecutionProvider"])
            self._tokenizer: Any = Tokenizer.from_buffer(exported.tokenizer)
        except Exception as error:  # Both libraries raise classes with no other base.
            raise BackendError(
                f"The exported model does not open ({first_line(error)}). Upgrade onnxruntime and "
                "tokenizers, or export the classifier again with the versions that are installed here."
            ) from error
        self._outputs = [each.name for each in self.session.get_outputs() if each.name in OUTPUTS]
        steps = list(self._tokenizer.normalizer)
        self._prefix = getattr(steps[OWN_NORMALIZERS - 1], "prepend", "")
        self._tokenizer.normalizer = normalizers.Sequence(steps[OWN_NORMALIZERS:])
        self._tokenizer.no_padding()
        self.max_tokens = cast("dict[str, int]", self._tokenizer.truncation)["max_length"]
        self._characters = self.max_tokens * CHARACTERS_PER_TOKEN

    def read(self, texts: Sequence[str]) -> tuple[Vectors, Vectors, list[bool]]:
        encodings = self._tokenizer.encode_batch_fast([self._prefix + t[: self._characters] for t in texts])
        by_length = defaultdict[int, list[int]](list)
        for at, encoding in enumerate(encodings):
            by_length[len(encoding)].append(at)
        order, found = [], []
        for length, rows in by_length.items():
            size = -(-_TOKENS_A_THREAD * self._threads // max(length, 1))
            for start in range(0, len(rows), size):
                ids = np.array([encodings[at].ids or [0] for at in rows[start : start + size]], np.int64)
                found.append(self._run(ids, np.full_like(ids, length > 0)))
            order += rows
        vectors, *leading = (np.concatenate(each)[np.argsort(order)] for each in zip(*found, strict=True))
        pairs = zip(texts, encodings, strict=True)
        truncated = [len(text) > self._characters or bool(each.overflowing) for text, each in pairs]
        return vectors, leading[0] if leading else vectors[:, :0], truncated

    def _run(self, *inputs: object) -> list[Vectors]:
        try:
            return list(self.session.run(self._outputs, dict(zip(INPUTS, inputs, strict=True))))
        except Exception as error:
            raise RuntimeError(first_line(error)) from error
