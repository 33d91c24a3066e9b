"""SGLang, through its own `/generate` route.

Its completions route skips the prefix cache for `echo`, and lists tokens by their text, which merges
those that are parts of characters.
"""

from pydantic import BaseModel

from ucpof.backends.servers.connection import Connection
from ucpof.backends.servers.replies import LogProbability
from ucpof.backends.servers.together import together
from ucpof.backends.servers.tree import Scores, Tree, cached_cost
from ucpof.backends.tokenizer import Encoded, Tokens

# A log-probability, its token's id, and its token's text if that was asked for.
_Entries = list[tuple[LogProbability, int, str | None]]


class _Values(BaseModel):
    output_token_ids_logprobs: tuple[_Entries]
    output_top_logprobs: tuple[_Entries]


class _Reply(BaseModel):
    meta_info: _Values


class SGLang:
    slots = ()

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def read(self, prompt: Tokens, tree: Tree, top_k: int) -> Scores:
        first = await self._generate(prompt, tree[()], top_k)
        later = await together(self._generate(prompt + start, tree[start], 1) for start in tree if start)
        after = {
            start: {token: value for value, token, _ in values.output_token_ids_logprobs[0]}
            for start, values in zip(tree, [first, *later], strict=True)
        }
        return Scores(after, [value for value, _, _ in first.output_top_logprobs[0]])

    def cost(self, request: Encoded, position: int, tree: Tree) -> int:
        return cached_cost(request, position, tree)

    async def _generate(self, prompt: Tokens, tokens: Tokens, top_k: int) -> _Values:
        body = {
            "input_ids": prompt,
            # At any other temperature the values come scaled by it.
            "sampling_params": {"max_new_tokens": 1, "temperature": 0, "repetition_penalty": 1},
            "return_logprob": True,
            "logprob_start_len": -1,
            "top_logprobs_num": top_k,
            "token_ids_logprob": tokens or (0,),
        }
        return (await self._connection.call("/generate", _Reply, body)).meta_info
