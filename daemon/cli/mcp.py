"""`haul mcp`."""

import click

from daemon.cli.base import Command, connect


@click.command(cls=Command, example="haul mcp")
def mcp() -> None:
    """Serve haul's tools to an assistant over stdio."""
    import anyio

    from daemon.mcp.stdio import serve

    anyio.run(serve, connect(restart=True))
