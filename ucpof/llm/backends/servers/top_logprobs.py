"""The `chat` backend: estimates each label's probability from one answer and its top log-probabilities.

    P(label) ≈ Σ P(the answer up to a token) · P(a runner-up there that continues the label)
               + P(the whole answer), if that is the label
               + P(the answer while it still matched the label) · P(the least likely token listed there)

What would follow a runner-up is unknown, so it counts in full for every label that it begins. The last
term stands for all that the lists leave out.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ucpof.errors import ScoringError
from ucpof.llm.backends.protocol import Prompt, Request
from ucpof.llm.backends.servers.approximate_tokenizer import estimate_tokens
from ucpof.llm.backends.servers.base import Completion
from ucpof.llm.backends.servers.chat import TRIAL, ChatBackend
from ucpof.llm.backends.servers.replies import RefusedError, UnusableError, is_log_probability
from ucpof.scoring.logprobs import LabelLogprobs

MAX_LISTED, MIN_LISTED = 20, 5
_LEAD_IN_TOKENS = 4
# Chat models like to put quotes, Markdown or the prompt's last word around a label.
_LEAD_IN = re.compile(r"""^[\s*"'`]*(label[\s*]*:[\s*"'`]*)?""")
_WORD_GOES_ON = re.compile(rb"[0-9a-z\x80-\xff]")


@dataclass(frozen=True)
class Step:
    """A generated token and the likeliest at its position, as UTF-8 with their log-probabilities."""

    token: bytes
    value: float
    likeliest: tuple[tuple[bytes, float], ...]


class TopLogprobsBackend(ChatBackend):
    async def _trial(self) -> Completion:
        """Servers differ in how many tokens they list."""
        self.info = replace(self.info, top_k=min(self._settings.top_k, MAX_LISTED))
        try:
            reply = await self._ask(TRIAL, _LEAD_IN_TOKENS)
        except RefusedError as error:
            if self.info.top_k <= MIN_LISTED or "logprobs" not in str(error):
                raise
            self.info = replace(self.info, top_k=MIN_LISTED)
            reply = await self._ask(TRIAL, _LEAD_IN_TOKENS)
        self._steps(reply)
        return reply

    async def _score(self, prompt: Prompt, request: Request) -> LabelLogprobs:
        room = max(map(estimate_tokens, request.candidates), default=0)
        estimated = await self.tokenizer.count(prompt)
        self._check_length(estimated + room)
        reply = await self._ask(prompt, room + _LEAD_IN_TOKENS, request.source)
        ran = reply.prompt_tokens or estimated
        # No tokenizer has fewer tokens than words.
        if ran >= self.info.context or ran < sum(len(m["content"].split()) for m in prompt.messages()):
            raise ScoringError(
                f"The server at {self._connection.root} seems to have truncated the prompt, to {ran} tokens. "
                "Give it a longer context, or fit with model.context set to the one that it has."
            )
        steps = self._steps(reply)
        values = estimate(request.candidates, steps, finished=reply.finish_reason != "length")
        return LabelLogprobs(
            labels=tuple((value,) for value in values),
            ends=(0.0,) * len(values) if request.end_token else (),
            top=tuple(sorted((value for _, value in steps[0].likeliest), reverse=True)[: self.info.top_k]),
            tokens=ran + len(steps) - 1,
        )

    async def _ask(self, prompt: Prompt, tokens: int, source: str = "") -> Completion:
        options = {"temperature": 0, "logprobs": True, "top_logprobs": self.info.top_k}
        return await self._call(prompt, tokens, options, [source])

    def _steps(self, reply: Completion) -> list[Step]:
        """A runner-up at -9999 is dropped: OpenAI fills its list with those when it is sure."""
        if not reply.generated:
            silent = "text" in reply.model_fields_set and not reply.text
            why = "the model's answer was empty" if silent else "choices.0.logprobs is missing"
            raise UnusableError(self._connection.root, why)
        steps = []
        for step in reply.generated:
            listed = [(t.as_bytes(), t.logprob) for t in step.top_logprobs if is_log_probability(t.logprob)]
            if len(listed) < 2:
                raise UnusableError(self._connection.root, "top_logprobs has no runner-up")
            steps.append(Step(step.as_bytes(), step.logprob, tuple(listed)))
        return steps


def estimate(names: Sequence[str], steps: Sequence[Step], finished: bool) -> list[float]:
    """Each name's log-probability. `finished` is false where the answer was cut off."""
    labels = [_normalize(name.encode()) or name.encode() for name in names]
    terms: list[list[float]] = [[] for _ in labels]
    unlisted = [0.0] * len(labels)
    answer, logprob = b"", 0.0
    for step in steps:
        so_far = _normalize(answer)
        following = [at for at, label in enumerate(labels) if label.startswith(so_far)]
        for at in following:
            unlisted[at] = logprob + min(value for _, value in step.likeliest)
        for token, value in step.likeliest if following else ():
            if token != step.token:
                text = _normalize(answer + token)
                for at in _matches(text, labels, may_go_on=text != so_far):
                    terms[at] += [logprob + value] if at in following else []
        answer += step.token
        # Once the answer has left every label, its further words make it no less that label.
        logprob += step.value if following else 0.0
    for at in _matches(_normalize(answer), labels, may_go_on=not finished):
        terms[at].append(logprob)
    totals = [np.logaddexp.reduce([*own, rest]) for own, rest in zip(terms, unlisted, strict=True)]
    return [min(float(total), 0.0) for total in totals]


def _matches(text: bytes, labels: Sequence[bytes], may_go_on: bool) -> list[int]:
    """The labels that `text` is, or begins; failing those, the longest whole one that it starts with."""
    if not text:
        return []
    begun = [at for at, label in enumerate(labels) if label == text or (may_go_on and label.startswith(text))]
    if begun:
        return begun
    whole = [each for each in labels if text.startswith(each) and not _WORD_GOES_ON.match(text, len(each))]
    return [at for at, label in enumerate(labels) if label == max(whole, key=len, default=None)]


def _normalize(text: bytes) -> bytes:
    """A token can end inside a character, so bytes that are not UTF-8 pass through."""
    words = text.decode(errors="surrogateescape").casefold().replace("_", " ")
    return _LEAD_IN.sub("", words).encode(errors="surrogateescape")
