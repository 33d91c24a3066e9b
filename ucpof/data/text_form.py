"""How a classifier's texts are written: as HTML or not, and in one piece or with one line a column."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

from ucpof.data.html import looks_like_html, visible_text
from ucpof.errors import InputError

logger = logging.getLogger(__name__)

_LINE_SEPARATOR = "\u2028"


@dataclass(frozen=True)
class TextForm:
    """The settings `text.html`, `text.columns` and `text.own_words`.

    Each instance warns only once of HTML that it leaves.
    """

    html: bool = False
    columns: tuple[str, ...] = ()
    own_words: bool = False
    _warned: set[str] = field(default_factory=set, compare=False, repr=False)

    def join(self, cells: Sequence[str]) -> str:
        """Where the cells are those of `columns`, `split_columns` gives them back."""
        if len(cells) != len(self.columns):
            return "\n".join(filter(None, cells))
        return "\n".join([*(cell.replace("\n", _LINE_SEPARATOR) for cell in cells[:-1]), cells[-1]])

    def read(self, text: str, location: str) -> str:
        """What is kept of a text. Reading that again changes nothing."""
        if not self.html:
            if not self._warned and looks_like_html(text):
                self._warned.add(location)
                logger.warning(
                    "%s looks like HTML, and its markup is read as text. To read only what is visible, fit "
                    "or refit with the setting text.html=true.",
                    location,
                )
            return text
        cells = split_columns(text, len(self.columns))
        if cells[0][:5].lower() in ("<html", "<!doc") and "</html" not in cells[0].lower():
            cells = [text]  # One page, whose line breaks part no columns.
        visible = self.join([visible_text(cell, location, mark_quotes=self.own_words) for cell in cells])
        if text.strip() and not visible.strip():
            raise InputError(f"{location}: the HTML has no visible text.")
        return visible


def split_columns(text: str, count: int) -> list[str]:
    """One line a column, and the rest in the last. A text with fewer lines stays in one piece."""
    cells = text.split("\n", max(count - 1, 0))
    return cells if len(cells) == count else [text]


def shares(needs: Sequence[int], budget: int) -> list[int]:
    """Equal shares of a budget. What one does not need goes to the others."""
    given = [0] * len(needs)
    for done, at in enumerate(sorted(range(len(needs)), key=needs.__getitem__)):
        given[at] = min(needs[at], (budget - sum(given)) // (len(needs) - done))
    return given


def share_out(cells: Sequence[str], characters: int) -> list[str]:
    return [cell[:most] for cell, most in zip(cells, shares(list(map(len, cells)), characters), strict=True)]
