"""The members that the caller manages."""

from daemon.access.scopes.base import Scope


class MemberScope(Scope):
    """The members of the caller's organization."""
