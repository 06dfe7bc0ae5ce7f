"""Every operation of the API. Importing a module adds its operations to the table, or its kind of job to theirs."""

import importlib
import pkgutil
from importlib.resources import files

from daemon.api.table import TABLE

for _package in ("daemon.operations", "daemon.console.sections", "daemon.jobs.kinds"):
    for _module in pkgutil.iter_modules([str(files(_package))]):
        importlib.import_module(f"{_package}.{_module.name}")

OPERATIONS = tuple(TABLE)
