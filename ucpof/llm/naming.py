"""Asks a language model for a name and a description of each group of texts."""

import re
from collections.abc import Sequence
from contextlib import suppress

from ucpof.config import Config
from ucpof.data.texts import normalize
from ucpof.errors import CallLimitError, ScoringError
from ucpof.llm.backends.protocol import Backend, Generation, Generator, Prompt
from ucpof.llm.backends.servers.chat import ChatBackend
from ucpof.llm.language_model import LanguageModel
from ucpof.system.bill import Bill
from ucpof.system.concurrency import gather_or_cancel
from ucpof.system.progress import Progress, in_chunks

_TOKENS = 80
_QUESTION = (
    "These texts get one label in a classifier. In their language, write a name of 1 to 4 words for it and "
    "one sentence that describes it. Write only one line, in the form: name | description"
)
_ANSWER = re.compile(
    r"[\W_]*(?:name:)?[\W_]*([^|]{1,60}?)[\s*`\"']*\|\s*(?:description:\s*)?([^|]{1,400})", re.I
)


async def name_groups(
    groups: Sequence[Sequence[str]], config: Config, bill: Bill, progress: Progress
) -> list[tuple[str, str] | None]:
    """One call a group. None where the model refused, or kept to no form, or the calls ran out."""
    model = await LanguageModel.open(config, bill=bill)

    async def some(chunk: Sequence[Sequence[str]]) -> list[tuple[str, str] | None]:
        return await gather_or_cancel(_name(model.backend, texts, config.seed) for texts in chunk)

    try:
        return await in_chunks("Naming", groups, some, progress, model.chunk)
    finally:
        await model.backend.aclose()


async def _name(backend: Backend, texts: Sequence[str], seed: int) -> tuple[str, str] | None:
    shown = "\n- ".join(["Texts:", *(normalize(text)[:300] for text in texts)])
    prompt, lines = Prompt((), f"{shown}\n\n", _QUESTION, "chat" in backend.info.formats), list[str]()
    with suppress(ScoringError, CallLimitError):
        if isinstance(backend, ChatBackend):
            lines = await backend.write(prompt, _TOKENS, texts)
        elif isinstance(backend, Generator):
            lines = list((await backend.generate(Generation(prompt, _TOKENS, 1, seed))).lines)
    found = (_ANSWER.fullmatch(normalize(line.encode(errors="replace").decode())) for line in lines)
    return next(((each[1], each[2]) for each in found if each and each[1].casefold() != "name"), None)
