"""`haul login`, `haul logout` and `haul whoami`."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from daemon.cli.base import HaulCommand, connect, settings
from daemon.cli.output import local_time, print_fields, say, show
from daemon.client.http import Client, route
from daemon.client.profiles import CLEANERS, DEFAULT_PROFILE, Endpoint, Profile, as_endpoint, given_settings
from daemon.client.remote import presented_fingerprint
from daemon.config.home import Home
from transfer.base.errors import HaulError

if TYPE_CHECKING:
    from daemon.client.replies import Identity

_MAX_SECRET_LINE = 1000


def endpoint_to_save(endpoint: Endpoint) -> Endpoint:
    """--insecure-tls is never saved. The certificate that it lets in now is pinned instead."""
    url = endpoint.base_url or ""
    if endpoint.insecure_tls and url.startswith("https://"):
        return endpoint._replace(insecure_tls=False, tls_fingerprint=presented_fingerprint(url))
    return endpoint


def _chosen_profile() -> Profile:
    return Profile(Home(), given_settings(settings.connection).get("profile", DEFAULT_PROFILE))


def _ask_for_secret() -> str:
    if sys.stdin.isatty():
        typed = click.prompt("API key or session token", hide_input=True, err=True)
    else:
        typed = sys.stdin.buffer.readline(_MAX_SECRET_LINE).decode(errors="replace")
    try:
        return CLEANERS["api_key"](typed)
    except ValueError as error:
        raise click.UsageError(f"{error}. Give it at the prompt, on stdin, or in HAUL_API_KEY.") from error


def _sign_in(endpoint: Endpoint) -> tuple[Endpoint, Identity]:
    try:
        return endpoint, Client(Home(), endpoint).get("/api/whoami")
    except HaulError as error:
        if "tls_fingerprint" not in error.details or not sys.stdin.isatty():
            raise
        say(error.message)
        if not click.confirm("Does `haul daemon status` on that machine show the same?", err=True):
            raise
        return _sign_in(endpoint._replace(tls_fingerprint=error.details["tls_fingerprint"]))


@click.command(
    cls=HaulCommand,
    example="haul login --base-url https://lab-pc:7421\n"
    "haul login --profile lab --base-url https://lab-pc:7421 --tls-fingerprint sha256:... < key.txt",
)
def login() -> None:
    """Check a credential and save it, with the daemon's URL and certificate, for later commands.

    It asks for the key or token, or reads it from stdin. Without --profile, every later command uses it.
    """
    profile, endpoint = _chosen_profile(), endpoint_to_save(as_endpoint(given_settings(settings.connection)))
    secret = endpoint.credential or _ask_for_secret()
    endpoint, who = _sign_in(endpoint._replace(api_key=secret, token=None))
    profile.save(endpoint._replace(api_key=None, token=secret) if who["is_owner"] else endpoint)
    message = f"Signed in to {endpoint.base_url or 'the local daemon'} as {who['name']}; saved in {profile.path}."
    show({**who, "profile": profile.name, "base_url": endpoint.base_url}, lambda: say(message))
    if endpoint.tls_fingerprint:
        say(f"Pinned the certificate {endpoint.tls_fingerprint}.")


@click.command(cls=HaulCommand, example="haul logout\nhaul logout --profile lab")
def logout() -> None:
    """Forget a saved credential. A session token is also revoked; a key stays valid until its owner revokes it."""
    profile = _chosen_profile()
    existed = profile.exists
    if existed:
        with suppress(HaulError):  # a damaged profile, or one whose daemon is gone, is still removed
            client = Client(Home(), as_endpoint(profile.load()))
            if client.endpoint.token:
                client.delete(route("/api/admin/keys/{}", client.get("/api/whoami")["id"]))
        profile.remove()
    message = f"Removed the profile {profile.name}." if existed else f"There is no profile {profile.name}."
    show({"profile": profile.name, "removed": existed}, lambda: say(message))


@click.command(cls=HaulCommand, example="haul whoami\nhaul whoami --profile mcp-claude-code")
def whoami() -> None:
    """Show which daemon commands go to, as whom, and what that caller may do."""
    client = connect()
    who: Identity = client.get("/api/whoami")
    fields = {
        "name": who["name"],
        "id": who["id"],
        "daemon": client.endpoint.base_url or client.home.socket,
        "capabilities": who["capabilities"],
        "devices": who["devices"] or "all",
        "folders": "all" if who["local_roots"] is None else who["local_roots"],
        "expires": local_time(who["expires_at"]) or "never",
    }
    show({**who, "base_url": client.endpoint.base_url}, lambda: print_fields(fields))
