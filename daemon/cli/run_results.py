"""`haul run --collect`: bringing a command's results back into the folder that it ran in."""

import glob
import os
import sys
from collections.abc import Collection, Sequence
from contextlib import redirect_stdout

import click

from daemon.cli.base import settings
from daemon.cli.output import print_error, say
from daemon.cli.pull import pull
from transfer.base.errors import HaulError, some_of
from transfer.portable.exclusions import Exclusions, lineage

FLEET_RESULTS = "haul-results"  # in the folder, with one for each device inside; it is never sent


class RunResults:
    """What `globs` name in the devices' `destination`. It goes to the same place in `folder`, unless `per_device`."""

    def __init__(self, globs: Sequence[str], destination: str, folder: str, per_device: bool) -> None:
        self._globs = globs
        self._wanted = Exclusions(globs)
        self._destination = destination
        self._per_device = per_device
        self._local = os.path.join(folder, FLEET_RESULTS, "{device}") if per_device else folder

    def may_write(self, path: str) -> bool:
        """Whether collecting may write this path of the folder. A folder's path ends in `/`."""
        parts = lineage(path.rstrip("/"))[1:]
        return not self._per_device and any(
            self._wanted.match(part, part.rpartition("/")[2], is_folder=part != path) for part in parts
        )

    def collect(self, devices: Sequence[str], edited: Collection[str] = ()) -> bool:
        """Returns whether it succeeded. The `edited` files have changed here since they were sent, and so must stay."""
        spared = sorted(path for path in edited if self.may_write(path) and not path.endswith("/"))
        if spared:
            say(f"warning: these were changed here while the command ran, and are not collected: {some_of(spared)}")
        exclude = (".git", *(f"/{glob.escape(path)}" for path in spared))
        arguments = {"devices": ",".join(devices), "path": self._destination, "local": self._local}
        as_json, settings.json = settings.json, False
        try:
            with redirect_stdout(sys.stderr):  # stdout is the command's
                return not click.get_current_context().invoke(pull, **arguments, include=self._globs, exclude=exclude)
        except HaulError as error:
            print_error(error.describe())
            return False
        finally:
            settings.json = as_json
