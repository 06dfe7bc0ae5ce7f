"""Reads a request's JSON body, within the limits of size and nesting."""

import json
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from transfer.portable.errors import Invalid, TooLarge
from transfer.portable.units import MIB, format_size

MAX_BODY = 16 * MIB
MAX_NESTING = 32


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
