"""Scores every label with cappr and its prefix cache. The job's file is replaced by the result."""

import json
import sys
from pathlib import Path

from cappr.huggingface.classify import cache_model, log_probs_conditional
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

from benchmarks.meters import now

file = Path(sys.argv[1])
job = json.loads(file.read_text())
model = AutoModelForCausalLM.from_pretrained(job["folder"], torch_dtype=job["precision"]).to(job["device"])
# AutoTokenizer does not know the class names that later releases of transformers save.
inputs = ["input_ids", "attention_mask"]
tokenizer = PreTrainedTokenizerFast.from_pretrained(job["folder"], model_input_names=inputs)
cached = cache_model((model, tokenizer), job["prefix"])


def score(texts: list[str], labels: list[str]) -> list[list[list[float]]]:
    return log_probs_conditional(texts, labels, cached, show_progress_bar=False, batch_size_completions=16)


score(job["questions"][:1], job["labels"][:16])
began = now()
scores = score(job["questions"], job["labels"])
file.write_text(json.dumps({"seconds": now() - began, "scores": scores}))
