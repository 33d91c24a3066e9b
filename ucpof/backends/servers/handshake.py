"""First contact with a server that takes token ids: is it the right model, and how does it give scores?"""

import logging
import re

from pydantic import BaseModel

from ucpof.backends.protocol import ModelInfo, Prompt, Request
from ucpof.backends.servers.connection import Connection
from ucpof.backends.servers.exact import ExactBackend, Reader, check_whole
from ucpof.backends.servers.listing import Listed
from ucpof.backends.servers.llama_cpp import LlamaCpp
from ucpof.backends.servers.replies import NoRouteError, RefusedError, UnusableError
from ucpof.backends.servers.sglang import SGLang
from ucpof.backends.servers.tree import grow
from ucpof.backends.servers.vllm import ByEcho, ByTokenIds
from ucpof.backends.tokenizer import PromptTokenizer
from ucpof.config.settings import ModelSettings
from ucpof.errors import BackendError
from ucpof.system.retrieval_package import RetrievalError, locate
from ucpof.system.threads import in_own_thread

logger = logging.getLogger(__name__)

_SAMPLE = "where is the parcel that my neighbor ordered"
# The candidates are unlikely ones, so that a server cannot pass with its likeliest tokens alone.
_TRIAL = Request((Prompt((), "", "Text: hello\nLabel:", chat=False),), ("zq~", "苹"), end_token=False)
_UNSTATED_CONTEXT = 4096


class _Tokenized(BaseModel):
    tokens: list[int]


async def open_exact(
    connection: Connection, settings: ModelSettings, model: Listed, kind: str
) -> ExactBackend:
    tokenizer, revision = await in_own_thread(lambda: _load_tokenizer(settings))
    await _check_vocabulary(connection, settings, model, tokenizer)
    context = model.context
    readers: list[Reader] = [ByTokenIds(connection, model.id), ByEcho(connection, model.id)]
    if kind == "llama-cpp":
        [letter] = await tokenizer.candidate_tokens(["a"], chat=False)
        llama = await LlamaCpp.open(connection, model.id, letter[-1])
        readers, context = [llama], llama.context
    elif model.owned_by == "sglang":
        readers[0] = SGLang(connection)

    reader, top_k = await _first_that_works(connection, readers, tokenizer, settings.top_k)
    if isinstance(reader, ByEcho):
        logger.warning(
            "The server at %s must run the whole prompt again for each label, which is slow. A vLLM that "
            "has logprob_token_ids does not.",
            connection.root,
        )
    context = min(filter(None, [context, settings.context]), default=_UNSTATED_CONTEXT)
    info = ModelInfo(revision, None, context, top_k, tokenizer.formats)
    return ExactBackend(connection, reader, model.id, tokenizer, info)


def _load_tokenizer(settings: ModelSettings) -> tuple[PromptTokenizer, str | None]:
    try:
        folder, revision = locate(settings.path or settings.name, settings.revision, weights=False)
    except RetrievalError as error:
        raise BackendError(
            f"The served model's tokenizer is needed here, from model.name or model.path. {error}"
        ) from error
    return PromptTokenizer(folder), revision


async def _check_vocabulary(
    connection: Connection, settings: ModelSettings, model: Listed, tokenizer: PromptTokenizer
) -> None:
    """Another model would take the token ids as well, and score gibberish."""
    text = f" {_SAMPLE}"
    body = {"model": model.id, "content": text, "prompt": text, "add_special_tokens": False}
    try:
        theirs = (await connection.call("/tokenize", _Tokenized, body)).tokens
    except (NoRouteError, RefusedError, UnusableError):
        if settings.name not in (model.id, model.root):
            logger.warning("Could not check that the server's model is %s.", settings.name)
        return
    [ours] = await tokenizer.candidate_tokens([_SAMPLE], chat=False)
    if tuple(theirs[1 - len(ours) :]) != ours[1:]:  # Tokenizers treat a leading space in several ways.
        raise BackendError(
            f"The model at {connection.root} has another vocabulary than {settings.path or settings.name!r}, "
            "so it is another model. Serve that one, or fit with model.name set to the served model's "
            "Hugging Face name."
        )


async def _first_that_works(
    connection: Connection, readers: list[Reader], tokenizer: PromptTokenizer, top_k: int
) -> tuple[Reader, int]:
    """Also lowers `top_k` to the most that the server allows."""
    [trial] = await tokenizer.encode([_TRIAL])
    prompt, tree = trial.prefix + trial.questions[0], grow(trial.candidates, None)
    failure: Exception | None = None
    while True:
        try:
            check_whole(await readers[0].read(prompt, tree, top_k), tree, top_k, connection.root)
            return readers[0], top_k
        except (NoRouteError, RefusedError, UnusableError) as error:
            allowed = re.search(r"max allowed: (\d+)", str(error))
            if allowed and 2 <= int(allowed[1]) < top_k:
                top_k = int(allowed[1])
                continue
            # That a fallback's route is missing says less than why the reader before it failed.
            failure = failure if failure and isinstance(error, NoRouteError) else error
        if not (readers := readers[1:]):
            raise failure
