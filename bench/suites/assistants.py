"""How soon an assistant has haul's tools. Codex waits one second for them."""

import json
import subprocess
from collections.abc import Iterator

from bench.lab import Lab, compare
from bench.rows import Row
from tests.support.mcp import HELLO, message

_OPENING = "\n".join(map(json.dumps, (message("initialize", 1, **HELLO), message("tools/list", 2)))).encode()


def run(lab: Lab) -> Iterator[Row]:
    """From the start of the process to its end, with the key that an install makes."""

    def list_tools() -> None:
        server = lab.haul.spawn("mcp", "--profile", "mcp-codex", stdin=subprocess.PIPE)
        assert b'"post_devices_id_exec"' in server.communicate(_OPENING)[0]

    lab.haul.run("mcp", "install", "codex", env={"CODEX_HOME": str(lab.folder)})  # never the real config
    for daemon in ("running", "stopped"):
        costs = compare({"mcp": list_tools, "tools": lambda: lab.cli("tools")}, rounds=15)
        work = f"`haul mcp` lists its tools, with the daemon {daemon}"
        yield Row(work, costs["mcp"].seconds, "`haul tools`", costs["tools"].seconds)
        lab.haul.stop()
