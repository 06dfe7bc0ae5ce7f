"""Plain MCP clients, over HTTP and over stdio, that share no code with haul's or the SDK's."""

import json
import subprocess
from itertools import count

HEADERS = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": "2025-11-25"}
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


def message(method, id=1, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def messages_of(reply):
    assert reply.status == 200, reply.body
    return [json.loads(line[5:]) for line in reply.body.splitlines() if line.startswith(b"data: {")]


def _is_part_of(part, whole):
    if isinstance(part, dict):
        return all(_is_part_of(value, whole[name]) for name, value in part.items())
    if isinstance(part, list):
        return all(_is_part_of(*pair) for pair in zip(part, whole, strict=True))
    return part == whole


def value_of(result):
    """A tool's result, whose text must be JSON that says nothing but what the structured content does."""
    assert _is_part_of(json.loads(result["content"][0]["text"]), result["structuredContent"])
    return {**result["structuredContent"], "is_error": result["isError"]}


class _Tools:
    def tools(self):
        return {tool["name"]: tool for tool in self.ask("tools/list")["result"]["tools"]}

    def call(self, tool, /, **arguments):
        return value_of(self.ask("tools/call", name=tool, arguments=arguments)["result"])


class HttpMcp(_Tools):
    def __init__(self, door, secret, route="/api/mcp"):
        self._door, self._secret, self._route = door, secret, route

    def post(self, method, /, **params):
        return self._door.request(self._secret, "POST", self._route, message(method, **params), headers=HEADERS)

    def ask(self, method, /, **params):
        return messages_of(self.post(method, **params))[-1]


class StdioMcp(_Tools):
    def __init__(self, process):
        self.process = process
        self.notifications = []
        self._ids = count(1)
        self.hello = self.ask("initialize", **HELLO)
        self.send({"jsonrpc": "2.0", "method": "notifications/initialized"})

    @classmethod
    def of(cls, haul, *arguments, **options):
        return cls(haul.spawn("mcp", *arguments, stdin=subprocess.PIPE, **options))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            _, errors = self.process.communicate(timeout=60)
        finally:
            self.process.kill()
        assert (self.process.returncode, errors) == (0, b"")

    def send(self, value):
        self.process.stdin.write(json.dumps(value).encode() + b"\n")
        self.process.stdin.flush()

    def receive(self):
        return json.loads(self.process.stdout.readline())

    def ask(self, method, /, **params):
        request = message(method, next(self._ids), **params)
        self.send(request)
        while "method" in (answer := self.receive()):
            self.notifications.append(answer)
        assert answer["id"] == request["id"]
        return answer
