"""Sees one command through on one device. A durable one is collected again after a lost link, never repeated."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from devices.inventory.devices import Device
from devices.sessions.pool import ONLINE, Pool
from devices.sessions.retry import persist
from devices.sessions.session import Command, CommandInput, Json, Meter, OnOutput, Session
from transfer.base.cancel import Cancel
from transfer.base.errors import Conflict, HaulError, Interrupted, Unreachable

# How long a durable command's device may stay away before its job is given up.
COLLECT_SECONDS = 24 * 3600


class Execution:
    def __init__(self, pool: Pool, device: Device, command: Command, meter: Meter, cancel: Cancel) -> None:
        self._pool = pool
        self._device = device
        self._command = command
        self._meter = meter
        self._cancel = cancel
        self._started = self._may_exist = meter.reached = command.started
        meter.done = command.cursor

    def run(self, on_start: Callable[[CommandInput], None], on_output: OnOutput) -> Json:
        def started(command_input: CommandInput) -> None:
            self._started = self._meter.reached = True
            on_start(command_input)

        def output(stream: int, cursor: int, data: bytes) -> None:
            on_output(stream, cursor, data)
            self._meter.done = cursor + len(data)

        def attempt(session: Session) -> Json:
            command = replace(self._command, started=self._started, cursor=self._meter.done)
            try:
                # From here on the command may be running, so its device is worth waiting for.
                self._may_exist = self._meter.reached = command.durable
                return session.run(command, started, output, self._cancel)
            except Conflict as error:
                if error.code != "no_spool":
                    raise
                self._command = replace(command, durable=False)  # a full disk must not bar the command that frees it
                return attempt(session)
            except Unreachable as error:
                if command.durable:
                    raise
                hint = "It was not run again. Use --detach for a command that should outlive its connection."
                raise Interrupted(error.code, f"the command was cut off: {error.message}", hint) from error

        return persist(
            self._pool, self._device, attempt, self._meter, self._cancel, COLLECT_SECONDS, self._command.timeout
        )

    def discard(self) -> bool:
        """End a durable command if it still runs, and remove its record. False if that must wait for the device."""
        if not (self._command.durable and self._may_exist):
            return True
        with suppress(HaulError):
            if self._pool.status(self._device) == ONLINE:
                self._pool.session(self._device, Cancel()).discard(self._command.id, Cancel())
                return True
        self._pool.discard_later(self._device, self._command.id)
        return False
