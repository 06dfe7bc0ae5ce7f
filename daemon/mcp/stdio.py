"""`haul mcp`: tools over stdio. It lists them from the embedded description, and calls the daemon for the rest."""

import json
import re
from typing import Any

import anyio
import mcp_types as types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from daemon import __version__
from daemon.client.description import Tool, all_tools
from daemon.client.http import Client
from daemon.client.tool_call import Outcome, call_tool

INSTRUCTIONS = (
    "haul puts files on lab devices, runs commands there and brings results back. Start with get_devices."
    " Move large files by path or URL, never as base64. Long work is a job: if it comes back running,"
    " call get_jobs_id with wait instead of starting it again. An error's hint says what to do next."
)


def describe(tool: Tool) -> types.Tool:
    annotations = types.ToolAnnotations(read_only_hint=tool.read_only, destructive_hint=tool.destructive)
    return types.Tool(
        name=tool.name, description=tool.description, input_schema=tool.input_schema, annotations=annotations
    )


def as_result(outcome: Outcome) -> types.CallToolResult:
    """Some hosts show the model only the structured content, and others only the text, so both hold everything."""
    text = json.dumps(outcome.value, ensure_ascii=False, separators=(",", ":"))
    # A file name need not be Unicode, and the SDK sends nothing else.
    text = re.sub("[\ud800-\udfff]", "\ufffd", text)
    return types.CallToolResult(
        content=[types.TextContent(text=text)], structured_content=json.loads(text), is_error=outcome.is_error
    )


async def serve(client: Client) -> None:
    tools = [describe(tool) for tool in all_tools().values()]

    async def on_list_tools(
        context: ServerRequestContext[Any], params: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    async def on_call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        return as_result(
            await anyio.to_thread.run_sync(
                call_tool, client, params.name, params.arguments or {}, abandon_on_cancel=True
            )
        )

    server = Server(
        "haul", version=__version__, instructions=INSTRUCTIONS, on_list_tools=on_list_tools, on_call_tool=on_call_tool
    )
    async with stdio_server() as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options())
