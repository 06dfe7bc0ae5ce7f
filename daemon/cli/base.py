"""What all commands share: the global flags, an example in the help, and the client."""

import os
from collections.abc import Sequence
from typing import Any

import click

from daemon.client.http import Client
from daemon.home import Home


class Settings:
    """The global flags, wherever on the command line they stood."""

    json = False
    failure_status = 1


settings = Settings()


def connect(*, start: bool = True, restart: bool = False) -> Client:
    return Client(Home(), start=start, restart=restart)


def _remember(context: click.Context, parameter: click.Parameter, value: Any) -> None:
    if value and parameter.name:
        setattr(settings, parameter.name, value)


def _global_options() -> list[click.Option]:
    return [
        click.Option(["--json"], is_flag=True, expose_value=False, callback=_remember, help="Print one JSON value.")
    ]


class Command(click.Command):
    def __init__(self, *arguments: Any, example: str, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.example = example
        self.params += _global_options()

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write("\nExample:\n" + "".join(f"  {line}\n" for line in self.example.splitlines()))


class Group(Command, click.Group):
    command_class = Command
    group_class = type


def key_values(context: click.Context, parameter: click.Parameter, pairs: Sequence[str]) -> dict[str, str]:
    """A click callback for repeated K=V options."""
    for pair in pairs:
        if "=" not in pair:
            raise click.BadParameter(f"{pair!r} is not of the form KEY=VALUE")
    return dict(pair.split("=", 1) for pair in pairs)


def absolute(path: str) -> str:
    """Unlike `abspath`, this keeps a final `/`, which says that the path is a folder."""
    return os.path.join(os.getcwd(), os.path.expanduser(path))


def is_fleet(selector: str) -> bool:
    return selector == "all" or "," in selector or "=" in selector
