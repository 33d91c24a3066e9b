"""The `stated` backend, which asks for a verbalized confidence, as the CaliDist paper does."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from ucpof.errors import ScoringError
from ucpof.llm.backends.protocol import Prompt, Request
from ucpof.llm.backends.servers.approximate_tokenizer import estimate_tokens
from ucpof.llm.backends.servers.base import Completion
from ucpof.llm.backends.servers.chat import TRIAL, ChatBackend
from ucpof.scoring.logprobs import LabelLogprobs

# A saved classifier's scores hold for these very words.
_CHOOSE = "Answer with exactly one of these, and nothing else: {}"
_HOW_SURE = "How likely is it that your answer is right? Reply with only a percentage, from 0% to 100%."

_SPARE_TOKENS = 24
_MARGIN = 0.005
_NUMBER = r"(?<![\d.,])(\d{1,3}(?:[.,]\d+)?)(?!\d)"


class VerbalizedBackend(ChatBackend):
    """The model names a label and then its confidence. The other labels share the rest."""

    async def _trial(self) -> Completion:
        return await self._ask(TRIAL, _SPARE_TOKENS)

    async def _negotiate(self) -> Completion:
        return await self._negotiate_or_let_think()

    async def _ask(self, prompt: Prompt, tokens: int) -> Completion:
        return await self._call(prompt, tokens, {"temperature": 0})

    async def _score(self, prompt: Prompt, request: Request) -> LabelLogprobs:
        """An answer that names no label leaves them all equally likely."""
        names = request.candidates
        asked = replace(prompt, question=f"{prompt.question}\n{_CHOOSE.format('; '.join(names))}")
        room = max(map(estimate_tokens, names)) + _SPARE_TOKENS
        self._check_length(await self.tokenizer.count(asked) + 2 * room + estimate_tokens(_HOW_SURE))
        reply = await self._ask(asked, room)
        probabilities, tokens = [1 / len(names)] * len(names), reply.tokens
        if (named := named_label(reply.answer, names)) is not None:
            history = (*asked.history, (asked.preamble + asked.question, names[named]))
            reply = await self._ask(Prompt(history, "", _HOW_SURE, chat=True), _SPARE_TOKENS)
            # However unsure the model says it is, the label that it named stays the likeliest.
            sure = min(max(parse_confidence(reply.answer), 1 / len(names) + _MARGIN), 1 - _MARGIN)
            probabilities = [(1 - sure) / max(len(names) - 1, 1)] * len(names)
            probabilities[named] = sure
            tokens += reply.tokens
        return LabelLogprobs(
            labels=tuple((math.log(p),) for p in probabilities),
            ends=(0.0,) * len(names) if request.end_token else (),
            top=(math.log(max(probabilities)), math.log(max(1 - max(probabilities), _MARGIN))),
            tokens=tokens,
        )


def named_label(answer: str, names: Sequence[str]) -> int | None:
    """The name that comes first in the answer as whole words; of two that start together, the longer."""
    if answer.strip() in names:
        return names.index(answer.strip())
    said, found = " ".join(answer.replace("_", " ").split()).casefold(), []
    for at, name in enumerate(names):
        words = re.escape(name.replace("_", " ").casefold())
        if match := re.search(rf"(?<![a-z0-9]){words}(?![a-z0-9])", said):
            found.append((match.start(), -len(name), at))
    return min(found)[2] if found else None


def parse_confidence(answer: str) -> float:
    """`85%`, `85 percent`, `85` or `0.85`. The error leaves out the answer, which may quote a text."""
    found = re.findall(_NUMBER + r"\s*(?:%|percent)", answer) or re.findall(_NUMBER, answer)
    if len(set(found)) == 1 and (value := float(found[0].replace(",", "."))) <= 100:
        is_share = value < 1 or found[0] in ("1.0", "1.00")
        return value if is_share and "%" not in answer else value / 100
    raise ScoringError("Asked how sure it is, the model did not state one percentage.")
