"""SGLang, through its own `/generate` route.

Its completions route skips the prefix cache for `echo`, and lists tokens by their text, which merges
those that are parts of characters.
"""

from pydantic import AliasPath, BaseModel, Field

from ucpof.backends.servers.connection import gather_or_cancel
from ucpof.backends.servers.exact import ExactBackend, Scores, Tree
from ucpof.backends.servers.replies import LogProbability
from ucpof.backends.tokenizer import Tokens

# A log-probability, its token's id, and its token's text if that was asked for.
_Entries = list[tuple[LogProbability, int, str | None]]


class _Reply(BaseModel):
    named: _Entries = Field(validation_alias=AliasPath("meta_info", "output_token_ids_logprobs", 0))
    top: _Entries = Field(validation_alias=AliasPath("meta_info", "output_top_logprobs", 0))


class SGLang(ExactBackend):
    async def fetch(self, prompt: Tokens, tree: Tree) -> Scores:
        first = await self._generate(prompt, tree[()], self.info.top_k)
        later = await gather_or_cancel(
            self._generate(prompt + start, tree[start], 1) for start in tree if start
        )
        after = {
            start: {token: value for value, token, _ in reply.named}
            for start, reply in zip(tree, [first, *later], strict=True)
        }
        return Scores(after, [value for value, _, _ in first.top])

    async def _generate(self, prompt: Tokens, tokens: Tokens, top_k: int) -> _Reply:
        body = {
            "input_ids": prompt,
            # At any other temperature the values come scaled by it.
            "sampling_params": {"max_new_tokens": 1, "temperature": 0, "repetition_penalty": 1},
            "return_logprob": True,
            "logprob_start_len": -1,
            "top_logprobs_num": top_k,
            "token_ids_logprob": tokens or (0,),
        }
        return await self._connection.call("/generate", _Reply, body)
