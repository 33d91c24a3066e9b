"""Tells this machine's own network addresses, and those that its user has named, from all others."""

import ipaddress
import os
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

_named = set[str]()  # For a process that cannot write the file.


def is_loopback(host: str) -> bool:
    """By its spelling alone, since whoever owns another name decides what it resolves to."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower().rstrip(".") == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def is_remote(url: str) -> bool:
    return not is_loopback(urlsplit(url).hostname or "")


def name_servers(*urls: str) -> None:
    """Notes for good that the user gave these addresses, and did not just find them in a folder."""
    if new := [url for url in urls if is_remote(url) and url not in named_servers()]:
        _named.update(new)
        with suppress(OSError):
            (path := _servers_file()).parent.mkdir(0o700, parents=True, exist_ok=True)
            with path.open("a", encoding="utf-8") as file:
                file.write("".join(f"\n{url}" for url in new))


def named_servers() -> frozenset[str]:
    with suppress(OSError):
        return frozenset([*_named, *_servers_file().read_text("utf-8", "replace").split()])
    return frozenset(_named)


def _servers_file() -> Path:
    return Path(os.path.expanduser(os.environ.get("XDG_CONFIG_HOME") or "~/.config"), "ucpof", "servers.txt")  # noqa: PTH111
