"""One try at seeing a command through on a device. A durable one is collected by a later try, and never repeated."""

from collections.abc import Callable
from dataclasses import replace

from devices.protocol.messages import ExitStatus
from devices.sessions.session import Command, CommandInput, Meter, OnOutput, Session
from transfer.base.cancel import Cancel
from transfer.base.errors import Conflict, Interrupted, Unreachable
from transfer.base.hints import either

# How long a durable command's device may stay away before its job is given up.
COLLECT_SECONDS = 24 * 3600


def execute(
    session: Session,
    command: Command,
    meter: Meter,
    on_start: Callable[[CommandInput], None],
    on_output: OnOutput,
    cancel: Cancel,
) -> ExitStatus:
    """Raises Unreachable only if it is safe to try again."""

    def output(stream: int, cursor: int, data: bytes) -> None:
        on_output(stream, cursor, data)
        meter.done = cursor + len(data)

    # From here on a durable command may be running, so its device is worth waiting for.
    meter.done, meter.reached = command.cursor, command.durable
    try:
        return session.run(command, on_start, output, cancel)
    except Conflict as error:
        if error.code != "no_spool":
            raise
        # A full disk must not bar the command that frees it.
        return execute(session, replace(command, durable=False), meter, on_start, on_output, cancel)
    except Unreachable as error:
        if command.durable:
            raise
        hint = (
            "It was not run again. "
            + either(cli="Use --detach", tool="Leave out `attach`")
            + " for a command that should outlive its connection."
        )
        raise Interrupted(error.code, f"the command was cut off: {error.message}", hint) from error
