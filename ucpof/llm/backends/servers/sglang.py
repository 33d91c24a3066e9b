"""SGLang, through its own `/generate` route, where the prompt stays cached while an answer is read back.

Its completions route skips the prefix cache for `echo`, and lists tokens by their text, which merges
those that are parts of characters. `token_ids_logprob` would take fewer calls, but up to 0.5.20 it kills
the server when it shares a batch with an ordinary request (sglang issue 34719).
"""

from typing import Any

from pydantic import AliasPath, BaseModel, Field

from ucpof.llm.backends.servers.exact import ExactBackend, Scores, Tree, leaves
from ucpof.llm.backends.servers.replies import LogProbability, Shape, UnusableError
from ucpof.llm.backends.tokenizer import Encoded, Tokens
from ucpof.system.concurrency import gather_or_cancel

# A log-probability, its token's id, and its token's text if that was asked for.
_Entry = tuple[LogProbability, int, str | None]


class _Top(BaseModel):
    entries: list[_Entry] = Field(validation_alias=AliasPath("meta_info", "output_top_logprobs", 0))


class _Input(BaseModel):
    """The first entry, for the token at `logprob_start_len`, has no value."""

    entries: list[_Entry | tuple[None, int, str | None]] = Field(
        validation_alias=AliasPath("meta_info", "input_token_logprobs")
    )


class SGLang(ExactBackend):
    async def fetch(self, prompt: Tokens, tree: Tree) -> Scores:
        top = await self._generate(_Top, prompt, logprob_start_len=-1, top_logprobs_num=self.info.top_k)
        after: dict[Tokens, dict[int, float]] = {start: {} for start in tree}

        async def read_back(answer: Tokens) -> None:
            reply = await self._generate(_Input, prompt + answer, logprob_start_len=len(prompt) - 1)
            values = [value for value, _, _ in reply.entries[1:] if value is not None]
            if len(values) != len(answer):
                raise UnusableError(self._connection.root, f"{len(values)} values for {len(answer)} tokens")
            for depth, value in enumerate(values):
                after[answer[:depth]][answer[depth]] = value

        await gather_or_cancel(map(read_back, leaves(tree)))
        return Scores(after, [value for value, _, _ in top.entries])

    def _cost(self, request: Encoded, position: int, tree: Tree) -> int:
        return super()._cost(request, position, {(): ()}) + sum(1 + len(answer) for answer in leaves(tree))

    async def _generate(self, shape: type[Shape], tokens: Tokens, **options: Any) -> Shape:
        body = {
            "input_ids": tokens,
            # At any other temperature the values come scaled by it.
            "sampling_params": {"max_new_tokens": 1, "temperature": 0, "repetition_penalty": 1},
            "return_logprob": True,
        }
        return await self._connection.call("/generate", shape, body | options)
