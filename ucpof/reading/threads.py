"""Splits a mail into its messages. quotequail knows how mail programs introduce one, in eight languages.

It is asked about single lines, as its own search takes quadratic time and misses replies between quotes.
"""

import re
from collections.abc import Sequence
from itertools import takewhile

import quotequail

# Later lines stay with the message that they follow.
_MAX_LINES = 1000
_MAX_INTRODUCTION, _MAX_HEADERS = 250, 8

_QUOTE = re.compile(r" {0,3}((?:> ?)*>)(?: |$)")
_HEADER = re.compile(r"\*?[^\W\d][\w -]{0,14} ?:\*? ")
_ADDRESS = re.compile(r"\w@\w")
_TIME = re.compile(r"\d:\d\d")
# Some exports put a whole thread on one line.
_RUN_ON = re.compile(
    r" (On (?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|\w{3,9}\.? \d|\d)[^\n]{5,150}? wrote:(?= )"
    r"|-{3,9} ?(?:Original|Forwarded) [Mm]essage ?-{3,9})"
)


def messages(text: str) -> list[list[str]]:
    """The lines of each, without headers and quotation marks. The first is the newest, and may be empty."""
    lines = [_unquoted(line) for line in _RUN_ON.sub(r"\n\1\n", text).splitlines()]
    found: dict[tuple[int, int], list[str]] = {(0, 0): []}
    section = at = 0
    cited, last = False, ""
    while at < len(lines):
        depth, line = lines[at]
        if at < _MAX_LINES and (length := _introduction(lines, at)):
            at, cited, last = at + length, False, ""
            section += _next_depth(lines, at) <= depth and any(map(any, found.values()))
            continue
        if line and not (depth and cited):
            cited = bool(depth) and last.endswith(":")  # As in "The app says:", the quote is the author's.
            last = "" if depth else line
        found.setdefault((section, 0 if cited else depth), []).append(line)
        at += 1
    return [found[key] for key in sorted(found)]


def _unquoted(line: str) -> tuple[int, str]:
    marks = _QUOTE.match(line)
    return (marks[1].count(">"), line[marks.end() :].strip()) if marks else (0, line.strip())


def _next_depth(lines: Sequence[tuple[int, str]], at: int) -> int:
    return next((depth for depth, line in lines[at : at + 3] if line), 0)


def _introduction(lines: Sequence[tuple[int, str]], at: int) -> int:
    """How many lines from `at` say that an earlier message follows."""
    depth = lines[at][0]
    ahead = [line[:_MAX_INTRODUCTION] for own, line in lines[at : at + _MAX_HEADERS] if own == depth]
    if count := _headers(list(takewhile(_HEADER.match, ahead))):
        return count
    if _introduces(ahead[0], _next_depth(lines, at + 1) > depth):
        return 1
    # A long one is wrapped, and then its second line has no date.
    wrapped = len(ahead) > 1 and _TIME.search(ahead[0]) and not _TIME.search(ahead[1])
    return 2 if wrapped and _is_known(line := " ".join(ahead[:2])) and _ADDRESS.search(line) else 0


def _introduces(line: str, quote_follows: bool) -> bool:
    """Without quotation marks after it, a line must be unlike any that a person would type."""
    if line.startswith("--"):
        return _is_known(line)
    if not line.endswith((":", "：")):
        return False
    address, time = _ADDRESS.search(line), _TIME.search(line)
    if quote_follows:
        return bool(
            (address and "<" in line) or line.endswith(" wrote:") or _is_known(line) or (address and time)
        )
    dated = "," in line and any(map(str.isdigit, line))
    return bool(address and time and "<" in line) or ((dated or "forwarded" in line) and _is_known(line))


def _is_known(line: str) -> bool:
    return len(quotequail.quote(line)) > 1


def _headers(lines: Sequence[str]) -> int:
    """A form has such lines too, but does not open with a sender and give a time of day, or has a message."""
    if len(lines) < 2 or not (fields := quotequail.unwrap("\n".join(lines))):
        return 0
    sender = fields.get("from", "")
    dated = _TIME.search(fields.get("date", "")) and "subject" in fields
    if (
        not sender
        or not lines[0].endswith(sender)
        or not (dated or _ADDRESS.search(sender) or len(fields) > 4)
    ):
        return 0
    values = set(fields.values())
    return 1 + max(at for at, line in enumerate(lines) if line.partition(":")[2].strip("* ") in values)
