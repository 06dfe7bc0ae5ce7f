"""`haul members`."""

import click

from daemon.cli.base import Group


@click.group(cls=Group, example="haul members list")
def members() -> None:
    """Manage the members of an organization."""
