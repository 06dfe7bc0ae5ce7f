"""Shell completion: the script for each shell, and the names that arguments complete to."""

from collections.abc import Iterable

import click
from click.shell_completion import CompletionItem, get_completion_class

from daemon.cli.base import Command, connect
from daemon.client.description import all_tools
from transfer.base.errors import HaulError

_DEVICES = ("/api/devices", "name")
# By an argument's name, the list that holds its values and their field there.
_LISTS = {
    "device": _DEVICES,
    "devices": _DEVICES,
    "artifact": ("/api/artifacts", "name"),
    "job": ("/api/jobs", "id"),
    "key": ("/api/admin/keys", "name"),
}
_LOCAL_PATHS = ("source", "local", "path")


def _names(argument: str) -> Iterable[str]:
    """A press of Tab never starts the daemon, and never prints an error."""
    if argument == "tool":
        return all_tools()
    path, field = _LISTS[argument]
    try:
        return {item[field] for item in connect(start=False).get(path, limit=1000)["items"]}
    except HaulError:
        return ()


class _Completing(click.types.StringParamType):
    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        if param.name in _LOCAL_PATHS:
            return [CompletionItem(incomplete, type="file")]
        names = sorted(_names(param.name or ""))
        return [CompletionItem(name) for name in names if name.startswith(incomplete) and name.isprintable()]


def complete_arguments(command: click.Command) -> None:
    arguments = {parameter.name: parameter for parameter in command.params if isinstance(parameter, click.Argument)}
    if "device" in arguments:
        arguments.pop("path", None)  # that one is on the device
    for name, argument in arguments.items():
        if argument.type is click.STRING and name in (*_LISTS, *_LOCAL_PATHS, "tool"):
            argument.type = _Completing()


@click.command(
    cls=Command,
    example="haul completion bash > ~/.local/share/bash-completion/completions/haul\n"
    "haul completion fish > ~/.config/fish/completions/haul.fish\n"
    'eval "$(haul completion zsh)"',
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands, flags, and the names of devices, artifacts, jobs and tools."""
    script = get_completion_class(shell)
    assert script
    print(script(context.find_root().command, {}, "haul", "_HAUL_COMPLETE").source())
