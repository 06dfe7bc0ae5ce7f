"""The health samples of the caller's devices."""

import asyncio
from collections.abc import Sequence

from daemon.access.scopes.base import Scope
from daemon.health.samples import HealthSample
from devices.inventory.devices import Device


class HealthScope(Scope):
    """Samples of devices that the same call has found. Looking makes the sampler take newer ones."""

    def latest(self, devices: Sequence[Device]) -> list[HealthSample | None]:
        sampler = self._daemon.health_sampler
        sampler.refresh(devices)
        return [sampler.latest(device) for device in devices]

    async def of_last(self, device: Device, minutes: int) -> list[HealthSample]:
        """Oldest first."""
        self._daemon.health_sampler.refresh([device])
        return await asyncio.to_thread(self._daemon.health_samples.of_last, device.id, minutes)
