"""Notices when the models that were opened are not the ones that a classifier was fitted with."""

import numpy as np

from ucpof.embedding import Embedding
from ucpof.errors import BackendError
from ucpof.fitted import Fitted
from ucpof.passes import Passes

_PROBED_LABELS = 4
# In nats a token. Another precision or device moves a log-probability by about 0.1.
_TOLERANCE = 0.35
_SAME_VECTOR = 0.99


async def check_model(passes: Passes, fitted: Fitted) -> None:
    """Scores the content-free texts again, and compares them with the values saved at fitting."""
    name, top_k = fitted.config.model.name, passes.backend.info.top_k
    if top_k != fitted.model.top_k:
        raise BackendError(
            f"The classifier's threshold was fitted on the {fitted.model.top_k} likeliest tokens, and the "
            f"model now gives {top_k}. Run `ucpof refit`."
        )
    count = min(_PROBED_LABELS, len(fitted.labels))
    now = [tokens for reading in await passes.content_free(range(count)) for tokens in reading.labels]
    saved = [tokens for reading in fitted.judge.content_free for tokens in reading.labels[:count]]
    same_tokens = list(map(len, now)) == list(map(len, saved))
    if not same_tokens or np.abs(np.concatenate(now) - np.concatenate(saved)).mean() > _TOLERANCE:
        raise BackendError(
            f"The model scores differently from {name!r}, which this classifier was fitted with, so it is "
            "another model. Point the settings at the right one, or fit again."
        )


async def check_embedder(embedding: Embedding, fitted: Fitted) -> None:
    [vector], _ = await embedding.embed([fitted.examples[0].text])
    if vector.shape != fitted.vectors[0].shape or vector @ fitted.vectors[0] < _SAME_VECTOR:
        raise BackendError(
            f"The embedder gives other vectors than {fitted.config.embedder.name!r} gave when this classifier "
            "was fitted. Point embedder.path at the right one, or fit again."
        )
