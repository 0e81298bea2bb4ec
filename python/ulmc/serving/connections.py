"""The server's side of an HTTP connection: uvicorn's, with what that lacks.

It reads the body of a request that offers to upgrade, as Java's client and `curl --http2` do. It
closes a connection that has fallen silent, and makes room when the descriptors run out.
"""

import asyncio
import errno
import logging
import math
import select
import time
from typing import Any

import httptools
import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

KEEP_ALIVE = 75  # seconds between requests. A proxy must close first, and most do at 60.
_SILENCE = 10  # seconds before a first request, for its head, and between two parts of its body
_WARNING_GAP = 60  # seconds
# Windows has only select(), which fails if it is given over 512 sockets.
_MOST_CONNECTIONS = math.inf if hasattr(select, "poll") else 500


class HttpConnection(HttpToolsProtocol):
    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.parser = _Parser(self)  # type: ignore[assignment]
        self._expect_within(_SILENCE)
        self._timer = self.loop.call_later(_SILENCE, self._close_if_silent)
        if len(self.connections) > _MOST_CONNECTIONS:
            _close_the_idlest(self.connections)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def on_message_begin(self) -> None:
        self._expect_within(_SILENCE)
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():  # `_Parser` will read such a request again.
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._expect_within(_SILENCE)
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def on_response_complete(self) -> None:
        self._expect_within(KEEP_ALIVE)
        super().on_response_complete()

    @property
    def is_answering(self) -> bool:
        return self.cycle is not None and not (self.cycle.more_body or self.cycle.response_complete)

    def _expect_within(self, seconds: float) -> None:
        self.heard_at = time.monotonic()
        self._patience = seconds

    def _close_if_silent(self) -> None:
        left = self.heard_at + self._patience - time.monotonic()
        if left > 0 or self.is_answering:
            delay = left if 0 < left < _SILENCE else _SILENCE
            self._timer = self.loop.call_later(delay, self._close_if_silent)
        else:
            self.transport.abort()


class HttpServer(uvicorn.Server):
    _cleared_at = _warned_at = -float("inf")

    async def startup(self, *arguments: Any, **options: Any) -> None:
        asyncio.get_running_loop().set_exception_handler(self._make_room)
        await super().startup(*arguments, **options)

    def _make_room(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        """If no connection can be accepted, close some idle ones.

        The event loop reports that thousands of times at once, and tries again after a second.
        """
        if getattr(context.get("exception"), "errno", None) not in (errno.EMFILE, errno.ENFILE):
            loop.default_exception_handler(context)
            return
        now = time.monotonic()
        if now < self._cleared_at + 0.5:
            return
        self._cleared_at = now
        _close_the_idlest(self.server_state.connections)
        if now > self._warned_at + _WARNING_GAP:
            self._warned_at = now
            logging.getLogger("ulmc").warning(
                "warning: out of file descriptors, so idle connections were closed: raise the limit"
            )


def _close_the_idlest(connections: set[Any]) -> None:
    """Of the connections that await no answer, close the half that have been silent the longest."""
    idle = sorted((c for c in connections if not c.is_answering), key=lambda c: c.heard_at)
    for connection in idle[: (len(idle) + 1) // 2]:
        connection.transport.abort()
        connections.discard(connection)  # at once, since a burst of new ones may be waiting


class _Parser:
    """httptools stops at the head of a request to upgrade. This reads it again, as a plain one."""

    def __init__(self, connection: HttpConnection) -> None:
        self._connection = connection
        self._start()

    def feed_data(self, data: bytes) -> None:
        while True:
            try:
                return self._parser.feed_data(data)
            except httptools.HttpParserUpgrade as upgrade:
                (end_of_head,) = upgrade.args
                data = self._plain_head() + data[end_of_head:]
                self._start()

    def _start(self) -> None:
        self._parser = parser = httptools.HttpRequestParser(self._connection)
        parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn does
        self.get_http_version = parser.get_http_version
        self.get_method = parser.get_method
        self.should_keep_alive = parser.should_keep_alive
        self.should_upgrade = parser.should_upgrade

    def _plain_head(self) -> bytes:
        if self.get_method() == b"CONNECT":
            raise httptools.HttpParserError("this server is no proxy")
        target = self.get_method(), self._connection.url, self.get_http_version().encode()
        headers = [b"%s: %s" % each for each in self._connection.headers if each[0] != b"upgrade"]
        return b"\r\n".join([b"%s %s HTTP/%s" % target, *headers, b"", b""])
