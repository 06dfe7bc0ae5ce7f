"""Signing in through a browser."""

from daemon.access.scopes.base import Scope


class SignInScope(Scope):
    """Invitations, passwords and browser sessions, for callers who have no credential yet."""
