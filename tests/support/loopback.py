"""Both ends of the wire protocol in the test's own process."""

import os
import threading
from concurrent.futures import Future
from contextlib import contextmanager

from devices.protocol.connection import Connection, link_lost


@contextmanager
def served_by(serve):
    """Gives a channel whose far end `serve(channel)` has, and a future of what that returns."""
    (near_in, far_out), (far_in, near_out) = os.pipe(), os.pipe()
    outcome = Future()

    def run(channel):
        try:
            outcome.set_result(serve(channel))
        except BaseException as error:
            outcome.set_exception(error)
        channel.close()

    far = Connection(far_in, far_out, 60, lambda channel, _: threading.Thread(target=run, args=[channel]).start())
    near = Connection(near_in, near_out, 60)
    try:
        yield near.open(), outcome
    finally:
        for end in (near, far):
            end.close(link_lost("the test ended"))
