"""Keeps text in a CSV file from running as a formula when a spreadsheet opens it."""

import re

# Text that already has apostrophes before such a sign gets one more, so that `unguard` is exact.
_RISKY = re.compile(r"'*(?:\s*[=+\-@＝＋－＠]|[\t\r])")
_HARMLESS = re.compile(r"[-+][0-9.,]*(?:[eE][-+]?[0-9]+)?%?")


def guard(text: str) -> str:
    """`=1+1` becomes `'=1+1`. Signed numbers stay as they are."""
    return "'" + text if _RISKY.match(text) and not _HARMLESS.fullmatch(text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and guard(text[1:]) == text else text
