"""`haul benchmarks`."""

import click

from daemon.cli.base import Group


@click.group(cls=Group, example="haul benchmarks types")
def benchmarks() -> None:
    """Measure how models run on devices."""
