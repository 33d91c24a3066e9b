"""Makes a sheet of an export's rows that are most worth labelling, with a random slice if one is wanted."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from ucpof.data.labels import as_label
from ucpof.data.texts import text_hash
from ucpof.errors import InputError
from ucpof.inference.model_checks import open_embedder
from ucpof.labelling.sheet import Sheet, check_no_sheet, sheet_cells
from ucpof.labelling.suggestions import (
    Guess,
    Suggestion,
    embed_and_guess,
    final_guesses,
    reads_texts,
    suggest,
)
from ucpof.system.progress import Progress
from ucpof.tables.labels.random_slice import RANDOM, Draw
from ucpof.tables.names import PREDICTED_LABEL, PREDICTED_LABELS, answer_prefix, name_key
from ucpof.tables.options import Notify
from ucpof.tables.unlabelled import UnlabelledTable
from ucpof.training.fitted import Fitted

_GUESSES = (PREDICTED_LABELS, PREDICTED_LABEL, "confidence")


async def suggestion_sheet(
    fitted: Fitted,
    export: UnlabelledTable,
    limit: int,
    random_share: float,
    seed: int,
    progress: Progress,
    notify: Notify,
) -> Sheet:
    texts = export.texts
    check_no_sheet(export.name, export.columns)
    draw = Draw[int](limit, random_share, seed, {each.row_id for each in fitted.other_texts.sampled})
    numbers = [draw.offer(at, text) for at, text in enumerate(texts)]
    drawn, prefix = draw.rows(), _free_prefix(export.columns)
    embedder = await open_embedder(fitted)

    def row(at: int, guess: Guess | Suggestion, reason: str, code: str = "") -> dict[str, Any]:
        answer = {prefix + PREDICTED_LABEL: guess.label, f"{prefix}confidence": guess.confidence}
        answer |= {} if guess.labels is None else {prefix + PREDICTED_LABELS: as_label(guess.labels)}
        return {**export.rows[at], **answer, **sheet_cells(reason, guess.runner_up, code)}

    rows, sample = [], [texts[at] for at, _ in drawn]
    if limit > len(drawn):
        free = _not_set_aside(texts, numbers, random_share, sample)
        chosen = await suggest(
            fitted, [texts[at] for at in free], limit - len(drawn), embedder, progress, seed=seed
        )
        rows += [row(free[each.index], each, each.reason) for each in chosen]
    _, guesses = await embed_and_guess(fitted, sample, embedder, progress)
    guesses = await final_guesses(fitted, sample, guesses, embedder)
    rows += [row(at, guess, RANDOM, code) for (at, code), guess in zip(drawn, guesses, strict=True)]
    if not rows:
        raise InputError(f"Every text of {export.name} has been labelled already. Give a file with new ones.")
    if len(rows) < limit:
        notify(f"{export.name} has no more than {len(rows):,} rows to suggest.")
    answers = [prefix + name for name in fitted.task.answer_columns if name in _GUESSES]
    every = dict.fromkeys([*export.columns, *(column for each in rows for column in each)])
    own = [column for column in every if column not in {*answers, *sheet_cells(RANDOM, "any", "any")}]
    return Sheet(own, answers * reads_texts(fitted), rows, fitted.scorer.labels)


def _not_set_aside(
    texts: Sequence[str], numbers: Sequence[float], share: float, sample: Sequence[str]
) -> Sequence[int]:
    """Without the slice's texts, and without the rows that later rounds' slices will be drawn from.

    Those would be examples by then, and could not be measured. A repeated text is too useful to set aside.
    """
    if not sample:
        return range(len(texts))
    hashes, drawn = list(map(text_hash, texts)), set(map(text_hash, sample))
    copies, lowest = Counter(hashes), sorted(numbers, reverse=True)[int(share * (len(texts) - 1))]
    return [
        at for at, key in enumerate(hashes) if key not in drawn and (numbers[at] < lowest or copies[key] > 1)
    ]


def _free_prefix(columns: Sequence[str]) -> str:
    """Empty, unless the input has answers or a confidence of its own."""
    taken, prefix = set(map(name_key, columns)), "" if answer_prefix(columns) is None else "new_"
    while taken & {name_key(prefix + name) for name in _GUESSES}:
        prefix = f"new_{prefix}"
    return prefix
