"""The raw values that a model gives for one prompt."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LabelLogprobs:
    """Natural-log probabilities after one prompt.

    `labels` has each candidate's tokens, and `ends` the token that ends each (empty if not asked for).
    `top` has the likeliest vocabulary tokens at the first label position, likeliest first. `tokens`
    counts those that the model ran for this prompt, beyond the cached prefix and the request's earlier
    prompts; `end_tokens` of them were run only to read `ends`.
    """

    labels: tuple[tuple[float, ...], ...]
    ends: tuple[float, ...]
    top: tuple[float, ...]
    tokens: int
    end_tokens: int = 0
