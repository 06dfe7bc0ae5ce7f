"""What it costs to upload as base64 in JSON, the only way that an assistant has."""

import base64
import hashlib
import http.client
import json
import os
from collections.abc import Iterator
from contextlib import closing

from bench.lab import MIB, Lab, compare
from bench.rows import Row
from tests.support.access import bearer, new_key

SIZE, CHUNK = 256 * MIB, MIB
_PREFIX = "io.modelcontextprotocol/"
_META = {f"{_PREFIX}protocolVersion": "2026-07-28", f"{_PREFIX}clientCapabilities": {}}
_TOOL = "post_artifacts_uploads_id_chunks"
_JSON = {"Content-Type": "application/json"}
_MCP = {
    **_JSON,
    "Accept": "application/json, text/event-stream",
    "MCP-Protocol-Version": "2026-07-28",
    "Mcp-Method": "tools/call",
    "Mcp-Name": _TOOL,
}
Request = tuple[str, str, bytes, dict[str, str]]


def _request(way: str, upload: str, offset: int, chunk: bytes) -> Request:
    route = f"/api/artifacts/uploads/{upload}"
    if way == "raw":
        return "PUT", f"{route}/content?offset={offset}", chunk, {}
    body = {"offset": offset, "data": base64.b64encode(chunk).decode()}
    if way == "rest":
        return "POST", f"{route}/chunks", json.dumps(body).encode(), _JSON
    params = {"name": _TOOL, "arguments": {"id": upload, "body": body}, "_meta": _META}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    return "POST", "/api/mcp", json.dumps(call).encode(), _MCP


def run(lab: Lab) -> Iterator[Row]:
    """One chunk at a time on one connection, with a key, to the artifact. The client's encoding is not timed."""
    key = bearer(new_key(lab.haul))
    requests: list[Request] = []

    def prepare(way: str) -> None:
        data = os.urandom(SIZE)
        declared = {"name": way, "size": SIZE, "sha256": hashlib.sha256(data).hexdigest()}
        upload = json.loads(lab.haul.request("POST", "/api/artifacts/uploads", declared, headers=key).body)
        requests[:] = [_request(way, upload["id"], at, data[at : at + CHUNK]) for at in range(0, SIZE, CHUNK)]
        requests.append(("POST", f"/api/artifacts/uploads/{upload['id']}/complete", b"", {}))

    def send() -> None:
        with closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = lab.haul.connect()
            for method, route, body, headers in requests:
                connection.request(method, route, body, headers | key)
                response = connection.getresponse()
                reply = response.read()
                assert response.status == 200, reply

    lab.cli("call", "get_whoami")  # the daemon imports the MCP SDK on first use
    costs = compare(dict.fromkeys(("raw", "rest", "mcp"), send), prepare)
    raw, rest, mcp = (SIZE / cost.seconds for cost in costs.values())
    yield Row("256 MiB as 1 MiB base64 chunks over REST", rest, "raw chunks", raw, "B/s")
    yield Row("The same as MCP tool calls", mcp, "raw chunks", raw, "B/s")
