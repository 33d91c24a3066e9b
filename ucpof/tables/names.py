"""The column names that people use, and the ones that ucpof writes."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from contextlib import suppress

PREDICTED_LABEL, PREDICTED_LABELS = "predicted_label", "predicted_labels"
CORRECT_LABEL = "correct_label"
RUNNER_UP, REVIEW_REASON, REVIEW_SAMPLE = "runner_up_label", "review_reason", "review_sample"
SPLIT_FROM, PROPOSED_LABEL = "split_from", "proposed_label"
ANSWER_COLUMNS = (
    PREDICTED_LABEL,
    "confidence",
    "probabilities",
    "uncertainty",
    "reflected",
    "first_label",
    "neighbors",
    "abstained",
    "truncated",
    "tokens",
    "error",
    "abstention_reason",
    "calibrated",
)
GROUP_COLUMNS = "group", "group_confidence"

STANDARD_TEXT_NAMES = ("text", "texts", "sentence", "utterance")
TEXT_NAMES = frozenset(STANDARD_TEXT_NAMES) | {
    *("body", "comment", "content", "description", "document", "feedback", "headline", "hypothesis", "input"),
    *("message", "premise", "query", "question", "review", "subject", "summary", "title", "tweet"),
    *("texte", "texto", "testo", "tekst", "nachricht", "текст", "文本", "内容"),
}
STANDARD_LABEL_NAMES = ("correct label", "label", "labels")
LABEL_NAMES = frozenset(STANDARD_LABEL_NAMES) | {
    *("category", "cats", "class", "class index", "intent", "sentiment", "tag", "target", "topic"),
    *("kategorie", "catégorie", "categoría", "categoria", "etiqueta", "метка", "标签", "类别"),
}
PLURAL_LABEL_NAMES = frozenset({"categories", "classes", "intents", "tags", "topics"})
CHOICES_NAMES = ("choices", "options")
ID_NAMES = frozenset({"id", "idx", "index", "key", "no", "nr", "number", "row", "uuid"})
# The last word of a column that tells when a text came, or from whom.
FACT_NAMES = frozenset(
    {"at", "created", "date", "datetime", "datum", "day", "month", "time", "timestamp", "updated", "week"}
    | {
        "author",
        "by",
        "customer",
        "email",
        "from",
        "phone",
        "sender",
        "to",
        "url",
        "user",
        "username",
        "year",
    }
)
# Names of a text that a file's own metadata has too, and the usual keys of the rows beside that.
METADATA_KEYS = frozenset({"comment", "description", "message", "query", "summary", "title"})
ROWS_KEYS = frozenset({"data", "examples", "items", "records", "results", "rows"})

# As ucpof writes them, and as spreadsheets in some other languages save them again.
_FLAGS = dict.fromkeys(("true", "yes", "y", "x", "wahr", "vrai", "verdadero", "vero"), True) | dict.fromkeys(
    ("", "false", "no", "n", "falsch", "faux", "falso"), False
)


def as_flag(value: object) -> bool | None:
    """None for a value that is neither true nor false. An empty cell is false."""
    text = "" if value is None or value != value else str(value).strip().casefold()
    with suppress(ValueError):
        return {0.0: False, 1.0: True}.get(float(text.replace(",", ".")))
    return _FLAGS.get(text)


def name_key(name: object) -> str:
    """What stays of a column name without letter case, stray spaces and the choice of `_`, `-` or space."""
    return re.sub(r"[\s_\-\ufeff]+", " ", unicodedata.normalize("NFKC", str(name))).strip().casefold()


def unnamed(position: int) -> str:
    return f"column_{position + 1}"


def is_unnamed(column: str) -> bool:
    return bool(re.fullmatch(r"column_\d+", column))


def answer_prefix(columns: Iterable[str]) -> str | None:
    """The `--prefix` of the newest answers in a classified table (mostly empty), or None if it has none."""
    found = [column for column in columns if column.endswith(PREDICTED_LABEL)]
    return found[-1].removesuffix(PREDICTED_LABEL) if found else None


def retyped_answers(columns: Collection[str]) -> dict[str, str]:
    """For each column of the newest answers that was retyped, as `Predicted Label`, the name that it had."""
    by_key = {name_key(column): column for column in columns}
    keys = [key.replace(" ", "_") for key in by_key]
    if (prefix := answer_prefix(columns) or answer_prefix(keys)) is None:
        return {}
    names = added_by_job(prefix, [*columns, *keys])
    return {by_key[key]: name for name in names if name not in columns and (key := name_key(name)) in by_key}


def answer_columns(columns: Iterable[str]) -> set[str]:
    """The names that `classify`, `review` or `suggest` may have added to a table with these columns."""
    keys = [name_key(column).replace(" ", "_") for column in columns]
    prefixes = [key.removesuffix(PREDICTED_LABEL) for key in keys if key.endswith(PREDICTED_LABEL)]
    sheet = [RUNNER_UP, REVIEW_REASON, REVIEW_SAMPLE, SPLIT_FROM, PROPOSED_LABEL] * (CORRECT_LABEL in keys)
    return set(map(name_key, [*sheet, *(name for prefix in prefixes for name in added_by_job(prefix, keys))]))


def added_by_job(prefix: str, columns: Collection[str]) -> list[str]:
    """A column called `group` is the user's own, unless its confidence is there too."""
    groups = GROUP_COLUMNS * (prefix + GROUP_COLUMNS[1] in columns)
    return [prefix + name for name in (*ANSWER_COLUMNS, PREDICTED_LABELS, *groups)]


def is_reviewed(column: str) -> bool:
    """Whether this is the column that a person fills in on a review sheet."""
    return name_key(column) == name_key(CORRECT_LABEL)


def written_by_ucpof(names: Iterable[object]) -> bool:
    return any(name_key(name).endswith(("predicted label", "correct label")) for name in names)
