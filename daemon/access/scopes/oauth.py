"""The authorization server, as its endpoints use it."""

from daemon.access.scopes.base import Scope


class OAuthScope(Scope):
    """Clients, consent and tokens."""
