"""`haul orgs`."""

import click

from daemon.cli.base import Group


@click.group(cls=Group, example="haul orgs list")
def orgs() -> None:
    """Keep the teams that share this daemon apart."""
