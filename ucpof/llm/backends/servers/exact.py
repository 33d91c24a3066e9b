"""What the backends with exact scores share: the prompt is tokenized here, and sent as token ids."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from os.path import commonprefix

from ucpof.errors import ScoringError
from ucpof.llm.backends.protocol import Generation, ModelInfo, Request
from ucpof.llm.backends.servers.base import Completion, ServerBackend
from ucpof.llm.backends.servers.connection import Connection
from ucpof.llm.backends.servers.replies import UnusableError
from ucpof.llm.backends.tokenizer import Encoded, PromptTokenizer, Tokens
from ucpof.scoring.logprobs import LabelLogprobs
from ucpof.system.concurrency import gather_or_cancel

# For each start of an answer, the empty one first, the tokens that follow it in some candidate.
Tree = Mapping[Tokens, Tokens]


@dataclass(frozen=True)
class Scores:
    """`after[start][token]` is a log-probability. `top` has the likeliest first tokens', in any order."""

    after: Mapping[Tokens, Mapping[int, float]]
    top: list[float]


class ExactBackend(ServerBackend):
    """A subclass is one server's way to `fetch` log-probabilities."""

    def __init__(
        self, connection: Connection, model: str, info: ModelInfo, tokenizer: PromptTokenizer
    ) -> None:
        super().__init__(connection, model, info)
        self.tokenizer = tokenizer

    @abstractmethod
    async def fetch(self, prompt: Tokens, tree: Tree) -> Scores: ...

    def check_complete(self, scores: Scores, tree: Tree) -> None:
        root, top_k = self._connection.root, self.info.top_k
        if len(scores.top) < top_k:
            raise UnusableError(root, f"it listed {len(scores.top)} tokens, and model.top_k is {top_k}")
        for start, tokens in tree.items():
            if missing := set(tokens) - set(scores.after.get(start, ())):
                raise UnusableError(root, f"there is none for token {min(missing)}")

    async def _sample(self, generation: Generation, samplings: list[dict[str, int]]) -> list[Completion]:
        """Turns off the cut-offs that a server or a model's own settings may apply to sampling."""
        body = {"model": self._model, "prompt": await self.tokenizer.ids(generation.prompt)}
        options = {"max_tokens": generation.max_tokens, "top_p": 1, "top_k": -1, "min_p": 0}
        ask = partial(self._connection.call_api, "/completions", Completion)
        return await gather_or_cancel(ask(body | options | sampling) for sampling in samplings)

    async def _score_all(self, requests: Sequence[Request]) -> list[tuple[LabelLogprobs, ...]]:
        encoded = await self.tokenizer.encode(requests)
        for request in encoded:
            answer = max(map(len, request.candidates), default=0) + (request.end is not None)
            # A server must have room to generate one token after all of it.
            length = len(request.prefix) + max(map(len, request.questions)) + answer + 1
            if length > self.info.context:
                raise ScoringError(f"The prompt has {length} tokens; the server takes {self.info.context}.")

        async def score(request: Encoded) -> tuple[LabelLogprobs, ...]:
            tree, bare = build_tree(request.candidates, request.end), build_tree(request.candidates, None)
            fetched = await self._fetch_all([request.prefix + each for each in request.questions], tree)
            return tuple(self._logprobs(request, at, scores, tree, bare) for at, scores in enumerate(fetched))

        return await gather_or_cancel(map(score, encoded))

    async def _fetch_all(self, prompts: list[Tokens], tree: Tree) -> list[Scores]:
        """The first prompt goes alone, and leaves in the cache what the others share with it."""
        first = await self.fetch(prompts[0], tree)
        return [first, *await gather_or_cancel(self.fetch(prompt, tree) for prompt in prompts[1:])]

    def _logprobs(
        self, request: Encoded, position: int, scores: Scores, tree: Tree, bare: Tree
    ) -> LabelLogprobs:
        """`bare` is `tree` without the end tokens."""
        self.check_complete(scores, tree)
        after, end = scores.after, request.end
        tokens = self._cost(request, position, tree)
        return LabelLogprobs(
            labels=tuple(
                tuple(after[candidate[:depth]][token] for depth, token in enumerate(candidate))
                for candidate in request.candidates
            ),
            ends=() if end is None else tuple(after[candidate][end] for candidate in request.candidates),
            top=tuple(sorted(scores.top, reverse=True)[: self.info.top_k]),
            tokens=tokens,
            end_tokens=tokens - self._cost(request, position, bare),
        )

    def _cost(self, request: Encoded, position: int, tree: Tree) -> int:
        """The tokens to run for one question, where all that was run for the request before is cached.

        They are counted and not asked of the server, so that a retry or a cold cache changes no output.
        """
        question, earlier = request.questions[position], request.questions[:position]
        shared = max((len(commonprefix([question, other])) for other in earlier), default=0)
        return max(len(question) - shared, 1) + len(tree) - 1


def build_tree(candidates: tuple[Tokens, ...], end: int | None) -> Tree:
    """Depth first, so that a server that keeps only its last prompt runs each token once."""
    following: dict[Tokens, set[int]] = {(): set()}
    for candidate in candidates:
        answer = candidate if end is None else (*candidate, end)
        for depth, token in enumerate(answer):
            following.setdefault(answer[:depth], set()).add(token)
    return {start: tuple(sorted(following[start])) for start in sorted(following)}


def leaves(tree: Tree) -> list[Tokens]:
    """The answers that begin no other. Their tokens are all the tree's."""
    answers = ((*start, token) for start, tokens in tree.items() for token in tokens)
    return [answer for answer in answers if answer not in tree]
