"""Notices when the models that were opened are not the ones that a classifier was fitted with."""

import logging

import numpy as np

from ucpof.config import Config
from ucpof.errors import BackendError
from ucpof.llm.backends.protocol import ModelInfo
from ucpof.llm.backends.servers.drift import drifted, probed_labels
from ucpof.llm.passes import Passes
from ucpof.model.embedder import Embedder
from ucpof.training.fitted import Fitted

logger = logging.getLogger(__name__)

# Between unit vectors, that is a cosine of 0.99. Unlike a cosine, it also holds for a vector of zeros.
MAX_SQUARED_DISTANCE = 0.02


async def check_model(passes: Passes, fitted: Fitted) -> None:
    """Scores the content-free texts again, and compares them with the values saved at fitting."""
    settings, info = fitted.config.model, passes.backend.info
    _check_kind(info, fitted.model or info, fitted)
    now = await passes.content_free(probed_labels(info, len(passes.names)))
    if drifted(info, now, fitted.scorer.content_free):
        where = f" at {settings.url}" if settings.url else ""
        raise BackendError(
            f"The model{where} scores differently from {settings.name!r}, which this classifier was fitted "
            "with, so it is another model. Point the settings at the right one, or fit again."
        )
    if not info.exact:
        logger.warning("This server cannot score a given label, so the label scores are approximate.")


def _check_kind(info: ModelInfo, saved: ModelInfo, fitted: Fitted) -> None:
    if info.exact != saved.exact:
        was, now = ("exact", "approximate") if saved.exact else ("approximate", "exact")
        raise BackendError(
            f"The classifier was fitted on {was} scores, and this backend gives {now} ones. "
            "Run `ucpof refit` with the same --set."
        )
    if info.top_k != saved.top_k:
        capped = fitted.config.model.url and info.exact and info.top_k < saved.top_k
        advice = f"Start vLLM with --max-logprobs {saved.top_k}, or run" if capped else "Run"
        raise BackendError(
            f"The classifier's threshold was fitted on the {saved.top_k} likeliest tokens, and the "
            f"model now gives {info.top_k}. {advice} `ucpof refit`."
        )
    if fitted.prompts.layout.chat and "chat" not in info.formats:
        raise BackendError(
            "The classifier's prompt needs a chat template, and this model's tokenizer has none. Point "
            "model.path at the model that it was fitted with."
        )


async def open_embedder(fitted: Fitted, where: Config | None = None) -> Embedder:
    """The classifier's own embedder. `where` says where it runs, if not as its settings say."""
    embedder = await Embedder.open(
        (where or fitted.config).embedder, fitted.tuned, fitted.exported, fitted.config.text
    )
    if fitted.uses_embedder and not fitted.exported:  # An export holds its embedder, under a checksum.
        await check_embedder(embedder, fitted)
    return embedder


async def check_embedder(embedder: Embedder, fitted: Fitted) -> None:
    """Embeds a text again whose vector was saved. With none, the first centroid is that of a label's name."""
    if fitted.examples:
        [now] = await embedder.embed([fitted.examples[0].text])
        pairs = [(now.vector, fitted.vectors[0])]
        if fitted.leading_features.size:
            pairs.append((now.leading, fitted.leading_features[0]))
    elif fitted.unlabelled_vectors.size:
        [now] = await embedder.embed(fitted.other_texts.unlabelled[:1])
        pairs = [(now.vector, fitted.unlabelled_vectors[0])]
    else:
        spec = fitted.labels[0]
        total = (await embedder.vectors([words for words in (spec.name, spec.description) if words])).sum(0)
        pairs = [(total / max(np.linalg.norm(total), 1e-12), fitted.prior.centroids[0].astype(np.float32))]
    if any(new.shape != old.shape or np.sum((new - old) ** 2) > MAX_SQUARED_DISTANCE for new, old in pairs):
        raise BackendError(
            f"The embedder gives other vectors than {fitted.config.embedder.name!r} gave when this "
            "classifier was fitted. Point embedder.path at the right one, or fit again."
        )
