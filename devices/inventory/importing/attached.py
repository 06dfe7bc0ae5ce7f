"""The devices that adb has attached, as a source to import."""

import asyncio
import re

from devices.inventory.importing.findings import Findings, FoundHost
from devices.inventory.importing.reading import InventoryReader
from devices.links import adb
from transfer.base.errors import Invalid, Unreachable

_SECONDS = 30


def _host(device: adb.AdbDevice) -> FoundHost:
    """It is named by its model and the end of its serial, such as pixel_7-3fa9."""
    serial = re.sub(r"[^\w.]+", "-", device.serial, flags=re.ASCII).strip("-.")
    end = serial[-24:] if adb.is_on_network(device.serial) else serial.partition(".")[0][-4:]
    name = f"{re.sub(r'[^A-Za-z0-9_]', '', device.model)[:30] or 'android'}-{end}".lower()
    error = None if device.state == adb.READY else adb.not_ready(device.serial, device.state)
    return FoundHost(name, f"adb:{device.serial}", error=error, has_made_up_name=True)


def read_attached(rest: str, reader: InventoryReader) -> Findings:
    if rest.strip():
        raise Invalid("invalid_arguments", "nothing may follow adb: here", "To take only one, add it as adb:SERIAL.")
    try:
        attached = asyncio.run(asyncio.wait_for(adb.attached_devices(adb.find_adb()), _SECONDS))
    except TimeoutError:
        raise Unreachable("no_adb_server", "adb's server does not answer", "Check that `adb devices` works.") from None
    if not attached:
        hint = "Plug one in with USB debugging on, or run `adb connect HOST:PORT`."
        raise Invalid("no_hosts", "adb has no device attached", hint)
    return Findings([_host(device) for device in attached])
