"""Estimates token counts for a model whose tokenizer is not here. They lean high."""

import math
import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from ucpof.llm.backends.protocol import Prompt, cut_at_word

# Chat servers turn `<|im_end|>`, `</s>` or `[INST]` in a message into the special token.
_MARKUP = re.compile(r"<(?=[^\s<>]{1,60}>)|\[(?=/?[A-Z_]{3,60}\])")
_LETTER = 0.3
_PER_MESSAGE = 6
_PER_PROMPT = 40  # Room for a system message that the template may add.


class ApproximateTokenizer:
    async def truncate(self, texts: Sequence[str], tokens: int) -> list[str]:
        return [_truncate(text, tokens) for text in texts]

    async def count(self, prompt: Prompt) -> int:
        contents = [message["content"] for message in prompt.messages()]
        return _PER_PROMPT + sum(_PER_MESSAGE + estimate_tokens(content) for content in contents)

    async def render(self, prompt: Prompt) -> str:
        """The messages that are sent. The server puts its own template around them."""
        return "\n\n".join(f"[{message['role']}]\n{message['content']}" for message in safe_messages(prompt))

    async def candidate_tokens(self, candidates: Sequence[str], chat: bool) -> list[tuple[int, ...]]:
        """None begins another: an estimate covers a label's end already."""
        return [(position,) * max(estimate_tokens(name), 1) for position, name in enumerate(candidates)]


def safe_messages(prompt: Prompt) -> list[dict[str, str]]:
    return [
        message | {"content": _MARKUP.sub(r"\g<0> ", message["content"])} for message in prompt.messages()
    ]


def estimate_tokens(text: str) -> int:
    return math.ceil(max(accumulate(map(_weight, text)), default=0))


def _weight(character: str) -> float:
    if not character.isascii():
        return len(character.encode(errors="replace")) * 0.7
    return _LETTER if character.isalpha() or character == " " else 1.0


def _truncate(text: str, tokens: int) -> str:
    fits = bisect_right(list(accumulate(map(_weight, text[: int(tokens / _LETTER) + 1]))), tokens)
    return text if fits == len(text) else cut_at_word(text, fits)
