"""The key that clients must send. It is not UCPOF_API_KEY, which this process sends to a model server."""

import hashlib
import hmac
import os
import re

from ucpof.errors import ConfigError
from ucpof.service.errors import HttpError

VARIABLE = "UCPOF_SERVE_KEY"


class ApiKey:
    """Keeps and compares digests, so that neither the key nor its length shows in the time taken."""

    def __init__(self) -> None:
        key = os.environ.get(VARIABLE)
        if key is not None and not re.fullmatch("[!-~]+", key.strip()):
            raise ConfigError(
                f"{VARIABLE} is empty, or holds a space or a character that is not ASCII. "
                "Set it again, or unset it to serve without a key."
            )
        self.required, self._digest = key is not None, _digest(key or "")

    def check(self, authorization: str) -> None:
        if not self.required:
            return
        scheme, _, given = authorization.partition(" ")
        if not (hmac.compare_digest(_digest(given), self._digest) and scheme.lower() == "bearer"):
            message = "The key is missing or wrong. Send the header Authorization: Bearer KEY."
            raise HttpError(401, message, headers={"WWW-Authenticate": "Bearer"})


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.strip().encode()).digest()
