"""First contact with the server at `model.url`: which model it has, and how it gives scores."""

import asyncio
import logging
import re
from dataclasses import replace

from pydantic import AliasPath, BaseModel, Field, PositiveInt

from ucpof.config.settings import ModelSettings
from ucpof.errors import BackendError, ScoringError
from ucpof.llm.backends.protocol import Backend, ModelInfo, Prompt, Request
from ucpof.llm.backends.servers.choice import ChoiceBackend
from ucpof.llm.backends.servers.connection import Connection
from ucpof.llm.backends.servers.exact import ExactBackend, build_tree
from ucpof.llm.backends.servers.llama_cpp import LlamaCpp
from ucpof.llm.backends.servers.replies import (
    ForbiddenError,
    NoRouteError,
    RefusedError,
    UnusableError,
    quote,
)
from ucpof.llm.backends.servers.sglang import SGLang
from ucpof.llm.backends.servers.top_logprobs import TopLogprobsBackend
from ucpof.llm.backends.servers.verbalized import VerbalizedBackend
from ucpof.llm.backends.servers.vllm import ByEcho, ByTokenIds
from ucpof.llm.backends.tokenizer import PromptTokenizer
from ucpof.system.retrieval_package import RetrievalError, locate
from ucpof.system.threads import in_own_thread

logger = logging.getLogger(__name__)

# By what a server writes in its models' `owned_by`.
_KINDS = {"llamacpp": "llama-cpp", "vllm": "completions", "sglang": "completions"}
_SAMPLE = "where is the parcel that my neighbor ordered"
# The candidates are unlikely ones, so that a server cannot pass with its likeliest tokens alone.
_TRIAL = Request((Prompt((), "", "Text: hello\nLabel:", chat=False),), ("zq~", "苹"), end_token=False)
_DEFAULT_CONTEXT = 4096


class _Tokenized(BaseModel):
    tokens: list[int]


class _Model(BaseModel):
    id: str
    owned_by: str | None = None
    root: str | None = None
    max_model_len: PositiveInt | None = None
    n_ctx: PositiveInt | None = Field(None, validation_alias=AliasPath("meta", "n_ctx"))


class _Listing(BaseModel):
    data: list[_Model] | None


async def open_server(settings: ModelSettings) -> Backend:
    connection = await asyncio.to_thread(Connection, settings)
    try:
        if settings.backend == "stated":
            return await VerbalizedBackend.open(connection, settings)
        if settings.backend == "chat":
            return await _open_chat(connection, settings)
        return await _open_exact(connection, settings)
    except BaseException as error:
        await connection.aclose()
        if isinstance(error, ScoringError):  # No text of the user's is at fault yet.
            raise BackendError(str(error)) from None
        raise


async def _open_chat(connection: Connection, settings: ModelSettings) -> Backend:
    if settings.logprobs:
        try:
            return await TopLogprobsBackend.open(connection, settings)
        except (ScoringError, ForbiddenError):
            if settings.logprobs != "auto":
                raise
    return await ChoiceBackend.open(connection, settings)


async def _open_exact(connection: Connection, settings: ModelSettings) -> ExactBackend:
    try:
        models, kind = (await connection.call_api("/models", _Listing)).data or [], str(settings.backend)
    except UnusableError:
        raise BackendError(f"{connection.root} gives no list of models. Check model.url.") from None
    if kind == "auto":
        kind = next((_KINDS[model.owned_by] for model in models if model.owned_by in _KINDS), "")
    if not kind:
        raise BackendError(
            f"The server at {connection.root} is not llama.cpp, vLLM or SGLang. Set model.backend to "
            "completions if it takes token ids, or fit with the chat preset."
        )
    model = _choose_model(models, settings.name, connection.root)
    tokenizer, revision = await in_own_thread(lambda: _load_tokenizer(settings))
    await _check_vocabulary(connection, settings, model, tokenizer)

    context = model.max_model_len or model.n_ctx or settings.context or _DEFAULT_CONTEXT
    info = ModelInfo(revision, None, context, settings.top_k, tokenizer.formats)
    if kind == "llama-cpp":
        backend = await _first_that_works([await LlamaCpp.open(connection, model.id, info, tokenizer)])
    else:
        ways = SGLang if model.owned_by == "sglang" else ByTokenIds, ByEcho
        backend = await _first_that_works([way(connection, model.id, info, tokenizer) for way in ways])
    if isinstance(backend, ByEcho):
        logger.warning(
            "The server at %s must run the whole prompt again for each label, which is slow. A vLLM that "
            "has logprob_token_ids does not.",
            connection.root,
        )
    if settings.context and settings.context < backend.info.context:
        backend.info = replace(backend.info, context=settings.context)
    return backend


def _choose_model(models: list[_Model], name: str, root: str) -> _Model:
    """The one with that name, or the only one: a server often knows its model by another."""
    named = [model for model in models if model.id == name] or [m for m in models if m.root == name]
    if named or len(models) == 1:
        return (named or models)[0]
    served = quote(", ".join(model.id for model in models)) or "none"
    raise BackendError(
        f"The server at {root} does not serve {name!r}. It has {served}. "
        "Set model.name to one of them, and model.path to its Hugging Face name or its tokenizer's folder."
    )


def _load_tokenizer(settings: ModelSettings) -> tuple[PromptTokenizer, str | None]:
    try:
        folder, revision = locate(settings.path or settings.name, settings.revision, weights=False)
    except RetrievalError as error:
        raise BackendError(
            f"The served model's tokenizer is needed here, from model.name or model.path. {error}"
        ) from error
    return PromptTokenizer(folder), revision


async def _check_vocabulary(
    connection: Connection, settings: ModelSettings, model: _Model, tokenizer: PromptTokenizer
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


async def _first_that_works(backends: list[ExactBackend]) -> ExactBackend:
    """Also lowers `top_k` to the most that the server allows."""
    [trial] = await backends[0].tokenizer.encode([_TRIAL])
    prompt, tree = trial.prefix + trial.questions[0], build_tree(trial.candidates, None)
    failure: Exception | None = None
    while True:
        backend = backends[0]
        try:
            backend.check_complete(await backend.fetch(prompt, tree), tree)
            return backend
        except (NoRouteError, RefusedError, UnusableError) as error:
            allowed = re.search(r"max allowed: (\d+)", str(error))
            if allowed and 2 <= int(allowed[1]) < backend.info.top_k:
                backend.info = replace(backend.info, top_k=int(allowed[1]))
                continue
            # That a fallback's route is missing says less than why the way before it failed.
            failure = failure if failure and isinstance(error, NoRouteError) else error
        if not (backends := backends[1:]):
            raise failure
