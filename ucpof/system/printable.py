"""Keeps a user's text from steering the terminal or the page that shows it."""

import re

# Control characters but tab and newline, and the marks that reorder a line.
_STEERING = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """The escapes are JSON's, so a JSON line stays valid."""
    return _STEERING.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
