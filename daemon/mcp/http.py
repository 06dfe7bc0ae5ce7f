"""Stateless Streamable HTTP: hands one aiohttp request to the SDK, which speaks ASGI."""

import asyncio
import logging
from collections.abc import MutableMapping
from contextlib import suppress
from functools import partial
from typing import Any

from aiohttp import web
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from daemon.api.call import Call
from daemon.api.json_body import MAX_BODY, read_body
from daemon.client.description import Tool
from daemon.client.toolsets import tools_of
from daemon.mcp.dispatch import call_tool
from daemon.mcp.serving import build_server

_DISCONNECT_POLL_SECONDS = 0.5
Message = MutableMapping[str, Any]

# The SDK logs each request, and a traceback that quotes the message whenever a client errs or leaves.
logging.getLogger("mcp").setLevel(logging.CRITICAL)


class _Bridge:
    """One aiohttp request and its response, as an ASGI application takes them."""

    def __init__(self, request: web.Request, body: bytes) -> None:
        self._request = request
        self._body: bytes | None = body
        self.response = web.StreamResponse()
        self.scope = {
            "type": "http",
            "method": request.method,
            "path": request.path,
            "query_string": b"",
            "headers": [(name.lower(), value) for name, value in request.raw_headers],
        }

    async def receive(self) -> Message:
        """After the body, the SDK calls this only to learn that the client has left."""
        if self._body is not None:
            body, self._body = self._body, None
            return {"type": "http.request", "body": body}
        while self._request.transport:
            await asyncio.sleep(_DISCONNECT_POLL_SECONDS)
        return {"type": "http.disconnect"}

    async def send(self, message: Message) -> None:
        with suppress(ConnectionError):
            if message["type"] != "http.response.start":
                await self.response.write(message.get("body", b""))
            elif not self.response.prepared:
                self.response.set_status(message["status"])
                self.response.headers.extend((name.decode(), value.decode()) for name, value in message["headers"])
                await self.response.prepare(self._request)


async def answer(call: Call, toolset: str) -> web.StreamResponse:
    """The gate has checked the credential, Host and Origin. With no session, a server lasts for one request."""

    async def list_tools() -> list[Tool]:
        return tools_of(toolset, call.caller.capabilities)

    server = build_server(list_tools, partial(call_tool, call, toolset), call.caller.names_organization_per_tool)
    manager = StreamableHTTPSessionManager(server, stateless=True, max_request_body_size=MAX_BODY)
    bridge = _Bridge(call.request, await read_body(call.request))
    async with manager.run():
        await manager.handle_request(bridge.scope, bridge.receive, bridge.send)
    return bridge.response
