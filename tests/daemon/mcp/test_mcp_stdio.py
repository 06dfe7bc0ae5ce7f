"""`haul mcp`, with and without --remote."""

import json
from contextlib import closing

import pytest

from tests.support.access import Door, new_key
from tests.support.haul import Haul
from tests.support.mcp import HttpMcp, StdioMcp, message
from tests.support.programs import free_port


def test_the_list_needs_no_daemon(laptop):
    with StdioMcp.of(laptop) as server:
        assert "get_devices" in server.hello["result"]["instructions"]
        tools = server.tools()
    assert "post_devices" in tools and "post_artifacts" not in tools
    assert "device-ops" in laptop.run("mcp", "--toolset", "nonsense", status=2).err


def test_every_door_gives_the_same_list_and_results(served, door, device):
    key = new_key(served, "viewer")
    env, http = {"HAUL_API_KEY": key}, HttpMcp(door, key, "/api/mcp/api-key")
    calls = [("get_whoami", {}), ("get_devices", {"limit": "0"}), ("delete_artifacts_id", {"id": "a"}), ("nope", {})]
    with StdioMcp.of(served, env=env) as embedded, StdioMcp.of(served, "--remote", env=env) as proxied:
        assert embedded.tools() == proxied.tools() == http.tools()
        for name, arguments in calls:
            done = served.run("call", name, *map("=".join, arguments.items()), env=env, status=None)
            called = {**json.loads(done.out), "is_error": done.returncode == 1}
            assert all(server.call(name, **arguments) == called for server in (embedded, proxied, http)), name


@pytest.mark.parametrize("mode", [(), ("--remote",)])
def test_progress_arrives_and_a_cancelled_call_is_never_answered(served, device, mode):
    with StdioMcp.of(served, "--toolset", "device-ops", *mode) as server:
        arguments = {"id": device.name, "command": "sleep 100"}
        server.send(
            message("tools/call", "slow", name="post_devices_id_exec", arguments=arguments, _meta={"progressToken": 7})
        )
        assert server.receive()["params"]["progressToken"] == 7
        server.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": "slow"}})
        running = server.call("get_jobs", state="running")["items"]
        assert server.call("post_jobs_id_cancel", id=running[0]["id"])["state"] == "cancelled"
        assert server.call("post_devices")["error"]["code"] == "outside_toolset"


def test_both_survive_a_restart_of_the_daemon_which_keeps_its_certificate(tmp_path, laptop):
    with closing(Haul(tmp_path, HAUL_LISTEN=str(free_port()))) as haul:
        haul.configure("tls = true")
        door = Door(haul)
        env = {"HAUL_BASE_URL": door.url, "HAUL_API_KEY": new_key(haul, name="far")}
        pinned = ("--remote", "--tls-fingerprint", door.status["tls_fingerprint"])
        with StdioMcp.of(haul) as near, StdioMcp.of(laptop, *pinned, env=env) as far:
            for _ in range(2):
                assert [server.call("get_whoami")["name"] for server in (near, far)] == ["owner", "far"]
                haul.kill()
            assert not near.call("get_devices")["is_error"]
            haul.request("DELETE", "/api/admin/keys/far")
            assert far.call("get_devices")["error"]["code"] == "credential_revoked"
            assert "revoked" in far.ask("tools/list")["error"]["message"]


def test_the_proxy_answers_junk_and_goes_on(served):
    with StdioMcp.of(served, "--remote") as server:
        for junk, code in ((b"{nope\n", -32700), (b"[1]\n", -32600)):
            server.process.stdin.write(junk)
            server.process.stdin.flush()
            assert server.receive()["error"]["code"] == code
        server.send({"id": "odd", "method": 5})
        assert server.receive()["id"] == "odd"
        assert server.ask("no/such\nmethod")["error"]["code"] == -32601
        assert server.ask("ping")["result"] == {}
