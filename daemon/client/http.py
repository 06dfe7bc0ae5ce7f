"""Calls the daemon over HTTP."""

import http.client
import json
import os
import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote, urlencode

from daemon.client.headers import SSH_AGENT_HEADER
from daemon.home import Home
from transfer.portable.errors import HaulError, Unreachable, attempting

Json = dict[str, Any]


class Refused(HaulError):
    """The daemon's own error, as it came."""


def route(template: str, *values: str) -> str:
    """Fill each `{}` of a path, so that a name stays one segment whatever it holds."""
    return template.format(*(quote(value, safe="", errors="surrogateescape") for value in values))


def _lost(error: object) -> Unreachable:
    hint = "Run the command again: transfers continue from what arrived. `haul daemon status` shows the daemon's log."
    return Unreachable("daemon_lost", f"lost the connection to the daemon: {error}", hint)


class Reply:
    """A reply's body, read as it comes."""

    def __init__(self, response: http.client.HTTPResponse) -> None:
        self._response = response

    def read(self, size: int | None = None) -> bytes:
        """Exactly `size` bytes, or all that is left."""
        try:
            data = self._response.read(size)
        except (OSError, http.client.HTTPException) as error:
            raise _lost("the reply broke off") from error
        if size and len(data) < size:
            raise _lost("the reply broke off")
        return data

    def blocks(self, size: int = 1 << 20) -> Iterator[bytes]:
        try:
            yield from iter(lambda: self._response.read(size), b"")
        except (OSError, http.client.HTTPException) as error:
            raise _lost("the reply broke off") from error

    def json_line(self) -> Json:
        try:
            event: Json = json.loads(self._response.readline())
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise _lost("it stopped") from error
        return event


class Client:
    """Starts the local daemon if need be. A daemon that stops later is not started again, unless `restart` is set."""

    def __init__(self, home: Home, *, start: bool = True, restart: bool = False) -> None:
        self.home = home
        self.is_local = True  # the daemon sees the same files as this process
        self._may_start = start
        self._restart = restart

    def get(self, path: str, /, **query: Any) -> Json:
        return self.request("GET", path, query)

    def post(self, path: str, /, **body: Any) -> Json:
        return self.request("POST", path, body={name: value for name, value in body.items() if value is not None})

    def delete(self, path: str) -> Json:
        return self.request("DELETE", path)

    def items(self, path: str, /, **query: Any) -> Iterator[Json]:
        """All items of a list, page by page."""
        cursor = None
        while True:
            page = self.get(path, **{"limit": 1000, **query}, cursor=cursor)
            yield from page["items"]
            if not (cursor := page["next_cursor"]):
                return

    def request(
        self, method: str, path: str, query: Json | None = None, body: Any = None, raw: Iterable[bytes] | None = None
    ) -> Json:
        with self.stream(method, path, query, body, raw) as reply:
            value: Json = json.loads(reply.read())
        return value

    @contextmanager
    def stream(
        self, method: str, path: str, query: Json | None = None, body: Any = None, raw: Iterable[bytes] | None = None
    ) -> Iterator[Reply]:
        """`body` is sent as JSON; `raw` is streamed instead."""
        pairs = {
            name: json.dumps(value) if isinstance(value, bool) else value
            for name, value in (query or {}).items()
            if value is not None
        }
        url = f"{path}?{urlencode(pairs, errors='surrogateescape')}" if pairs else path
        headers = self._headers()
        if body is not None or raw is not None:
            headers["Content-Type"] = "application/json" if raw is None else "application/octet-stream"
        connection = self._connect()
        try:
            try:
                with suppress(BrokenPipeError):  # a refusal may come before the body is sent
                    connection.request(method, url, raw if body is None else json.dumps(body).encode(), headers)
                response = connection.getresponse()
            except (OSError, http.client.HTTPException) as error:
                raise _lost(error) from error
            with response:
                if response.status >= 300:
                    raise _refusal(response.status, Reply(response).read())
                yield Reply(response)
        finally:
            connection.close()

    def ensure_running(self) -> None:
        if self._may_start and not self.answers():
            from daemon.client.launch import start_daemon

            start_daemon(self.home, self.answers)

    def answers(self) -> bool:
        connected = self._socket()
        if connected:
            connected.close()
        return bool(connected)

    def _headers(self) -> dict[str, str]:
        agent = os.environ.get("SSH_AUTH_SOCK", "")
        return {SSH_AGENT_HEADER: agent} if agent and agent.isascii() and agent.isprintable() else {}

    def _socket(self) -> socket.socket | None:
        connected = socket.socket(socket.AF_UNIX)
        with attempting(f"connect to {self.home.socket}"):
            try:
                with self.home.socket_address() as address:
                    connected.connect(address)
            except (FileNotFoundError, ConnectionRefusedError):
                connected.close()
                return None
        return connected

    def _connect(self) -> http.client.HTTPConnection:
        connected = self._socket()
        if not connected:
            self.ensure_running()
            connected = self._socket()
        if not connected:
            raise Unreachable(
                "not_running",
                "the daemon is not running",
                "Any command that needs it starts it, and its jobs then go on.",
            )
        self._may_start = self._restart
        connection = http.client.HTTPConnection("localhost")
        connection.sock = connected
        return connection


def _refusal(status: int, body: bytes) -> HaulError:
    try:
        return Refused(**json.loads(body)["error"])
    except (ValueError, LookupError, TypeError):
        return Refused(
            "http_error",
            f"the server answered {status}: {body[:200].decode(errors='replace')}",
            "Check that it is a haul daemon.",
        )
