"""The tokens whose log-probabilities a request needs, arranged by what comes before them."""

from collections.abc import Mapping
from dataclasses import dataclass
from os.path import commonprefix

from ucpof.backends.tokenizer import Encoded, Tokens

# For each start of an answer, the empty one first, the tokens that follow it in some candidate.
Tree = Mapping[Tokens, Tokens]


@dataclass(frozen=True)
class Scores:
    """`after[start][token]` is a log-probability. `top` has the likeliest first tokens', in any order."""

    after: Mapping[Tokens, Mapping[int, float]]
    top: list[float]


def grow(candidates: tuple[Tokens, ...], end: int | None) -> Tree:
    """Depth first, so that a server that keeps only its last prompt runs each token once."""
    following: dict[Tokens, set[int]] = {(): set()}
    for candidate in candidates:
        answer = candidate if end is None else (*candidate, end)
        for depth, token in enumerate(answer):
            following.setdefault(answer[:depth], set()).add(token)
    return {start: tuple(sorted(following[start])) for start in sorted(following)}


def whole_answers(tree: Tree) -> list[Tokens]:
    """The answers that begin no other. Reading these reads all."""
    answers = ((*start, token) for start, tokens in tree.items() for token in tokens)
    return [answer for answer in answers if answer not in tree]


def cached_cost(request: Encoded, position: int, tree: Tree) -> int:
    """The tokens to run for one question, where all that was run for the request before is cached."""
    question, earlier = request.questions[position], request.questions[:position]
    shared = max((len(commonprefix([question, other])) for other in earlier), default=0)
    return max(len(question) - shared, 1) + len(tree) - 1
