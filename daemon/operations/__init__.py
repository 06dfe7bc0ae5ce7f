"""Every operation of the API. Importing a module adds its operations to the table."""

import importlib
import pkgutil

from daemon.api.table import TABLE

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

OPERATIONS = tuple(TABLE)
