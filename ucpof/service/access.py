"""Who may call the service: whoever has its key, or without one the programs on this machine."""

import hashlib
import hmac
import os
import re

from fastapi import Request

from ucpof.errors import ConfigError
from ucpof.service.errors import HttpError
from ucpof.system.addresses import is_loopback

# Not UCPOF_API_KEY, which this process sends to a model server.
VARIABLE = "UCPOF_SERVE_KEY"
_HOST = re.compile(r"(?:https?://)?(?:\[(.+)\]|([\w.-]+))(?::\d+)?")


class Access:
    """Keeps and compares digests, so that neither the key nor its length shows in the time taken."""

    def __init__(self, public: bool = False, show_examples: bool = False) -> None:
        key = os.environ.get(VARIABLE)
        if key is not None and not re.fullmatch("[!-~]+", key.strip()):
            raise ConfigError(
                f"{VARIABLE} is empty, or holds a space or a character that is not ASCII. "
                "Set it again, or unset it to serve without a key."
            )
        self.needs_key, self._digest = key is not None, _digest(key or "")
        self._local_only, self.show_examples = not (public or self.needs_key), show_examples

    def check_address(self, address: str) -> None:
        """Before listening there."""
        if self._local_only and not is_loopback(address):
            raise ConfigError(
                f"Other machines can reach {address}, and the service has no key. Set {VARIABLE}, or pass "
                "--public to answer anyone who can reach it."
            )

    def check(self, request: Request) -> None:
        """A web page can reach loopback through the user's browser, but not hide its own host name."""
        if self.needs_key:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            if not (hmac.compare_digest(_digest(given), self._digest) and scheme.lower() == "bearer"):
                message = "The key is missing or wrong. Send the header Authorization: Bearer KEY."
                raise HttpError(401, message, headers={"WWW-Authenticate": "Bearer"})
        elif self._local_only and is_loopback((request.scope.get("server") or [""])[0]):
            for header in ("Host", "Origin"):
                found = _HOST.fullmatch(request.headers.get(header, "localhost"))
                if not (found and is_loopback(found[1] or found[2])):
                    raise HttpError(
                        403,
                        f"The {header} header must name localhost, since the service has no key. Start it "
                        f"with {VARIABLE} set, or with --public (public=True in create_app).",
                    )


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.strip().encode()).digest()
