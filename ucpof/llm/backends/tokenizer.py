"""Prompts and labels to token ids, for every backend that scores exact tokens."""

import asyncio
import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, TypeVar

from ucpof.errors import BackendError, InputError
from ucpof.llm.backends.protocol import Generated, Prompt, Request, cut_at_word, opening_line
from ucpof.system.retrieval_package import first_line

Tokens = tuple[int, ...]
Result = TypeVar("Result")

# A Unicode noncharacter. A prompt is tokenized in pieces that end at it.
_BREAK = "\ufdd0"
_ANSWER = "answer9"
_CHARACTERS_PER_TOKEN = 32
# Some templates print today's date. A fixed one keeps a saved classifier's prompt the same.
_DATE = datetime(2024, 7, 26)
_TODAY = re.compile(r"""strftime_now\(\s*("[^"]*"|'[^']*')\s*\)""")
_TEMPLATE_OPTIONS = {"enable_thinking": False, "date_string": "26 Jul 2024"}


@dataclass(frozen=True)
class Encoded:
    """A request in tokens. Each of `questions` follows `prefix` and has at least one token."""

    prefix: Tokens
    questions: tuple[Tokens, ...]
    candidates: tuple[Tokens, ...]
    end: int | None


@dataclass(frozen=True)
class _Boundary:
    """How an answer is joined to a prompt.

    `opening` closes the prompt, `space` goes before the answer, `end` is the token after it, and `context`
    is a short prompt after which answers are tokenized.
    """

    opening: str
    space: str
    end: int
    context: str


class PromptTokenizer:
    """Owns a transformers tokenizer and the one thread that may use it."""

    def __init__(self, folder: Path) -> None:
        """Blocks while it loads."""
        from transformers import AutoTokenizer

        try:
            self._tokenizer: Any = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        except Exception as error:  # Damaged or foreign files fail in many ways.
            raise BackendError(f"No tokenizer could be loaded from {folder}: {first_line(error)}") from error
        if not self._pieces(_ANSWER):
            raise BackendError(f"{folder} lacks its tokenizer's files. Copy or download the model again.")
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="ucpof-tokenizer")
        self._markup = self._markup_pattern()
        bos = self._tokenizer.bos_token_id
        self._bos: Tokens = (bos,) if self._tokenizer.encode("a")[:1] == [bos] else ()
        self._boundaries = {False: _Boundary("", " ", self._token_after("Label: a", "\n\nText:"), "Label:")}
        if self._tokenizer.chat_template:
            # transformers lets no function be passed in the place of `strftime_now`.
            template = self._tokenizer.get_chat_template()
            self._tokenizer.chat_template = _TODAY.sub(lambda call: _DATE.strftime(call[1]), template)
            self._boundaries[True] = self._chat_boundary()
        self.formats = ("plain", "chat")[: len(self._boundaries)]
        self._prefix = lru_cache(8)(self._encode_prefix)
        self._line_ends = cache(self._find_line_ends)
        self._candidate = lru_cache(32_768)(self._encode_candidate)

    async def encode(self, requests: Sequence[Request]) -> list[Encoded]:
        return await self._call(lambda: [self._encode(request) for request in requests])

    async def truncate(self, texts: Sequence[str], tokens: int) -> list[str]:
        return await self._call(lambda: [self._truncate(text, tokens) for text in texts])

    async def count(self, prompt: Prompt) -> int:
        return len(await self.ids(prompt))

    async def ids(self, prompt: Prompt) -> Tokens:
        return await self._call(lambda: self._ids(self._render(prompt)))

    async def generated(self, prompt: Tokens, lines: Sequence[Sequence[int]]) -> Generated:
        """The text of the lines that were sampled after `prompt`, and what they cost."""
        texts = await self._call(lambda: [self._tokenizer.decode(x, skip_special_tokens=True) for x in lines])
        return Generated(tuple(map(opening_line, texts)), len(prompt) + sum(len(line) - 1 for line in lines))

    async def line_ends(self) -> frozenset[int]:
        """The tokens that hold a line break or end a turn."""
        return await self._call(self._line_ends)

    async def render(self, prompt: Prompt) -> str:
        def with_bos() -> str:
            text = self._render(prompt).replace(_BREAK, "")
            bos = self._tokenizer.bos_token if self._bos else ""
            return str(bos + text.removeprefix(bos))

        return await self._call(with_bos)

    async def candidate_tokens(self, candidates: Sequence[str], chat: bool) -> list[Tokens]:
        return await self._call(lambda: [self._candidate(candidate, chat) for candidate in candidates])

    async def _call(self, function: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._thread, function)

    def _encode(self, request: Request) -> Encoded:
        first = request.prompts[0]
        prompts = [self._ids(self._render(prompt)) for prompt in request.prompts]
        # Tokens can merge across the end of the prefix, so only those that all prompts share are cached.
        heads = [self._prefix(replace(first, question="")), *(prompt[:-1] for prompt in prompts)]
        shared = len(os.path.commonprefix(heads))
        return Encoded(
            prefix=prompts[0][:shared],
            questions=tuple(prompt[shared:] for prompt in prompts),
            candidates=tuple(self._candidate(candidate, first.chat) for candidate in request.candidates),
            end=self._boundaries[first.chat].end if request.end_token else None,
        )

    def _encode_prefix(self, prompt: Prompt) -> Tokens:
        """The tokens that two prompts share whose questions have nothing in common but a first letter."""
        one, other = (self._ids(self._render(replace(prompt, question=q))) for q in ("Z", "Q"))
        return tuple(os.path.commonprefix([one, other]))

    def _encode_candidate(self, candidate: str, chat: bool) -> Tokens:
        boundary = self._boundaries[chat]
        answer = boundary.space + self._as_text(candidate)
        before, joined = self._pieces(boundary.context), self._pieces(boundary.context + answer)
        tokens = joined[len(before) :] if joined[: len(before)] == before else self._pieces(answer)
        if not tokens:
            raise InputError(f"The model has no tokens for the label name {candidate!r}. Give it another.")
        return tokens

    def _render(self, prompt: Prompt) -> str:
        history = tuple((self._as_text(asked), self._as_text(answer)) for asked, answer in prompt.history)
        safe = Prompt(history, "", self._as_text(prompt.preamble + prompt.question), prompt.chat)
        if not prompt.chat:
            return safe.plain()
        return self._template(safe.messages(), True).rstrip(" ") + self._boundaries[True].opening

    def _template(self, messages: list[dict[str, str]], open_answer: bool) -> str:
        options = {"tokenize": False, "add_generation_prompt": open_answer, **_TEMPLATE_OPTIONS}
        return str(self._tokenizer.apply_chat_template(messages, **options))

    def _chat_boundary(self) -> _Boundary:
        question = [{"role": "user", "content": "Text"}]
        asked = self._template(question, True).rstrip(" ")
        answered = self._template([*question, {"role": "assistant", "content": _ANSWER}], False)
        before, _, after = answered.partition(_ANSWER)
        between = before[len(asked) :] if before.startswith(asked) else ""
        opening = between.rstrip(" ")
        if (asked + opening).rstrip().endswith("<think>"):
            opening += "\n</think>\n\n"
        end = self._token_after(before + _ANSWER, after.lstrip(" ") or self._tokenizer.eos_token or "\n")
        return _Boundary(opening, " " if between.endswith(" ") else "", end, asked + opening)

    def _token_after(self, text: str, ending: str) -> int:
        joined = self._pieces(text + ending)
        shared = len(os.path.commonprefix([self._pieces(text), joined]))
        return joined[min(shared, len(joined) - 1)]

    def _find_line_ends(self) -> frozenset[int]:
        texts = self._tokenizer.batch_decode([[token] for token in range(len(self._tokenizer))])
        ends = [*self._tokenizer.all_special_ids, *(boundary.end for boundary in self._boundaries.values())]
        return frozenset(ends).union(token for token, text in enumerate(texts) if "\n" in text)

    def _markup_pattern(self) -> re.Pattern[str]:
        """Matches the first character of each special token, and of added ones such as `<think>`."""
        tokens = {token for token in self._tokenizer.get_added_vocab() if token[:1] in "<["}
        tokens |= set(self._tokenizer.all_special_tokens)
        rests: dict[str, list[str]] = {}
        for token in sorted(token for token in tokens if len(token) > 1):
            rests.setdefault(token[0], []).append(re.escape(token[1:]))
        choices = [f"{re.escape(start)}(?={'|'.join(rest)})" for start, rest in rests.items()]
        return re.compile("|".join(choices) or "(?!)", re.IGNORECASE)

    def _as_text(self, text: str) -> str:
        """Put a break inside every special token, so that no piece holds a whole one."""
        return self._markup.sub(rf"\g<0>{_BREAK}", text.replace(_BREAK, ""))

    def _pieces(self, text: str) -> Tokens:
        pieces = self._tokenizer(text.split(_BREAK), add_special_tokens=False, verbose=False)["input_ids"]
        return tuple(token for piece in pieces for token in piece)

    def _ids(self, rendered: str) -> Tokens:
        tokens = self._pieces(rendered)
        return tokens if tokens[:1] == self._bos else self._bos + tokens

    def _truncate(self, text: str, tokens: int) -> str:
        text = text[: tokens * _CHARACTERS_PER_TOKEN]

        def fits(length: int) -> bool:
            return len(self._pieces(self._as_text(text[:length]))) <= tokens

        if fits(len(text)):
            return text
        low, high = 0, len(text)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if fits(middle) else (low, middle)
        return cut_at_word(text, low)
