"""Which servers get texts, which key each gets, and keeping keys out of messages.

The environment names both the key and the one address that it may go to. Settings have no say, since
they can come from someone else's folder.
"""

import logging
import os
import re
from contextlib import suppress

import httpx

from ucpof.errors import ConfigError
from ucpof.system.addresses import is_remote, named_servers

# The key's variable, its address's variable, and the address where that is unset.
_SOURCES = (
    ("UCPOF_API_KEY", "UCPOF_API_URL", ""),
    ("OPENAI_API_KEY", "OPENAI_BASE_URL", "https://api.openai.com"),
)
# Any word that holds this many characters of a key in a row is hidden, so a cut or escaped key is too.
_FRAGMENT_LENGTH = 8
_HTTP_LOGGERS = ("httpx", "httpcore.http11")

_fragments: frozenset[str] = frozenset()


def server_root(url: str) -> str:
    """One form of each server's address: people give it with and without `/v1`."""
    parsed = httpx.URL(url)
    return str(parsed.copy_with(scheme=parsed.scheme)).rstrip("/").removesuffix("/v1")


def check_named(url: str) -> None:
    """Texts leave this machine only for an address that its user gave, in settings or the environment."""
    if not is_remote(server_root(url)):
        return
    for address in (*named_servers(), *(os.environ.get(variable, "") for _, variable, _ in _SOURCES)):
        with suppress(httpx.InvalidURL):
            if server_root(address.strip()) == server_root(url):
                return
    raise ConfigError(
        f"This classifier would send your texts to {url}, which you have not given on this machine. "
        f"Nothing was sent. If you trust it, give it once: model.url={url}, with --set or in `overrides`."
    )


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
        _hide(key)
        return key
    return None


def redact(text: str) -> str:
    found = [fragment for fragment in _fragments if fragment in text]
    return re.sub(r"\S+", lambda word: "[key]" if any(f in word[0] for f in found) else word[0], text)


def _hide(key: str) -> None:
    global _fragments
    starts = range(max(len(key) - _FRAGMENT_LENGTH, 0) + 1)
    _fragments |= {key[start : start + _FRAGMENT_LENGTH] for start in starts}
    for name in _HTTP_LOGGERS:
        logging.getLogger(name).addFilter(_redact_record)


def _redact_record(record: logging.LogRecord) -> bool:
    """httpx logs a reply's status line and headers, where a server may repeat the key."""
    if (hidden := redact(message := record.getMessage())) != message:
        record.msg, record.args = hidden, ()
    return True
