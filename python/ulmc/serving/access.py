"""Who may call the server."""

import base64
import hmac
import os
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

# This makes a browser ask for the token, as a password.
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="ulmc", charset="UTF-8"'}


def check_access(token: str | None, method: str, path: str, headers: Headers) -> None:
    """Raise the answer for a request that may not go on."""
    if token and path != "/health":
        given = _token_in(headers.get("authorization", ""))
        if not hmac.compare_digest(given, os.fsencode(token)):
            cause = "this route needs the token from ULMC_TOKEN, as `Authorization: Bearer TOKEN`"
            raise HTTPException(401, cause, _CHALLENGE)
    # A browser would send another site's request to this host, with any password that it holds.
    if method == "POST" and (origin := headers.get("origin")) is not None:
        with suppress(ValueError):
            if urlsplit(origin).netloc == headers.get("host"):
                return
        raise HTTPException(403, "a page of another site may not call this server")


def _token_in(authorization: str) -> bytes:
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip().encode("latin-1")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(credentials).partition(b":")[2]
    return b""
