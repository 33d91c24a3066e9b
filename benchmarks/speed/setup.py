"""What the parts share: the settings, and models with random weights for a machine that can download none."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoModel, AutoModelForCausalLM, BertConfig, LlamaConfig, PreTrainedTokenizerFast

from benchmarks.sets import read
from ucpof import Config

_FIELDS = ("num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads")
# The fields, then the key heads and the vocabulary. 7b has the sizes of Qwen2.5-7B.
SHAPES = {"7b": ((28, 3584, 18_944, 28), 4, 152_064), "tiny": ((2, 64, 128, 4), 2, 8192)}
# Model time does not depend on the number of examples, so the parts that vary that number keep it short.
SHORT_FIT = {"fitting.traces": 20, "fitting.layout_texts": 0, "shots.selection": "random"}
_EMBEDDERS = {"7b": (12, 384, 1536, 12), "tiny": (1, 32, 64, 2)}


@dataclass(frozen=True)
class Setup:
    data: Path
    runs: Path
    folder: Path
    settings: dict[str, Any]
    texts: int

    @property
    def config(self) -> Config:
        return Config.load("cpu", self.settings)


def random_models(shape: str, data: Path, folder: Path) -> dict[str, Any]:
    """The settings that use them. Their answers mean nothing, so the gate gets a fixed share of the texts."""
    if not folder.exists():
        shutil.rmtree(draft := folder.with_suffix(".partial"), ignore_errors=True)
        _build(shape, data, draft)
        draft.rename(folder)
    names = {f"{table}.name": str((folder / table).resolve()) for table in ("model", "embedder")}
    return names | {"gate.trigger_rate": 0.1}


def _build(shape: str, data: Path, folder: Path) -> None:
    words = [f"Text: {row.text}\nLabel: {row.label}".replace("_", " ") for row in read(data / "few.jsonl")]
    pieces = ByteLevelBPETokenizer()
    pieces.train_from_iterator(words, 8192, special_tokens=["<end>"], show_progress=False)
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=pieces._tokenizer, pad_token="<end>", eos_token="<end>"
    )
    sizes, key_heads, vocabulary = SHAPES[shape]
    language = LlamaConfig(
        **dict(zip(_FIELDS, sizes, strict=True)),
        num_key_value_heads=key_heads,
        vocab_size=vocabulary,
        max_position_embeddings=8192,
    )
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):  # A CPU takes minutes to draw them.
        AutoModelForCausalLM.from_config(language, dtype=torch.bfloat16).save_pretrained(folder / "model")
    embedder = BertConfig(**dict(zip(_FIELDS, _EMBEDDERS[shape], strict=True)))
    AutoModel.from_config(embedder).save_pretrained(folder / "embedder")
    for table in ("model", "embedder"):
        tokenizer.save_pretrained(folder / table)
    torch.cuda.empty_cache()
