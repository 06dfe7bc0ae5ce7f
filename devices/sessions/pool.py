"""One warm session for each device, and what is known of each device's state."""

import logging
import threading
import time
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field

from devices.inventory.devices import Device, Inventory
from devices.sessions.connector import Connector
from devices.sessions.probe import read_facts
from devices.sessions.session import Json, Session
from transfer.base.cancel import Cancel
from transfer.base.errors import HaulError, Unreachable

ONLINE, OFFLINE, UNKNOWN = "online", "offline", "unknown"
_RECHECK_SECONDS = 30

log = logging.getLogger(__name__)


@dataclass
class _Attempt:
    """One try at connecting, shared by all who ask meanwhile, and then the session it made."""

    cancel: Cancel = field(default_factory=Cancel)
    settled: threading.Event = field(default_factory=threading.Event)
    session: Session | None = None
    facts: Json = field(default_factory=dict)
    error: HaulError | None = None
    outcome: Future[Session] = field(default_factory=Future)

    @property
    def over(self) -> bool:
        return self.settled.is_set() and not (self.session and self.session.alive)


class Pool:
    """Each device has a thread here, which connects and then stays with the session."""

    def __init__(self, inventory: Inventory, connector: Connector) -> None:
        self.connector = connector
        self._inventory = inventory
        self._lock = threading.Lock()
        self._attempts: dict[str, _Attempt] = {}
        self._problems: dict[str, HaulError] = {}
        self._threads: set[threading.Thread] = set()
        self._closed = Cancel()

    def status(self, device: Device) -> str:
        attempt = self._attempts.get(device.id)
        if attempt and attempt.session and attempt.session.alive:
            return ONLINE
        return OFFLINE if device.id in self._problems or (attempt and attempt.over) else UNKNOWN

    def problem(self, device: Device) -> HaulError | None:
        return self._problems.get(device.id)

    def facts(self, device: Device) -> Json:
        """As read when the device last connected."""
        return self._attempts[device.id].facts

    def connected(self, device: Device) -> Session | None:
        """The device's live session, if it has one. Never blocks."""
        attempt = self._attempts.get(device.id)
        return attempt.session if attempt and attempt.session and attempt.session.alive else None

    def when_connected(self, device: Device) -> Future[Session]:
        """The session, or the HaulError that says why there is none. Never blocks.

        All who ask share one attempt, but each has a future of its own, and may cancel it.
        """
        own: Future[Session] = Future()

        def pass_on(outcome: Future[Session]) -> None:
            with suppress(InvalidStateError):
                if error := outcome.exception():
                    own.set_exception(error)
                else:
                    own.set_result(outcome.result())

        try:
            self.warm(device).outcome.add_done_callback(pass_on)
        except HaulError as error:
            own.set_exception(error)
        return own

    def session(self, device: Device, cancel: Cancel, timeout: float | None = None) -> Session:
        attempt, started = self.warm(device), time.monotonic()
        while not attempt.settled.wait(0.05):
            cancel.check()
            if timeout and time.monotonic() - started > timeout:
                hint = "Check that it is on, and that the network reaches it."
                raise Unreachable("timeout", f"cannot connect to {device.name}: no answer within {timeout:g} s", hint)
        if attempt.session:
            return attempt.session
        assert attempt.error
        raise attempt.error

    def warm(self, device: Device) -> _Attempt:
        """Start connecting, unless that is under way or done."""
        with self._lock:
            self._closed.check()
            self._inventory.require_not_removed(device)
            attempt = self._attempts.get(device.id)
            if not attempt or attempt.over:
                device = self._inventory.current(device)  # a job may have begun before its address changed
                attempt = self._attempts[device.id] = _Attempt()
                thread = threading.Thread(
                    target=self._keep, args=[device, attempt], name=f"link-{device.name}", daemon=True
                )
                self._threads.add(thread)
                thread.start()
            return attempt

    def discard_later(self, device: Device, command_id: str) -> None:
        """End a durable command as soon as its device is back."""
        self._inventory.note_abandoned(device, command_id, True)

    def drop(self, device_id: str) -> None:
        with self._lock:
            attempt = self._attempts.pop(device_id, None)
        if attempt:
            attempt.cancel.set()
        self._problems.pop(device_id, None)

    def retire(self, device_id: str) -> None:
        """End the link of a device that was removed."""
        self.drop(device_id)
        self.connector.agents.hang_up(device_id)

    def monitor(self) -> None:
        """Keep all devices connected until the pool closes. A refused sign-in is not repeated unasked."""
        while not self._closed.is_set:
            for device in self._inventory.all():
                if self.status(device) == ONLINE:
                    self._inventory.seen(device)
                elif isinstance(self._problems.get(device.id), Unreachable | None):
                    with suppress(HaulError):
                        self.warm(device)
            with suppress(HaulError):
                self._closed.sleep(_RECHECK_SECONDS)

    def close(self) -> None:
        self._closed.set()
        for device_id in list(self._attempts):
            self.drop(device_id)
        for thread in list(self._threads):
            thread.join(2)

    def _keep(self, device: Device, attempt: _Attempt) -> None:
        """Connect, then stay with the session until it ends."""
        try:
            for session in self.connector.sessions(device, attempt.cancel):
                error = self._stay_with(device, attempt, session)
                log.info("%s: %s", device.name, error.message)
                if attempt.session or attempt.cancel.is_set:
                    break
        except HaulError as caught:
            error = caught
        except Exception as caught:
            log.exception("cannot connect to %s", device.name)
            error = Unreachable("unreachable", str(caught), "The daemon's log has the details.")
        if attempt.session:
            self._inventory.seen(device)
        else:
            error = type(error)(error.code, f"cannot connect to {device.name}: {error.message}", error.hint)
        if self._attempts.get(device.id) is attempt:
            self._problems[device.id] = error
        attempt.error = error
        attempt.settled.set()
        if not attempt.outcome.done():
            attempt.outcome.set_exception(error)
        self._threads.discard(threading.current_thread())

    def _stay_with(self, device: Device, attempt: _Attempt, session: Session) -> HaulError:
        """Returns why the session ended."""
        attempt.error = None
        greeter = threading.Thread(target=self._greet, args=[device, attempt, session], name="greet", daemon=True)
        greeter.start()
        try:
            with attempt.cancel.calling(session.close):
                error = session.watch()
        finally:
            session.close()
            session.watch()
            greeter.join()
        return error if attempt.session else attempt.error or error

    def _greet(self, device: Device, attempt: _Attempt, session: Session) -> None:
        try:
            attempt.facts = read_facts(session, attempt.cancel)
            self._inventory.seen(device, attempt.facts)
            self._problems.pop(device.id, None)
            attempt.session = session
            attempt.settled.set()
            attempt.outcome.set_result(session)
            log.info("%s: connected", device.name)
            for command_id in self._inventory.abandoned(device):
                session.discard(command_id, attempt.cancel)
                self._inventory.note_abandoned(device, command_id, False)
        except HaulError as error:
            attempt.error = error
            session.close()
        except BaseException:
            session.close()  # or all who wait for this device would wait for ever
            raise
