"""The REST door: turns HTTP requests into calls of the operation table, and errors into statuses."""

import json
import os
import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any
from urllib.parse import parse_qsl

from aiohttp import web
from aiohttp.http import HttpProcessingError

from daemon import __version__
from daemon.access import OWNER
from daemon.api.call import Call
from daemon.api.table import Operation
from daemon.client.headers import SSH_AGENT_HEADER, VERSION_HEADER
from daemon.state import Daemon
from transfer.portable import errors
from transfer.portable.errors import HaulError, Invalid, TooLarge
from transfer.portable.units import MIB, format_size

MAX_BODY = 16 * MIB
MAX_NESTING = 32
# A device or server that is down is no fault of the daemon's, so it is 424 and not 5xx.
STATUSES: dict[type[HaulError], int] = {
    errors.Invalid: 400,
    errors.Unauthenticated: 401,
    errors.Denied: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.Cancelled: 409,
    errors.TooLarge: 413,
    errors.Unreachable: 424,
    errors.Interrupted: 424,
}

RequestHandler = Callable[[web.Request], Awaitable[web.StreamResponse]]


def error_response(error: HaulError, status: int | None = None) -> web.Response:
    return web.json_response({"error": error.describe()}, status=status or STATUSES.get(type(error), 500))


@web.middleware
async def _errors_as_json(request: web.Request, handler: RequestHandler) -> web.StreamResponse:
    try:
        return await handler(request)
    except HaulError as error:
        return error_response(error)
    except (web.HTTPNotFound, web.HTTPMethodNotAllowed) as refusal:
        message = f"there is no operation {request.method} {request.path[:200]}"
        response = error_response(
            HaulError("no_such_route", message, "GET /api/openapi.json lists them."), refusal.status
        )
        if "Allow" in refusal.headers:
            response.headers["Allow"] = refusal.headers["Allow"]
        return response


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        containers = [
            item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)
        ]
        if not containers:
            return False
        level = [item for container in containers for item in container]
    return True


async def read_json(request: web.Request) -> Any:
    too_large = TooLarge(
        "body_too_large",
        f"a JSON body may be at most {format_size(MAX_BODY)}",
        "Send a file in smaller chunks, or by its path or URL.",
    )
    too_deep = Invalid("invalid_json", f"JSON may be nested at most {MAX_NESTING} deep", "Flatten the body.")
    if (request.content_length or 0) > MAX_BODY:
        raise too_large
    try:
        value = json.loads(await request.read() or b"{}")
    except web.HTTPRequestEntityTooLarge as error:
        raise too_large from error
    except RecursionError as error:
        raise too_deep from error
    except (ValueError, OSError, HttpProcessingError, web.RequestPayloadError) as error:
        raise Invalid("invalid_json", f"the body is not JSON: {error}", "Send one JSON object.") from error
    if _too_deep(value):
        raise too_deep
    return value


def _route(daemon: Daemon, operation: Operation) -> RequestHandler:
    async def handle(request: web.Request) -> web.StreamResponse:
        call = Call(daemon, OWNER, request)
        agent_socket = request.headers.get(SSH_AGENT_HEADER)
        if agent_socket and os.path.exists(agent_socket):
            daemon.pool.connector.agent_socket = agent_socket
        operation.authorize(call)  # before the body is read
        query = parse_qsl(request.rel_url.raw_query_string, errors="surrogateescape")
        arguments: dict[str, Any] = {**dict(query), **request.match_info}
        if "body" in operation.arguments.model_fields:
            arguments["body"] = await read_json(request)
        reply = await operation.invoke(call, arguments)
        return web.json_response(reply) if isinstance(reply, dict) else reply

    return handle


async def _add_version(request: web.Request, response: web.StreamResponse) -> None:
    response.headers[VERSION_HEADER] = __version__


def build_app(daemon: Daemon, operations: Sequence[Operation]) -> web.Application:
    app = web.Application(middlewares=[_errors_as_json], client_max_size=MAX_BODY)
    app.on_response_prepare.append(_add_version)
    for operation in operations:
        path = re.sub(r"\{(\w+)\}", r"{\1:[^/]+}", operation.path)  # a name may hold braces
        app.router.add_route(operation.method, path, _route(daemon, operation))
    return app
