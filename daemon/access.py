"""Who is calling, and what that caller may do."""

from dataclasses import dataclass
from typing import Literal, get_args

from transfer.portable.errors import Denied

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


@dataclass(frozen=True)
class Caller:
    id: str
    name: str
    capabilities: frozenset[str]
    is_owner: bool = False

    def require(self, capability: Capability) -> None:
        if capability not in self.capabilities:
            message = f"this credential lacks the capability {capability}"
            raise Denied("missing_capability", message, "Ask the daemon's owner for a key that has it.")

    def require_owner(self, action: str) -> None:
        if not self.is_owner:
            raise Denied(
                "session_required", f"{action} takes a user session, not an API key", "Ask the daemon's owner to do it."
            )


OWNER = Caller("owner", "owner", frozenset(CAPABILITIES), is_owner=True)
