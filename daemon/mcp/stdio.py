"""`haul mcp`: tools over stdio. It lists them from the embedded description, and calls the daemon for the rest."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import anyio
from mcp.server.stdio import stdio_server

from daemon.client.description import Tool
from daemon.client.http import Client, Json
from daemon.client.tool_call import Outcome, call_tool
from daemon.client.toolsets import tools_of
from daemon.mcp.serving import Report, build_server
from transfer.base.errors import HaulError

if TYPE_CHECKING:
    from daemon.client.replies import Identity

_MAX_CALLS_AT_ONCE = 256


def _capabilities(client: Client) -> list[str] | None:
    """What the key may do, or None to list every tool.

    None is for the owner, and also for a key that cannot be checked: the first call then tells the model why.
    """
    with suppress(HaulError):
        if client.endpoint.api_key or client.endpoint.tokens_in:
            who: Identity = client.get("/api/whoami")
            return who["capabilities"]
    return None


async def serve(client: Client, toolset: str) -> None:
    # With the default limiter, calls that wait would also hold up the thread that reads stdin.
    in_thread = partial(
        anyio.to_thread.run_sync, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(_MAX_CALLS_AT_ONCE)
    )

    async def list_tools() -> list[Tool]:
        return tools_of(toolset, await in_thread(lambda: _capabilities(client)))

    async def call(name: str, arguments: Json, report: Report) -> Outcome:
        def on_progress(params: Json) -> None:
            anyio.from_thread.check_cancelled()
            anyio.from_thread.run(report, params["progress"], params.get("total"), params.get("message"))

        return await in_thread(lambda: call_tool(client, name, arguments, toolset, on_progress))

    server = build_server(list_tools, call)
    async with stdio_server() as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options())
