"""Enrolling a device that dials the daemon, and the routes that its agent uses."""

import asyncio
import socket
from contextlib import suppress
from typing import Annotated, Any, Literal
from urllib.parse import unquote

from aiohttp import WSMsgType, web
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from daemon.api.call import Call
from daemon.api.fields import Request
from daemon.api.table import operation
from daemon.client.urls import clean_base_url
from daemon.operations.devices import DeviceName, Labels
from daemon.service.state import Daemon
from devices.agent.device.settings import ENROLL_ROUTE, LINK_ROUTE, PYTHON_HEADER, STALL_HEADER
from devices.agent.enrollment import BAD_TOKEN, Enrollments
from devices.agent.program import PROGRAM_ROUTE, agent_program, install_line
from devices.inventory.devices import Device
from devices.links.agent import AgentPipe
from transfer.base.errors import Conflict, HaulError, Invalid, NotFound
from transfer.base.units import MIB
from transfer.portable.listing import MAX_PATH

DEFAULT_LIFETIME = 3600
MAX_LIFETIME = 7 * 24 * 3600
_FOR_AGENTS: dict[str, Any] = {"form": "protocol", "public": True, "instead": "post_enrollment_tokens and get_install"}


class NewToken(Request):
    name: DeviceName
    labels: Labels = {}
    expires_in: float = Field(
        DEFAULT_LIFETIME, gt=0, le=MAX_LIFETIME, description=f"Seconds: default {DEFAULT_LIFETIME}, at most 7 days."
    )


class Token(BaseModel):
    token: str
    name: str
    expires_at: str


class Install(BaseModel):
    command: str = Field(description="One line to run on the device, as the user that haul is to act as.")
    expires_at: str
    warning: str | None


def _enrollments(daemon: Daemon) -> Enrollments:
    return Enrollments(daemon.db, daemon.inventory)


def _how_to_listen(daemon: Daemon) -> str:
    return (
        f'Put `listen = "0.0.0.0:7421"` and `tls = true` at the top of {daemon.home.config_file}, '
        "run `haul daemon restart`, and enrol again."
    )


def _require_door(daemon: Daemon) -> str:
    """Returns the daemon's own idea of its URL."""
    if not (daemon.door.is_open and daemon.door.base_url):
        message = f"no agent can reach the daemon, whose network door is closed: {daemon.door.problem}"
        raise Conflict("door_closed", message, _how_to_listen(daemon))
    return daemon.door.base_url


@operation("POST", "/api/enrollment-tokens", "devices:write")
async def create_token(call: Call, body: NewToken) -> Token:
    """Start enrolling a device that ssh cannot reach, such as one behind NAT. The token works once: pass it to
    get_install. The device appears once the line has run there."""
    _require_door(call.daemon)
    token, expires_at = _enrollments(call.daemon).invite(body.name, body.labels, body.expires_in)
    return Token(token=token, name=body.name, expires_at=expires_at)


def _system(value: Any) -> Any:
    return value.strip().lower().replace("darwin", "macos") if isinstance(value, str) else value


@operation("GET", "/api/install", "devices:write")
async def get_install(
    call: Call,
    token: Annotated[str, Field(max_length=200, description="From post_enrollment_tokens.")],
    os: Annotated[Literal["linux", "macos"], BeforeValidator(_system)] = "linux",
    url: Annotated[
        Annotated[str, Field(max_length=500), AfterValidator(clean_base_url)] | None,
        Field(description="Where the device reaches the daemon, if not at its usual address."),
    ] = None,
    service: Annotated[bool, Field(description="Install under systemd where there is one. Default true.")] = True,
) -> Install:
    """Get the one line that a person runs on a device to install its agent. It needs Python 3.8 or later there."""
    daemon, door, own_url = call.daemon, call.daemon.door, _require_door(call.daemon)
    invitation = _enrollments(daemon).invitation(token)
    if not invitation:
        raise NotFound(*BAD_TOKEN)
    warning = None
    if door.loopback_only and not (url or daemon.config.public_url):
        warning = f"The daemon listens only on loopback, so no other machine can run this. {_how_to_listen(daemon)}"
    elif (url or own_url).startswith("http:"):
        warning = "Without TLS, anyone on the network between can take over the device. Set `tls = true`."
    pin = door.fingerprint and door.fingerprint.removeprefix("sha256:")
    line = install_line(token.strip(), url or own_url, pin, service and os == "linux")
    return Install(command=line, expires_at=invitation["expires_at"], warning=warning)


