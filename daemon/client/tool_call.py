"""Calls a tool over REST. `haul call` and `haul mcp` both come through here, so they give the same results."""

import difflib
import re
from typing import Any, NamedTuple

from daemon.client.arguments import prepare
from daemon.client.description import Tool, all_tools
from daemon.client.http import Client, Json, route
from transfer.portable.errors import HaulError, Invalid, NotFound


class Outcome(NamedTuple):
    value: Json
    is_error: bool

    @classmethod
    def of(cls, tool: Tool, reply: Json) -> "Outcome":
        """Work that was asked for and failed is an error too. Merely looking at a failed job is not."""
        return cls(reply, tool.returns_job and not tool.read_only and reply.get("state") in ("failed", "interrupted"))

    @classmethod
    def failure(cls, error: HaulError) -> "Outcome":
        return cls({"error": error.describe()}, True)


def find_tool(name: str) -> Tool:
    tools = all_tools()
    if name not in tools:
        close = difflib.get_close_matches(name[:100], tools, 3)
        raise NotFound(
            "unknown_tool",
            f"unknown tool {name[:100]!r}",
            f"Did you mean {', '.join(close)}?" if close else "List the tools first.",
        )
    return tools[name]


def send(client: Client, tool: Tool, arguments: dict[str, Any]) -> Json:
    if tool.not_a_tool:
        raise Invalid("not_a_tool", f"{tool.name} cannot be called with JSON", tool.not_a_tool)
    query = prepare(tool, arguments)
    body = query.pop("body", None) if "body" in tool.input_schema["properties"] else None
    names = re.findall(r"\{(\w+)\}", tool.path)
    for name in names:
        if not (isinstance(query.get(name), str) and query[name].strip(".")):
            hint = f"Correct it and call again; `haul tools {tool.name}` shows the arguments."
            raise Invalid("invalid_arguments", f"{name}: is required, as a string", hint)
    try:
        path = route(re.sub(r"\{\w+\}", "{}", tool.path), *(query.pop(name) for name in names))
        return client.request(tool.method, path, query, body)
    except UnicodeEncodeError as error:
        raise Invalid("invalid_arguments", "an argument is not valid Unicode", "Correct it and call again.") from error


def call_tool(client: Client, name: str, arguments: dict[str, Any]) -> Outcome:
    try:
        tool = find_tool(name)
        return Outcome.of(tool, send(client, tool, arguments))
    except HaulError as error:
        return Outcome.failure(error)
