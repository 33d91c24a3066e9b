"""A request's questions and labels as one token trie, so that no shared token is run twice."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ucpof.llm.backends.tokenizer import Encoded, Tokens
from ucpof.scoring.arrays import Ints


@dataclass(frozen=True)
class TrieRows:
    """Trie nodes in depth-first order, and what to read from them.

    Row i's descendants are rows i + 1 up to `ends[i]`, so j sees i exactly when i <= j < ends[i].
    The log-probability of `read_tokens[n]` is read at `read_rows[n]`, and the top-k at `top_rows`.
    """

    tokens: Ints
    depths: Ints
    ends: Ints
    read_rows: Ints
    read_tokens: Ints
    top_rows: Ints

    def __len__(self) -> int:
        return len(self.tokens)

    def ancestors(self, row: int) -> Ints:
        return np.flatnonzero(self.ends[:row] > row)

    @classmethod
    def chain(cls, tokens: Tokens) -> "TrieRows":
        """A prefix: every row is an ancestor of whatever follows."""
        count, nothing = len(tokens), np.zeros(0, np.int64)
        return cls(np.array(tokens, np.int64), np.arange(count), np.full(count, count + 1), *[nothing] * 3)

    @classmethod
    def pack(cls, tries: Sequence["TrieRows"]) -> "TrieRows":
        """Several tries side by side, none of which sees another."""
        starts = np.cumsum([0, *map(len, tries)])[:-1]
        shifted = [
            (r.tokens, r.depths, r.ends + start, r.read_rows + start, r.read_tokens, r.top_rows + start)
            for r, start in zip(tries, starts, strict=True)
        ]
        return cls(*(np.concatenate(column) for column in zip(*shifted, strict=True)))


@dataclass(frozen=True)
class Trie:
    """`owners` says which question first needed each row; `for_end` marks those only an end token needs."""

    request: Encoded
    rows: TrieRows
    owners: Ints
    for_end: NDArray[np.bool_]

    @property
    def length(self) -> int:
        """The tokens on its longest path, the prefix included."""
        return len(self.request.prefix) + int(self.rows.depths.max()) + 1


def build_trie(request: Encoded) -> Trie:
    """Reads come question by question, candidate by candidate, token by token, the end token last."""
    children: list[dict[int, int]] = [{}]  # Node 0 is the root, which has no row.
    owners, for_end = [-1], [False]
    read_nodes, read_tokens, top_nodes = list[int](), list[int](), list[int]()

    def step(node: int, token: int, owner: int, only_end: bool = False) -> int:
        child = children[node].setdefault(token, len(children))
        if child == len(children):
            children.append({})
            owners.append(owner)
            for_end.append(only_end)
        for_end[child] &= only_end
        return child

    for owner, question in enumerate(request.questions):
        asked = 0
        for token in question:
            asked = step(asked, token, owner)
        top_nodes.append(asked)
        for candidate in request.candidates:
            path = [asked]
            for token in candidate[:-1]:  # A last token is read from its parent, and needs no row.
                path.append(step(path[-1], token, owner))
            read_tokens += candidate
            if request.end is not None:
                path.append(step(path[-1], candidate[-1], owner, only_end=True))
                read_tokens.append(request.end)
            read_nodes += path

    order, tokens, depths, ends = _depth_first(children)
    row_of = np.zeros(len(children), np.int64)
    row_of[order] = np.arange(len(order))
    reads = row_of[read_nodes], np.array(read_tokens, np.int64), row_of[top_nodes]
    rows = TrieRows(tokens, depths, ends, *reads)
    return Trie(request, rows, np.array(owners)[order], np.array(for_end)[order])


def _depth_first(children: list[dict[int, int]]) -> tuple[Ints, Ints, Ints, Ints]:
    """Each row's node, token, depth and end."""
    sizes = [1] * len(children)
    for node in reversed(range(len(children))):  # A child always has a higher number than its parent.
        sizes[node] += sum(sizes[child] for child in children[node].values())
    rows: list[tuple[int, int, int, int]] = []
    stack = [(node, token, 0) for token, node in children[0].items()]
    while stack:
        node, token, depth = stack.pop()
        rows.append((node, token, depth, len(rows) + sizes[node]))
        stack += [(child, token, depth + 1) for token, child in children[node].items()]
    nodes, tokens, depths, ends = np.array(rows, np.int64).T.copy()
    return nodes, tokens, depths, ends
