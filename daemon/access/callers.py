"""Who is calling, and what that caller may do."""

from dataclasses import dataclass
from typing import Literal, get_args

from transfer.base.errors import Denied

Capability = Literal[
    "devices:read",
    "devices:write",
    "devices:exec",
    "devices:files",
    "artifacts:read",
    "artifacts:write",
    "artifacts:fetch",
    "benchmarks:run",
    "local:files",
]
CAPABILITIES: tuple[Capability, ...] = get_args(Capability)
Template = Literal["viewer", "worker", "admin"]
TEMPLATES: dict[Template, tuple[Capability, ...]] = {
    "viewer": ("devices:read", "artifacts:read"),
    "worker": tuple(capability for capability in CAPABILITIES if capability != "devices:write"),
    "admin": CAPABILITIES,
}


@dataclass(frozen=True)
class Caller:
    """Who makes a call: the owner, or the holder of an API key."""

    id: str
    name: str
    capabilities: frozenset[str]
    is_owner: bool = False
    devices: str | None = None  # a selector that limits the caller to some devices
    expires_at: str | None = None

    def require(self, capability: str) -> None:
        if capability not in self.capabilities:
            message = f"this credential lacks the capability {capability}"
            raise Denied("missing_capability", message, "Ask the daemon's owner for a key that has it.")

    def require_owner(self, action: str) -> None:
        if not self.is_owner:
            hint = "The daemon's owner can do it on the workstation, or elsewhere with a token from `haul token`."
            raise Denied("session_required", f"{action} takes a user session, not an API key", hint)


OWNER = Caller("owner", "owner", frozenset(CAPABILITIES), is_owner=True)
ANONYMOUS = Caller("anonymous", "anonymous", frozenset())
