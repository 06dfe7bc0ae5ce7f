"""What each kind of job does. These functions block, and run in the job's own thread."""

import importlib
import pkgutil

from daemon.jobs.kind import WORK

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["WORK"]
