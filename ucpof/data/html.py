"""The text that a reader of an HTML page or mail sees."""

import html
import re
from collections.abc import Mapping

from ucpof.errors import InputError

# A stray end tag takes time for each open element. A long, styled thread has a few thousand.
MAX_ELEMENTS = 20_000
MAX_CHARACTERS = 10_000_000

_BLOCKS = frozenset(
    """address article aside blockquote br caption center dd div dt fieldset figcaption footer form h1 h2 h3
    h4 h5 h6 header hr li main nav option p pre section summary table td th tr""".split()  # noqa: SIM905
)
_UNSEEN = frozenset({"title", "style", "script", "template", "iframe", "noembed", "noframes", "xml"})
# The root, and the empty elements that libxml2 takes to hold all that follows them.
_NEVER_HIDING = frozenset({"html", "embed", "source", "track", "wbr"})
_INLINE = "a|b|body|code|em|font|head|html|i|img|meta|ol|small|span|strong|sub|sup|u|ul"
_HIDING = re.compile(r"(?<![\w-])(display\s*:\s*none|visibility\s*:\s*hidden)", re.IGNORECASE)
# Only known names count, so that `<ann@example.org>` and `a<b and c>d` stay text.
_NAMES = "|".join([*sorted(_BLOCKS | _UNSEEN), _INLINE])
_TAG = re.compile(rf"<(?=/?({_NAMES})(?:\s*+/?>|\s++[\w:-]++\s*+=)|!doctype\s++html)", re.IGNORECASE)
_ENTITY = re.compile(
    r"&(?=(?:amp|lt|gt|quot|apos|nbsp|[lr][sd]quo|[mn]dash|[a-z](?:acute|uml)|#x?[\da-f]{1,7});)", re.I
)
# What tells a page from plain text is within so many characters.
_START = 100_000
_OPENS_WITH_TAG = re.compile(r"[\s\ufeff]*+<(?:[!?]|[a-z][\w:]*+(?=[\s/>])(?!> \w))", re.IGNORECASE)
# A tag that breaks a line and touches a word or another tag, or one that no person would type.
_MARKUP = re.compile(
    r"""[^\s"'`(“‘]<(?:br|div|p)\b|<br ?/?>[\w<]|</(?:p|div|li|td|head)>\s*+<"""
    r"""|<a href=["']?http|<span style=""",
    re.IGNORECASE,
)
# Mails pad their previews with these.
_PADDING = re.compile("[\u00ad\u034f]|(?<!\\S)[\u200c\u200d]+")
_MAX_QUOTES = 20


def may_be_html(text: str) -> bool:
    """A glance. Where it is false, `visible_text` has nothing to parse."""
    return "<" in text or "&" in text


def looks_like_html(text: str) -> bool:
    """Whether markup opens the text or breaks its lines. To name or quote a tag does neither."""
    if "<" not in text or not (tags := list(_TAG.finditer(text, 0, _START))):
        return False
    names, before = [(tag[1] or "html").lower() for tag in tags], text[: tags[0].start()]
    if _OPENS_WITH_TAG.match(text) or (not before.strip() and f"</{names[0]}>" in text.lower()):
        return len(text) > _START or not _UNSEEN.union(["img"]).issuperset(names)
    is_quoted = "`" in before or "\n" in before.strip() or before.rstrip().endswith(":")
    return not is_quoted and names[0] not in _UNSEEN and bool(_MARKUP.search(text, 0, _START))


def visible_text(text: str, location: str, *, mark_quotes: bool = True) -> str:
    """A line for each block, with ">" before a quoted one as in a plain mail.

    Plain text stays as it is, and so does the result of an earlier call.
    """
    if not (is_page := looks_like_html(text)) and _ENTITY.search(text, 0, _START):
        text = html.unescape(text[: MAX_CHARACTERS + 1])
        is_page = looks_like_html(text)  # Some exports escape the whole page.
    if is_page:
        text = _parsed(text, location, mark_quotes)
    return _ENTITY.sub("& ", _TAG.sub("< ", text) if looks_like_html(text) else text)


def _parsed(page: str, location: str, mark_quotes: bool) -> str:
    """By libxml2, as a stream of tags. A browser's way to mend a tree takes quadratic time and memory."""
    from lxml import etree

    if len(page) > MAX_CHARACTERS:
        raise InputError(
            f"{location}: the HTML has more than {MAX_CHARACTERS:,} characters, which is the limit."
        )
    if max(page.count("<") - page.count("</"), page.count("</")) > MAX_ELEMENTS:
        raise InputError(f"{location}: the HTML has more than {MAX_ELEMENTS:,} elements, which is the limit.")
    target = _VisibleText()
    parser = etree.HTMLParser(target=target, encoding="utf-8", huge_tree=True)
    etree.fromstring(page.replace("\0", "").encode(errors="replace"), parser)
    return "\n".join("> " * min(depth, _MAX_QUOTES) * mark_quotes + line for depth, line in target.lines)


class _VisibleText:
    """A target for lxml's parser, which calls `end` for every `start`."""

    def __init__(self) -> None:
        self.lines, self._pieces = list[tuple[int, str]](), list[str]()
        self._hidden_depth = self._quote_depth = 0

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        hides = tag in _UNSEEN or "hidden" in attributes or _HIDING.search(attributes.get("style", ""))
        if self._hidden_depth or (hides and tag not in _NEVER_HIDING):
            self._hidden_depth += 1
        elif tag in _BLOCKS:
            self.close()
            self._quote_depth += tag == "blockquote"

    def end(self, tag: str) -> None:
        if self._hidden_depth:
            self._hidden_depth -= 1
        elif tag in _BLOCKS:
            self.close()
            self._quote_depth -= tag == "blockquote"

    def data(self, text: str) -> None:
        if not self._hidden_depth:
            self._pieces.append(text)

    def close(self) -> None:
        """Ends a line."""
        if line := " ".join(_PADDING.sub("", "".join(self._pieces)).split()):
            self.lines.append((self._quote_depth, line))
        self._pieces.clear()