def _secret(call: Call) -> str:
    return call.request.headers.get("Authorization", "").removeprefix("Bearer ")


@operation("GET", PROGRAM_ROUTE, None, **_FOR_AGENTS)
async def get_program(call: Call) -> web.Response:
    """Download the agent, which holds no secret."""
    return web.Response(body=await asyncio.to_thread(agent_program), content_type="application/zip")


@operation("POST", ENROLL_ROUTE, None, **_FOR_AGENTS)
async def enroll(call: Call) -> web.Response:
    """Trade an enrolment token, sent as the bearer, for the agent's own credential."""
    daemon = call.daemon
    device, credential = await asyncio.to_thread(_enrollments(daemon).redeem, _secret(call))
    daemon.pool.connector.agents.hang_up(device.id)
    call.record("enroll", f"name={device.name}", "ok")
    renewable = bool(daemon.config.tls_certificate)
    return web.json_response({"name": device.name, "credential": credential, "renewable": renewable})


@operation("GET", LINK_ROUTE, None, **_FOR_AGENTS)
async def link(call: Call) -> web.StreamResponse:
    """An agent's WebSocket, opened with its own credential."""
    daemon, request = call.daemon, call.request
    device = _enrollments(daemon).authenticate(_secret(call))
    websocket = web.WebSocketResponse(compress=False, writer_limit=MIB)
    websocket.headers[STALL_HEADER] = str(daemon.config.devices.stall_seconds)
    if not websocket.can_prepare(request):
        raise Invalid("not_a_websocket", "the request is no WebSocket upgrade", "Have any proxy pass WebSockets.")
    python = unquote(request.headers.get(PYTHON_HEADER, "python3"), errors="replace")[:MAX_PATH]
    # The call is noted before anything is awaited, so that revoking the credential from here on ends it.
    with daemon.pool.connector.agents.answering(device.id, python) as pipe, suppress(ConnectionError):
        await websocket.prepare(request)
        await _relay(daemon, device, websocket, pipe)
    if request.transport:
        request.transport.abort()  # a parting word would wait for an agent that may be gone
    return websocket


async def _relay(daemon: Daemon, device: Device, websocket: web.WebSocketResponse, pipe: AgentPipe) -> None:
    pipe.far_end.setblocking(False)
    directions = (_to_device(pipe.far_end, websocket), _from_device(websocket, pipe.far_end))
    tasks = [asyncio.ensure_future(work) for work in (*directions, _attend(daemon, device, pipe))]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _to_device(end: socket.socket, websocket: web.WebSocketResponse) -> None:
    while data := await asyncio.get_running_loop().sock_recv(end, MIB):
        await websocket.send_bytes(data)
        await asyncio.sleep(0)  # neither call yields while bytes keep coming


async def _from_device(websocket: web.WebSocketResponse, end: socket.socket) -> None:
    while (message := await websocket.receive()).type == WSMsgType.BINARY:
        await asyncio.get_running_loop().sock_sendall(end, message.data)


async def _attend(daemon: Daemon, device: Device, pipe: AgentPipe) -> None:
    """Has the pool take the call, once its last session has ended. Returns when the call is over."""
    with suppress(HaulError):
        while not (pipe.taken or pipe.ended):
            daemon.pool.warm(device)
            await asyncio.sleep(0.02)
        # A write to a silent agent never returns, so the end of the stream cannot be relied on.
        while not (pipe.ended or daemon.stop_requested.is_set()):
            with suppress(TimeoutError):
                await asyncio.wait_for(daemon.stop_requested.wait(), 1)
