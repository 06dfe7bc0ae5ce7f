"""The owner's operations on keys, session tokens and the audit trail."""

from typing import Annotated

from pydantic import BaseModel, Field

from daemon.access.callers import TEMPLATES, Capability, Template
from daemon.access.keys import Key, Kind, State
from daemon.api.call import Call
from daemon.api.fields import Cursor, Name, Page, Reference, Request, Selector, page_limit
from daemon.api.paging import cursor_number, page_of
from daemon.api.table import operation
from devices.inventory.selector import ALL, Selection, Term
from devices.links.registry import link_type
from transfer.base.errors import Invalid

DEFAULT_DAYS = 90
_DAY = 24 * 3600


class KeyView(BaseModel):
    """An API key or session token, without its secret."""

    id: str
    name: str
    kind: Kind
    state: State
    capabilities: list[str]
    devices: str | None
    created_at: str
    expires_at: str | None
    last_used_at: str | None

    @classmethod
    def of(cls, key: Key) -> "KeyView":
        return cls.model_validate(key, from_attributes=True)


class CreatedKey(KeyView):
    """A new API key, with its secret."""

    key: str = Field(description="The secret. It is shown only this once.")
    warnings: list[str]


class NewKey(Request):
    """A request for an API key."""

    name: str = Field(pattern=r"^\w[\w.@-]{0,62}$", description="Up to 63 letters, digits, `.`, `@`, `_` and `-`.")
    template: Template | None = Field(None, description="Default worker, unless `capabilities` is given.")
    capabilities: list[Capability] = Field([], max_length=64, description="Added to the template's.")
    devices: Selector | None = None
    days: float = Field(DEFAULT_DAYS, ge=0, le=36_500, description=f"Default {DEFAULT_DAYS}; 0 never expires.")


class NewSessionToken(Request):
    """A request for a session token."""

    minutes: float = Field(60, gt=0, le=24 * 60, description="Default 60, at most a day.")


class SessionToken(BaseModel):
    """A new session token, with its secret."""

    id: str
    token: str
    expires_at: str | None


class AuditEntry(BaseModel):
    """One call, or `count` equal ones within a minute."""

    at: str
    who: str
    who_id: str
    door: str = Field(description="rest or mcp.")
    peer: str = Field(description="socket, or the caller's address.")
    operation: str
    target: str
    outcome: str = Field(description="ok, or the error's code.")
    count: int


def _scope(call: Call, selector: str | None, capabilities: set[Capability]) -> str | None:
    """The selector with each device by its present name; None if it limits nothing."""
    terms = call.devices.resolve(selector or ALL).terms
    if Term(ALL) in terms:
        terms = tuple(term for term in terms if not term.adds)
    if terms and "devices:write" in capabilities:
        message = "a key that is limited to devices cannot have devices:write, with which it could add or relabel them"
        raise Invalid("invalid_arguments", message, "Use the worker template, or leave out the devices.")
    return str(Selection(terms)) or None


def _warnings(call: Call, key: Key) -> list[str]:
    if not {"devices:exec", "devices:files", "benchmarks:run"} & set(key.capabilities):
        return []
    return [
        f"{device.name} is this workstation, so through it the key can do all that you can;"
        " limit the key to other devices if that is too much"
        for device in filter(Selection.parse(key.devices or ALL).includes, call.devices.all())
        if link_type(device.target).workstation_path(device.target, "")
    ]


@operation("POST", "/api/admin/keys", None)
async def create_key(call: Call, body: NewKey) -> CreatedKey:
    """Make an API key."""
    template = body.template or (None if body.capabilities else "worker")
    capabilities = {*(TEMPLATES[template] if template else ()), *body.capabilities}
    scope = _scope(call, body.devices, capabilities)
    key, secret = await call.keys.create(body.name, capabilities, scope, body.days * _DAY)
    return CreatedKey(**dict(KeyView.of(key)), key=secret, warnings=_warnings(call, key))


@operation("GET", "/api/admin/keys", None)
async def list_keys(call: Call, cursor: Cursor = None, limit: Annotated[int, page_limit(100)] = 100) -> Page[KeyView]:
    """List the keys, and the session tokens that are still active, newest first."""
    keys = [key for key in call.keys.all() if key.kind == "key" or key.state == "active"]
    listed, next_cursor = page_of(keys, cursor, limit)
    return Page(items=[KeyView.of(key) for key in listed], next_cursor=next_cursor)


@operation("DELETE", "/api/admin/keys/{id}", None, destructive=True)
async def revoke_key(call: Call, id: Reference) -> KeyView:
    """Revoke a key or a session token at once. Jobs that it started go on."""
    return KeyView.of(await call.keys.revoke(id))


@operation("POST", "/api/admin/tokens", None)
async def create_token(call: Call, body: NewSessionToken) -> SessionToken:
    """Make a short-lived session token, which carries the owner's rights through the network door."""
    key, secret = await call.keys.create_session(body.minutes * 60)
    return SessionToken(id=key.id, token=secret, expires_at=key.expires_at)


@operation("GET", "/api/admin/audit", None)
async def read_audit(
    call: Call,
    who: Annotated[Name | None, Field(description="A key's name or id, or owner.")] = None,
    failed: Annotated[bool, Field(description="Only calls that were refused or failed.")] = False,
    cursor: Cursor = None,
    limit: Annotated[int, page_limit(50)] = 50,
) -> Page[AuditEntry]:
    """Read the audit trail, newest first."""
    rows = await call.audit.newest_first(cursor_number(cursor), limit + 1, who, failed)
    return Page(
        items=[AuditEntry(at=row.at, count=row.times, **row.event._asdict()) for row in rows[:limit]],
        next_cursor=str(rows[limit - 1].position) if len(rows) > limit else None,
    )
