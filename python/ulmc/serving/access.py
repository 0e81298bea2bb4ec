"""Who may call the server."""

import base64
import hmac
import ipaddress
import os
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

# This makes a browser ask for the token, as a password.
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="ulmc", charset="UTF-8"'}


def check_access(token: str | None, method: str, path: str, headers: Headers) -> None:
    """Raise an HTTPException if the request lacks the token, or comes from another site."""
    if token and path != "/health":
        given = _token_in(headers.get("authorization", ""))
        if not hmac.compare_digest(given, os.fsencode(token)):
            cause = "this route needs the token from ULMC_TOKEN, as `Authorization: Bearer TOKEN`"
            raise HTTPException(401, cause, _CHALLENGE)
    origin = headers.get("origin")
    if origin is None:  # The caller is no web page, or is a proxy that has checked it.
        return
    host = headers.get("host", "")
    # This stops cross-site request forgery: a browser adds its stored password to any site's POST.
    is_forged = method in ("POST", "PUT") and origin.partition("://")[2] != host
    # Another site can point its own name at loopback. A token, which it lacks, would stop it.
    is_rebound = not token and not _is_loopback(host)
    if is_forged or is_rebound:
        raise HTTPException(403, "a page of another site may not call this server")


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    return False


def _token_in(authorization: str) -> bytes:
    """Return the bearer token or the Basic password, or nothing if there is neither."""
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip().encode("latin-1")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            _, _, password = base64.b64decode(credentials).partition(b":")
            return password
    return b""
