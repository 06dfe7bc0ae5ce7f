"""A login of the guest, as a device."""

import time

from tests.support.boards import Board


def digests(machine, user, folder):
    listing = machine.output(user, f"cd {folder}; find . -name '.haul-*' -prune -o -type f -exec sha256sum {{}} +")
    return {line[68:]: line[:64] for line in listing.splitlines()}


class GuestBoard(Board):
    """It is named after its user."""

    def __init__(self, haul, user):
        super().__init__(haul, user, home=None)

    def when_back(self):
        """Waits until a request gets through. After a cut, the old link may still pass for alive."""
        deadline = time.monotonic() + 240
        while (reply := self.haul.request("GET", f"{self.route}/files", path=".")).status != 200:
            assert time.monotonic() < deadline, reply.body
            time.sleep(1)
        return self
