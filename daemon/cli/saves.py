"""Hearing of changes to a folder's files."""

import os
import threading
from collections.abc import Callable

from watchfiles import watch
from watchfiles._rust_notify import WatchfilesRustInternalError

from transfer.base.errors import Conflict, HaulError

_QUIET_MILLISECONDS = 10  # without a further change, after which a save is taken to be over
_LONGEST_BURST_MILLISECONDS = 1000
_FIRST_ANSWER_MILLISECONDS = 50


class SaveWatcher:
    """A thread that passes on the paths that changed, counted from the folder. The empty path means: look at all.

    It is listening by the time that it has been made, so no later save is missed. `close` it before the process ends.
    """

    def __init__(self, folder: str, on_change: Callable[[set[str]], None], on_error: Callable[[HaulError], None]):
        self._folder = folder
        self._on_change = on_change
        self._on_error = on_error
        self._listening = threading.Event()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="saves", daemon=True)
        self._thread.start()
        self._listening.wait()

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def _run(self) -> None:
        try:
            while not self._closed.is_set():
                self._listen()
        except (OSError, ValueError) as error:
            hint = "Raise the sysctl fs.inotify.max_user_watches, or set WATCHFILES_FORCE_POLLING=1."
            self._on_error(Conflict("cannot_watch", f"cannot watch {self._folder}: {error}", hint))
        finally:
            self._listening.set()

    def _listen(self) -> None:
        has_missed_some = self._listening.is_set()
        try:
            for changes in watch(
                self._folder,
                watch_filter=None,
                step=_QUIET_MILLISECONDS,
                debounce=_LONGEST_BURST_MILLISECONDS,
                rust_timeout=_FIRST_ANSWER_MILLISECONDS,
                yield_on_timeout=True,
                stop_event=self._closed,
                ignore_permission_denied=True,
            ):
                self._listening.set()
                paths = {path.removeprefix(self._folder).lstrip(os.sep) for _, path in changes}
                if paths or has_missed_some:
                    self._on_change({""} if has_missed_some else paths)
                has_missed_some = False
        except WatchfilesRustInternalError:  # it stops at a name that is not UTF-8
            self._listening.set()
            self._closed.wait(_FIRST_ANSWER_MILLISECONDS / 1000)
