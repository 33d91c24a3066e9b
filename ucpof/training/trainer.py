"""Fine-tunes a sentence embedder on labelled texts, in folds, so that some examples stay fit to measure it.

Every stage starts from the pretrained weights and trains for as many epochs, so that a fold's model is a
fair stand-in for the final one. The folds leave some examples out, and the final stage trains on all.
Dropout stays off, so the plan's seed decides everything and no global generator is touched.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, normalize

from ucpof.model.torch_encoder import TorchEncoder, split_by_length
from ucpof.scoring.arrays import Bools, Ints, Vectors
from ucpof.scoring.decision import NO_FIT
from ucpof.system.devices import choose_precision

MAX_TEXT_TOKENS = 64
MAX_TRAINING_TOKENS = 90_000  # All stages together.
MAX_SMALL_SET_EPOCHS, MAX_EPOCHS = 5, 3
MAX_FOLDS = 3
MIN_HELD_OUT, MAX_HELD_OUT = 100, 150
BATCH_SIZE = 16
# A large set trains in under half the time: the upper layers alone at a higher rate, on batches that
# are sorted by length. That cost a small set a point.
LARGE_SET, _UPPER_RATE, _SORTED_BATCHES = 300, 1.6, 6
LEARNING_RATE, PAIR_LEARNING_RATE, HEAD_LEARNING_RATE = 1e-4, 6e-5, 1e-3
WARMUP_SHARE = 0.1
HEAD_TEMPERATURE = 0.1
BINARY_LEARNING_RATE, BIAS_LEARNING_RATE, _FIRST_BIAS = 2e-4, 1e-2, -3.5  # For multi-label.
MAX_PAIR_LABELS = BATCH_SIZE // 2  # With more labels, few pairs in a batch share one.


@dataclass(frozen=True, eq=False)
class Stage:
    """One training run. It may learn from `rows` only, and `batches` has the rows of each step.

    `rows` lacks the `held_out` examples and their near-duplicates. The final stage holds nothing out.
    """

    rows: Ints
    held_out: Ints
    batches: Sequence[Ints]
    upper_layers_only: bool = False


@dataclass(frozen=True, eq=False)
class Plan:
    """The stages, to be trained in order. Where `final` has no batches, the only fold is the final model."""

    folds: Sequence[Stage]
    final: Stage

    @property
    def steps(self) -> int:
        return sum(len(stage.batches) for stage in (*self.folds, self.final))


def plan_stages(
    labels: Ints, lengths: Ints, examples: int, near_duplicates: Mapping[int, frozenset[int]], seed: int
) -> Plan:
    """Chooses the folds and every batch. Rows after the first `examples` are label names or descriptions.

    Only the keys of `near_duplicates` are held out. Rows that fit no label may be, but are in no batch: they
    share no meaning, and an embedder that knew them by heart would hide from the head what new ones are like.
    """
    rng = np.random.default_rng(seed)
    everything = np.arange(len(labels))
    pool = rng.permutation(np.array(sorted(near_duplicates), np.int64))
    pool = pool[np.bincount(labels[:examples] + 1)[labels[pool] + 1] > 1]
    pool = pool[np.argsort(labels[pool], kind="stable")]
    parts = math.ceil(len(pool) / min(math.ceil(examples / MAX_FOLDS), MAX_HELD_OUT))
    splits: list[tuple[Ints, Ints]] = []
    for part in (pool[start::parts] for start in range(min(parts, MAX_FOLDS))):
        rows = np.setdiff1d(everything, list(frozenset[int]().union(*{near_duplicates[row] for row in part})))
        held_out = part[np.isin(labels[part], labels[rows[rows < examples]])]
        if len(held_out):
            splits.append((rows, held_out))
        if sum(len(each) for _, each in splits) >= MIN_HELD_OUT:
            break

    def stage(rows: Ints, held_out: Ints, epochs: float) -> Stage:
        read = rows[labels[rows] != NO_FIT]
        order = np.concatenate([rng.permutation(read) for _ in range(math.ceil(epochs))] or [read])
        steps = int(epochs * len(read)) // BATCH_SIZE
        if examples < LARGE_SET:
            return Stage(rows, held_out, list(order[: steps * BATCH_SIZE].reshape(steps, BATCH_SIZE)))
        return Stage(rows, held_out, _batches(order[: steps * BATCH_SIZE], lengths, rng), True)

    lengths, examples = lengths * (labels != NO_FIT), int((labels[:examples] != NO_FIT).sum())
    # Where two stages could not read every row anyway, the fold gets the whole budget.
    has_final = len(splits) != 1 or 2 * lengths.sum() <= MAX_TRAINING_TOKENS
    epoch_tokens = sum(lengths[rows].sum() for rows, _ in splits) + has_final * lengths.sum()
    most = MAX_SMALL_SET_EPOCHS if examples < LARGE_SET else MAX_EPOCHS
    epochs = min(most, MAX_TRAINING_TOKENS / int(epoch_tokens))
    folds = [stage(rows, held_out, epochs) for rows, held_out in splits]
    return Plan(folds, stage(everything, everything[:0], epochs if has_final else 0))


def _batches(order: Ints, lengths: Ints, rng: np.random.Generator) -> list[Ints]:
    """Texts of like length share a batch, which then takes one pass with little padding."""
    batches = list[Ints]()
    for start in range(0, len(order), _SORTED_BATCHES * BATCH_SIZE):
        rows = order[start : start + _SORTED_BATCHES * BATCH_SIZE]
        batches += list(
            rng.permutation(rows[np.argsort(lengths[rows], kind="stable")].reshape(-1, BATCH_SIZE))
        )
    return batches


class Trainer:
    """Trains the encoder's model in place. `vectors` are the embeddings that it gives `texts` now.

    In multi-label, `labels` has a row a text and a column a label.
    """

    def __init__(
        self, encoder: TorchEncoder, texts: Sequence[str], labels: Ints | Bools, vectors: Vectors
    ) -> None:
        self._encoder, self._model = encoder, encoder.loaded.model
        # cross_entropy takes only int64, and numpy 1 on Windows counts in int32.
        self._labels, self._vectors = labels.astype(np.int64), vectors
        prompt = self._model.prompts.get(self._model.default_prompt_name, "")  # As `encode` adds it.
        self._texts = [prompt + text for text in encoder.loaded.prepare(texts)]
        chunks = (
            _tokenize(self._model, self._texts[start : start + 256]) for start in range(0, len(texts), 256)
        )
        self.lengths: Ints = np.concatenate([chunk["attention_mask"].sum(1).numpy() for chunk in chunks])
        self._weights = encoder.weights()
        self._pretrained = {name: each.detach().to("cpu", copy=True) for name, each in self._weights.items()}

    def train(self, stage: Stage) -> Iterator[float]:
        """Yields each step's loss. When it ends, the model has this stage's weights, ready to embed."""
        if not stage.batches:
            return
        self.restore()
        head = self._centroids(stage.rows)
        trained = self._encoder.upper_weights() if stage.upper_layers_only else self._weights
        weights = [weight.requires_grad_() for weight in trained.values()]
        groups: list[dict[str, Any]] = [{"params": weights}]
        groups.append({"params": [head.requires_grad_()], "lr": HEAD_LEARNING_RATE})
        bias = torch.full((len(head),), _FIRST_BIAS, device=head.device, requires_grad=True)
        groups.append({"params": [bias], "lr": BIAS_LEARNING_RATE})
        rate = PAIR_LEARNING_RATE if len(head) <= MAX_PAIR_LABELS else LEARNING_RATE
        rate = BINARY_LEARNING_RATE if self._labels.ndim > 1 else rate
        rate *= _UPPER_RATE if stage.upper_layers_only else 1
        optimizer = torch.optim.AdamW(groups, rate, weight_decay=0, fused=True)
        steps = len(stage.batches)
        warmup = max(1, round(WARMUP_SHARE * steps))
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min((step + 1) / warmup, (steps - step) / (steps - warmup + 1))
        )
        self._model.eval()
        for batch in stage.batches:
            with torch.enable_grad():
                loss = self._loss(batch, head, bias)
                torch.autograd.backward(loss, inputs=[*weights, head, bias])
            nn.utils.clip_grad_norm_(weights, 1.0)
            optimizer.step()
            optimizer.zero_grad(set_to_none=False)  # Fresh memory at each step costs a twentieth of it.
            schedule.step()
            yield loss.item()
        optimizer.zero_grad()

    def finish(self) -> bytes:
        """The weights that changed, as safetensors. The model goes on with them as rounded for saving."""
        now = ((name, weight.detach().cpu()) for name, weight in self._weights.items())
        content = save(
            {name: w.half().contiguous() for name, w in now if not w.equal(self._pretrained[name])}
        )
        self._encoder.load_weights(content)
        return content

    def restore(self) -> None:
        """Puts the pretrained weights back."""
        for name, weight in self._weights.items():
            weight.grad = None
            weight.detach().copy_(self._pretrained[name])

    def move(self, device: str) -> None:
        self._model.to(device)
        self._weights = self._encoder.weights()

    def _centroids(self, rows: Ints) -> Tensor:
        rows = rows if self._labels.ndim > 1 else rows[self._labels[rows] != NO_FIT]
        vectors = torch.from_numpy(self._vectors[rows]).float()
        if self._labels.ndim > 1:
            sums = torch.from_numpy(self._labels[rows]).float().T @ normalize(vectors - vectors.mean(0))
            return normalize(sums).to(self._model.device)
        sums = torch.zeros(int(self._labels.max()) + 1, vectors.shape[1])
        sums.index_add_(0, torch.from_numpy(self._labels[rows]), normalize(vectors - vectors.mean(0)))
        return normalize(sums).to(self._model.device)

    def _loss(self, batch: Ints, head: Tensor, bias: Tensor) -> Tensor:
        """With few labels the pair loss, else cross-entropy over a cosine head on centred embeddings.

        In multi-label it is binary cross-entropy, summed over the labels.
        """
        batch = batch[np.argsort(self.lengths[batch], kind="stable")]
        parts = []
        for rows in split_by_length(batch, self.lengths):
            features = _tokenize(self._model, [self._texts[row] for row in rows])
            features = {key: x.to(head.device) if isinstance(x, Tensor) else x for key, x in features.items()}
            with torch.autocast("cpu", enabled=_has_mixed_precision(head.device)):
                parts.append(self._model(features)["sentence_embedding"][:, : head.shape[1]].float())
        vectors = normalize(torch.cat(parts))
        labels = torch.from_numpy(self._labels[batch]).to(head.device)
        if labels.ndim == 1 and len(head) <= MAX_PAIR_LABELS:
            return _pair_loss(vectors, labels)
        cosines = normalize(vectors - vectors.mean(0)) @ normalize(head).T
        if labels.ndim > 1:
            return len(head) * binary_cross_entropy_with_logits(
                cosines / HEAD_TEMPERATURE + bias, labels.float()
            )
        return cross_entropy(cosines / HEAD_TEMPERATURE, labels)


def _has_mixed_precision(device: torch.device) -> bool:
    """A CPU with instructions for bfloat16 multiplies in that. The weights stay in float32."""
    return device.type == "cpu" and choose_precision(device) == "bfloat16"


def _pair_loss(vectors: Tensor, labels: Tensor) -> Tensor:
    """SetFit's loss over all pairs in a batch: (cosine - 1)² within a label, plus cosine² across labels."""
    same = labels[:, None] == labels
    errors = (vectors @ vectors.T - same.float()).square()
    within = errors[same].sum() / (same.sum() - len(labels)).clamp(min=1)
    return within + errors[~same].sum() / (~same).sum().clamp(min=1)


def _tokenize(model: Any, texts: Sequence[str]) -> dict[str, Any]:
    limit = model.max_seq_length
    model.max_seq_length = min(limit or MAX_TEXT_TOKENS, MAX_TEXT_TOKENS)
    try:
        preprocess = getattr(model, "preprocess", None) or model.tokenize
        return dict(preprocess([text[: 32 * MAX_TEXT_TOKENS] for text in texts]))
    finally:
        model.max_seq_length = limit
