"""Tells this machine's own network addresses from all others."""

import ipaddress


def is_loopback(host: str) -> bool:
    """By its spelling alone, since whoever owns another name decides what it resolves to."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower().rstrip(".") == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback
