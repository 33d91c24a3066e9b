"""Which key a server gets, and keeping it out of messages.

The environment names both the key and the one address that it may go to. Settings have no say, since
they can come from someone else's folder.
"""

import logging
import os
import re

import httpx

from ucpof.errors import ConfigError

# The key's variable, its address's variable, and the address where that is unset.
_SOURCES = (
    ("UCPOF_API_KEY", "UCPOF_API_URL", ""),
    ("OPENAI_API_KEY", "OPENAI_BASE_URL", "https://api.openai.com"),
)
# Any word that holds this many characters of a key in a row is hidden, so a cut or escaped key is too.
_FRAGMENT_LENGTH = 8
_HTTP_LOGGERS = ("httpx", "httpcore.http11")


def server_root(url: str) -> str:
    """One form of each server's address: people give it with and without `/v1`."""
    parsed = httpx.URL(url)
    return str(parsed.copy_with(scheme=parsed.scheme)).rstrip("/").removesuffix("/v1")


def key_for(url: str) -> str | None:
    """The path must match too, as a gateway gives each of its customers a path on the same host."""
    for key_variable, url_variable, default in _SOURCES:
        key, address = os.environ.get(key_variable, "").strip(), os.environ.get(url_variable, "").strip()
        try:
            if not key or server_root(address or default) != server_root(url):
                continue
        except httpx.InvalidURL:
            continue
        if not re.fullmatch("[!-~]+", key):
            raise ConfigError(f"{key_variable} holds a space or a character that is not ASCII. Set it again.")
        _REDACTOR.learn(key)
        return key
    return None


class _Redactor(logging.Filter):
    """httpx logs a reply's status line and headers, where a server may repeat the key."""

    def __init__(self) -> None:
        super().__init__()
        self._pieces: frozenset[str] = frozenset()

    def learn(self, key: str) -> None:
        starts = range(max(len(key) - _FRAGMENT_LENGTH, 0) + 1)
        self._pieces |= {key[start : start + _FRAGMENT_LENGTH] for start in starts}
        for name in _HTTP_LOGGERS:
            logging.getLogger(name).addFilter(self)

    def redact(self, text: str) -> str:
        found = [piece for piece in self._pieces if piece in text]
        return re.sub(r"\S+", lambda word: "[key]" if any(p in word[0] for p in found) else word[0], text)

    def filter(self, record: logging.LogRecord) -> bool:
        if (hidden := self.redact(message := record.getMessage())) != message:
            record.msg, record.args = hidden, ()
        return True


_REDACTOR = _Redactor()
redact = _REDACTOR.redact
