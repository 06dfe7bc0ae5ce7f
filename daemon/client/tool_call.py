"""Calls a tool at the daemon's MCP endpoint. `haul call` and `haul mcp` do, so every door gives the same result."""

import base64
import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from daemon.client.headers import MCP_VERSION_HEADER
from daemon.client.http import Client, DaemonError, Json
from daemon.client.toolsets import FULL, endpoint_of
from transfer.base.errors import HaulError, Invalid
from transfer.base.hints import with_one_wording

_PROTOCOL = "2026-07-28"  # the first revision that needs no handshake
_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"


class Outcome(NamedTuple):
    """What a tool call gave: the operation's reply, or an error."""

    value: Json
    is_error: bool

    @classmethod
    def failure(cls, error: HaulError) -> "Outcome":
        return cls({"error": error.describe()}, True)

    def as_result(self) -> Json:
        """Some hosts show the model only the structured content, and others only the text, so both hold everything."""
        value = with_one_wording(self.value, for_cli=False)
        # A file name need not be Unicode, and the SDK sends nothing else.
        text = re.sub("[\ud800-\udfff]", "\ufffd", json.dumps(value, ensure_ascii=False, separators=(",", ":")))
        content = [{"type": "text", "text": text}]
        return {"content": content, "structuredContent": json.loads(text), "isError": self.is_error}


def _header_value(value: object) -> str:
    text = str(value)
    if text.isascii() and text.isprintable() and text == text.strip():
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="


def object_at(value: Any, name: str) -> Json:
    """A member that should be an object, of a message that may be malformed."""
    member = value.get(name)
    return member if isinstance(member, dict) else {}


def exchange(client: Client, toolset: str, message: Json, negotiated: str | None = None) -> Iterator[Json]:
    """Posts one JSON-RPC message, and yields the notifications and then the response that it brings."""
    params = object_at(message, "params")
    routing = {
        MCP_VERSION_HEADER: object_at(params, "_meta").get(_VERSION_KEY, negotiated),
        "Mcp-Method": message.get("method"),
        "Mcp-Name": params.get("name", params.get("uri")),
    }
    headers = {name: _header_value(value) for name, value in routing.items() if value is not None}
    headers["Accept"] = "application/json, text/event-stream"
    try:
        with client.stream("POST", endpoint_of(toolset), body=message, headers=headers) as reply:
            if "id" in message and "method" in message:
                while "method" in (answer := reply.json_message()):
                    yield answer
                yield answer
    except DaemonError as error:
        if not isinstance(error.code, int):  # a number is the protocol's own error, and not one of haul's
            raise
        yield {"error": {"code": error.code, "message": error.message, **error.details}}


def call_tool(
    client: Client, name: str, arguments: Json, toolset: str = FULL, on_progress: Callable[[Json], None] | None = None
) -> Outcome:
    meta: Json = {_VERSION_KEY: _PROTOCOL, "io.modelcontextprotocol/clientCapabilities": {}}
    if on_progress:
        meta["progressToken"] = 1
    params = {"name": name, "arguments": arguments, "_meta": meta}
    try:
        for answer in exchange(client, toolset, {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}):
            if on_progress and "method" in answer:
                on_progress(answer["params"])
    except HaulError as error:
        return Outcome.failure(error)
    if "error" in answer:
        message = f"the daemon cannot read the call: {answer['error']['message']}"
        return Outcome.failure(Invalid("invalid_arguments", message, "Check that every argument is valid Unicode."))
    return Outcome(answer["result"]["structuredContent"], answer["result"].get("isError", False))
