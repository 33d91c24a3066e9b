"""Fits a text into a prompt's budget: each column gets a share, and a long one its best passages."""

from collections.abc import Sequence

from ucpof.data.text_form import shares, split_columns
from ucpof.data.texts import normalize
from ucpof.llm.backends.protocol import Prompt, Tokenizer
from ucpof.model.passages import Passage, joined

# No tokenizer averages more a token.
_MAX_CHARACTERS = 32
_MIN_TOKENS = 4
_NAME_CHARACTERS = 60  # A survey's columns are named by whole questions.


async def starts(
    tokenizer: Tokenizer, texts: Sequence[str], budget: int, columns: Sequence[str]
) -> list[str]:
    if not columns:
        return await tokenizer.truncate([normalize(text) for text in texts], budget)
    return [(await within_budget(tokenizer, text, budget, columns))[0] for text in texts]


async def within_budget(
    tokenizer: Tokenizer,
    text: str,
    budget: int,
    columns: Sequence[str] = (),
    passages: Sequence[Passage] = (),
) -> tuple[str, bool]:
    """The text as a prompt has it, and whether something was left out only because it came late."""
    cells = [normalize(cell) for cell in split_columns(text, len(columns))]
    heads = [f"{normalize(name)[:_NAME_CHARACTERS]}: " for name in columns] if len(cells) > 1 else [""]
    own = [[each for each in passages if each.column == at] for at in range(len(cells))]
    cells = [_line(some) or cell for cell, some in zip(cells, own, strict=True)]
    budgets = [budget]
    if len(cells) > 1:
        counts = [await _count(tokenizer, cell[: _MAX_CHARACTERS * budget]) for cell in cells]
        frame = await _count(tokenizer, "\n".join(heads)) + len(cells)
        budgets = shares([count + 1 for count in counts], max(budget - frame, _MIN_TOKENS * len(cells)))
    lines, cut = [], False
    for head, cell, some, tokens in zip(heads, cells, own, budgets, strict=True):
        [start] = await tokenizer.truncate([cell], tokens)
        if start != cell and len(some) > 1:
            start = await _best_passages(tokenizer, some, tokens)
        else:
            cut |= start != cell
        lines.append((head + start).rstrip())
    named = "\n".join(line for line, cell in zip(lines, cells, strict=True) if cell)
    if len(cells) > 1 and budget - frame < _MIN_TOKENS * len(cells):  # More columns than there is room for.
        [start] = await tokenizer.truncate([named], budget)
        return start, cut or start != named
    return named, cut


async def _best_passages(tokenizer: Tokenizer, ranked: Sequence[Passage], budget: int) -> str:
    """The last one that has some room gives its start."""
    kept: list[Passage] = []
    for passage in ranked:
        if (room := budget - (await _count(tokenizer, _line(kept)) + 1 if kept else 0)) < _MIN_TOKENS:
            break
        [start] = await tokenizer.truncate([passage.text], room)
        kept.append(passage._replace(text=start))
        if start != passage.text:
            break
    return (await tokenizer.truncate([_line(kept or ranked[:1])], budget))[0]


def _line(passages: Sequence[Passage]) -> str:
    return normalize(joined(passages))


async def _count(tokenizer: Tokenizer, text: str) -> int:
    whole, frame = [await tokenizer.count(Prompt((), "", each, False)) for each in (text, "")]
    return whole - frame
