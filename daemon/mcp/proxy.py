"""`haul mcp --remote`: passes each message on stdin to the daemon's MCP endpoint, which keeps no session state."""

import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from daemon.client.http import Client, Json
from daemon.client.tool_call import Outcome, exchange, object_at
from transfer.base.errors import HaulError

_MAX_CALLS_AT_ONCE = 256
_PARSE_ERROR, _INVALID_REQUEST, _SERVER_ERROR = -32700, -32600, -32000


class Proxy:
    """Carries MCP messages between stdio and the daemon, with a thread for each call in progress."""

    def __init__(self, client: Client, toolset: str) -> None:
        self._client = client
        self._toolset = toolset
        self._negotiated: str | None = None
        self._awaited: set[str] = set()  # the ids of the requests that are neither answered nor cancelled
        self._writing = threading.Lock()

    def run(self) -> None:
        with ThreadPoolExecutor(_MAX_CALLS_AT_ONCE) as threads:
            for line in filter(bytes.strip, sys.stdin.buffer):
                try:
                    message = json.loads(line)
                except (ValueError, RecursionError):
                    self._write({"id": None, "error": {"code": _PARSE_ERROR, "message": "The line is not JSON."}})
                    continue
                if not isinstance(message, dict):
                    self._write({"id": None, "error": {"code": _INVALID_REQUEST, "message": "Send one object a line."}})
                elif message.get("method") == "notifications/cancelled":
                    self._awaited.discard(repr(object_at(message, "params").get("requestId")))
                else:
                    if "id" in message:
                        self._awaited.add(repr(message["id"]))
                    threads.submit(self._forward, message)

    def _forward(self, message: Json) -> None:
        request = repr(message.get("id"))
        try:
            for answer in exchange(self._client, self._toolset, message, self._negotiated):
                if request not in self._awaited:
                    break
                if message["method"] == "initialize":
                    self._negotiated = object_at(answer, "result").get("protocolVersion")
                self._write(answer if "method" in answer else {**answer, "id": message["id"]})
        except HaulError as error:
            if request in self._awaited:
                self._write({"id": message["id"], **_as_answer(message, error)})
        self._awaited.discard(request)

    def _write(self, message: Json) -> None:
        with self._writing:
            print(json.dumps({"jsonrpc": "2.0", **message}, separators=(",", ":")), flush=True)


def _as_answer(request: Json, error: HaulError) -> Json:
    """A failed tool call is answered with a result, since hosts seldom show a protocol error to the model."""
    if request.get("method") == "tools/call":
        return {"result": {**Outcome.failure(error).as_result(), "resultType": "complete"}}
    return {"error": {"code": _SERVER_ERROR, "message": f"{error.message}. {error.hint}", "data": error.describe()}}
