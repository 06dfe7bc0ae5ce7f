"""Android's adbd with mksh and toybox, beside `adb push`, which checks and syncs nothing."""

from collections.abc import Iterator

from bench.lab import MIB, Cost, Lab, compare, random_file, unseen
from bench.rows import Row
from tests.support.boards import adb_board
from tests.support.files import sha256

SIZE = 256 * MIB


def run(lab: Lab) -> Iterator[Row]:
    board = lab.enter_context(adb_board(lab.haul, lab.folder / "phone"))
    source, copy, proxy = random_file(lab.folder / "model.bin", SIZE), board.home / "model.bin", board.proxy
    path = "/data/local/tmp/model.bin"

    def adb(*arguments: object) -> None:
        board.phone.network.adb("-s", board.phone.serial, *arguments)

    def push() -> None:
        lab.cli("devices", "push", board.name, source, path)

    def push_and_check() -> None:
        adb("push", source, path)
        lab.run("sha256sum", source)
        adb("shell", f"sha256sum {path} && sync")

    def reset(_: str) -> None:
        copy.unlink(missing_ok=True)
        unseen(source)

    def bytes_of_a_push() -> int:
        """Counted between adb's server and adbd, which have a network namespace of their own."""
        before = proxy.bytes
        push()
        return proxy.bytes - before

    peers = {"adb push": lambda: adb("push", source, path), "adb push, SHA-256 at both ends, sync": push_and_check}
    costs: dict[str, Cost] = compare({**peers, "haul": push}, reset)
    for name in peers:
        yield Row("Push 256 MiB over adb, cold", costs["haul"].seconds, name, costs[name].seconds)
    yield Row("The same, unchanged", bytes_of_a_push(), unit="B")

    reset("haul")
    proxy.cut_at = proxy.bytes + SIZE // 2
    yield Row("The same, with the link cut halfway", bytes_of_a_push(), "the file", SIZE, "B")
    assert proxy.cut_at is None and sha256(copy) == sha256(source)
