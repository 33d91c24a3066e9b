"""The `chat` backend without log-probabilities: the model names its answer, in one call."""

import json
import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ucpof.llm.backends.protocol import Prompt, Request
from ucpof.llm.backends.servers.approximate_tokenizer import estimate_tokens
from ucpof.llm.backends.servers.base import Completion
from ucpof.llm.backends.servers.chat import TRIAL, ChatBackend, ThinkingError
from ucpof.llm.backends.servers.replies import RefusedError
from ucpof.scoring.logprobs import LabelLogprobs

logger = logging.getLogger(__name__)

_SPARE_TOKENS, _MOST_LABELS = 24, 12
_FILTERED = re.compile(r"(?i)content.?(filter|policy|management)|safety|flagged")
_DECORATION = re.compile(r"""^[\s*"'`(\[-]*((labels?|answer)[\s*]*:[\s*"'`(\[]*)?|[\s*"'`)\].。]*$""")


class ChoiceBackend(ChatBackend):
    """A JSON schema holds the answer to the candidates. Servers may ignore it, so every answer is checked."""

    _takes_schema = True

    async def _negotiate(self) -> Completion:
        self.info = replace(self.info, top_k=0)
        return await self._negotiate_or_let_think()

    async def _trial(self) -> Completion:
        return await self._ask(TRIAL, Request((), ("yes", "no"), False))

    async def _score(self, prompt: Prompt, request: Request) -> LabelLogprobs:
        self._check_length(await self.tokenizer.count(prompt) + _room(request))
        reply, names = await self._answer(prompt, request), request.candidates
        named = named_in(reply.answer, names, request.several) if reply else None
        scores = [0.0 if named is None or at in named else -1.0 for at in range(len(names))]
        ends = (0.0,) * len(names) if request.end_token else ()
        return LabelLogprobs(tuple((score,) for score in scores), ends, (0.0,), reply.billed if reply else 0)

    async def _answer(self, prompt: Prompt, request: Request) -> Completion | None:
        had_room = self._may_think
        try:
            return await self._ask(prompt, request)
        except ThinkingError:  # The trial was too easy to make it think.
            self._may_think = True
            return None if had_room else await self._answer(prompt, request)
        except RefusedError as error:
            if not _FILTERED.search(str(error)):
                raise
            logger.warning("The server's content filter refused a text, so the model has no say on it.")
            return None

    async def _ask(self, prompt: Prompt, request: Request) -> Completion:
        options, sources = {"temperature": 0}, [request.source]
        if self._takes_schema:
            with suppress(RefusedError):
                return await self._call(prompt, _room(request), options | _schema(request), sources)
        reply = await self._call(prompt, _room(request), options, sources)
        self._takes_schema = False
        return reply


def _room(request: Request) -> int:
    lengths = sorted(estimate_tokens(name) + 3 for name in request.candidates)
    return sum(lengths[-_MOST_LABELS if request.several else -1 :]) + _SPARE_TOKENS


def _schema(request: Request) -> dict[str, Any]:
    """Within OpenAI's strict subset: an object, with every field required and no others allowed."""
    one = {"type": "string", "enum": list(request.candidates)}
    fields = {"labels": {"type": "array", "items": one}} if request.several else {"label": one}
    schema = {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
    wrapped = {"name": "answer", "strict": True, "schema": schema}
    return {"response_format": {"type": "json_schema", "json_schema": wrapped}}


def named_in(answer: str, names: Sequence[str], several: bool = False) -> set[int] | None:
    """The names that an answer consists of, as JSON or as its first or last line. None if it is no such.

    A name within a sentence does not count, since the sentence may deny it or refuse to answer.
    """
    known = {_bare(name): at for at, name in enumerate(names)} | {name: at for at, name in enumerate(names)}
    lines = answer.strip().splitlines()
    readings = [[line] for line in (*lines[:1], *lines[-1:])]
    if several:
        readings = [answer.strip().split(mark) for mark in (";", "\n", ",")] + readings
    with suppress(ValueError, AttributeError, RecursionError):
        [value] = json.loads(answer[answer.index("{") : answer.rindex("}") + 1]).values()
        readings.insert(0, list(map(str, value)) if several and isinstance(value, list) else [str(value)])
    for parts in readings:
        if all(part in known or _bare(part) in known for part in parts):
            return {known[part if part in known else _bare(part)] for part in parts}
    return None


def _bare(name: str) -> str:
    words = " ".join(name[:2000].replace("_", " ").casefold().split())
    return _DECORATION.sub("", words) or words or "\0"
