"""`haul run --watch`: at each save, stop the command, send what changed, and start it again."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, nullcontext
from queue import SimpleQueue
from typing import TYPE_CHECKING, NoReturn

from daemon.cli.device_paths import device_operation
from daemon.cli.execute import exit_status
from daemon.cli.folder_sync import FolderSync
from daemon.cli.job_output import copy_output
from daemon.cli.output import print_error, say
from daemon.cli.run_results import RunResults
from daemon.cli.saves import SaveWatcher
from daemon.client.http import Client, route
from transfer.base.errors import HaulError

if TYPE_CHECKING:
    from daemon.client.replies import JobView

_ENDING_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Holds the ending signals back. A thread that is started meanwhile leaves them to the main one for good."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _ENDING_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class _Run:
    """One start of the command, whose output a thread copies. It puts itself into `events` when that has ended.

    It is not attached, since only then does cancelling wait until the command has gone, and has freed its ports.
    """

    def __init__(self, client: Client, devices: list[str], command: Mapping[str, object], events: _Events) -> None:
        operation, chosen = device_operation(",".join(devices), "exec")
        self.devices = devices
        self.job: JobView = client.post(operation, **chosen, **command, wait=0)
        self.lost: HaulError | OSError | None = None  # why its output could not be followed to the end
        self._client = client
        self._is_prefixed = bool(chosen)
        self._events = events
        self._threads = [threading.Thread(target=self._follow, name="output", daemon=True)]
        self._threads[0].start()

    def _follow(self) -> None:
        try:
            self.job = copy_output(self._client, self.job, self._is_prefixed)
        except (HaulError, OSError) as error:
            self.lost = error
        self._events.put(self)

    def _cancel(self) -> None:
        try:
            job: JobView = self._client.post(route("/api/jobs/{}/cancel", self.job["id"]))
            if job["error"] and job["error"]["code"] == "cancel_pending":
                print_error(job["error"], "warning")
        except HaulError as error:
            print_error(error.describe(), f"cannot stop job {self.job['id']}")

    @contextmanager
    def stopping(self) -> Iterator[None]:
        """The command is stopped while the block does other work, and has gone once that is left."""
        if not self.job["ended_at"]:
            with _uninterrupted():
                self._threads.append(threading.Thread(target=self._cancel, name="stop", daemon=True))
                self._threads[-1].start()
        try:
            yield
        finally:
            for thread in self._threads:
                thread.join()


# The paths that changed, a run that has ended, or why the folder can be watched no longer.
_Events = SimpleQueue[set[str] | _Run | HaulError]


class Rerunner:
    """`command` is the body of the exec request."""

    def __init__(
        self, client: Client, sync: FolderSync, command: Mapping[str, object], results: RunResults | None
    ) -> None:
        self._client = client
        self._sync = sync
        self._command = command
        self._results = results
        self._events = _Events()
        self._run: _Run | None = None
        self._touched: set[str] = set()  # and not yet looked at

    def watch(self) -> NoReturn:
        """Until a signal comes. A first start that fails is an error; after that, the next save is another try."""
        for number in _ENDING_SIGNALS:
            signal.signal(number, signal.default_int_handler)
        with ExitStack() as stack:
            with _uninterrupted():
                stack.enter_context(closing(SaveWatcher(self._sync.folder, self._events.put, self._events.put)))
            stack.callback(self._stop)
            self._sync.look()
            self._restart()
            while True:
                ended = self._wait()
                try:
                    self._go_on(ended)
                except HaulError as error:
                    print_error(error.describe())
                    say("haul: waiting for a save")

    def _wait(self) -> _Run | None:
        """Takes all that has happened, waiting if that is nothing. Returns the present run if it has ended."""
        ended = None
        while True:
            event = self._events.get()
            if isinstance(event, HaulError):
                raise event
            if isinstance(event, set):
                self._touched |= event
            elif event is self._run:
                ended = event
            if self._events.empty():
                return ended

    def _go_on(self, ended: _Run | None) -> None:
        if ended and isinstance(ended.lost, OSError):
            raise ended.lost
        if ended and self._results:
            self._touched.add("")  # nothing may be collected over a save that has not been heard of yet
        changed = self._sync.look(self._touched) if self._touched else set()
        self._touched = set()
        if ended and not changed:
            changed = self._finish(ended)
        if changed:
            self._restart()

    def _finish(self, run: _Run) -> set[str]:
        """Returns what was saved while the results were collected."""
        if isinstance(run.lost, HaulError):
            raise run.lost
        status, saved = exit_status(run.job), set()
        if self._results:
            self._results.collect(run.devices)
            saved = {path for path in self._sync.look() if not (path.endswith("/") or self._results.may_write(path))}
        say(f"haul: exit status {status}; waiting for a save")
        return saved

    def _restart(self) -> None:
        with self._run.stopping() if self._run else nullcontext():
            self._run = None
            devices = self._sync.send()
        with _uninterrupted():
            self._run = _Run(self._client, devices, self._command, self._events)

    def _stop(self) -> None:
        if self._run:
            with self._run.stopping():
                pass
