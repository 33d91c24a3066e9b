"""Trains SetFit and classifies with it. The job's file is replaced by the result."""

import json
import sys
from pathlib import Path

from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments

from benchmarks.meters import now, peak_gb

_TRAINING_TOKENS = 128

file = Path(sys.argv[1])
job = json.loads(file.read_text())
began = now()
strategy = "one-vs-rest" if isinstance(job["labels"][0], list) else None
model = SetFitModel.from_pretrained(job["folder"], device=job["device"], multi_target_strategy=strategy)
# The SetFit paper's recipe: 20 pairs of each kind an example, one epoch, batches of 16, a rate of 2e-5.
pairs = 2 * 20 * len(job["texts"])
arguments = TrainingArguments(
    output_dir=str(file.parent),
    num_iterations=20,
    max_steps=job["steps"] if job["steps"] and 16 * job["steps"] < pairs else -1,
    save_strategy="no",
    report_to="none",
    show_progress_bar=False,
)
examples = Dataset.from_dict({"text": job["texts"], "label": job["labels"]})
limit, model.model_body.max_seq_length = model.model_body.max_seq_length, _TRAINING_TOKENS
Trainer(model=model, args=arguments, train_dataset=examples).train()
model.model_body.max_seq_length = limit
fitted = now()
probabilities = model.predict_proba(job["tests"], as_numpy=True)
costs = {"fit_seconds": fitted - began, "seconds": now() - fitted, "peak_gb": peak_gb()}
spare = model.predict_proba(job["spare"], as_numpy=True).tolist() if job["spare"] else []
file.write_text(json.dumps({"probabilities": probabilities.tolist(), "spare": spare} | costs))
