"""What a power cut would find, read from a trace of system calls."""

import re
import subprocess

from tests.support.files import make_tree, noise, sha256, write
from tests.support.haul import COMMAND
from tests.support.programs import program, wait_until
from tests.support.wrapped import wrapped_board


def tracer(log):
    calls = "fsync,fdatasync,syncfs,?rename,renameat,renameat2,write,pwrite64,sendto,sendmsg"
    return [program("strace"), "-f", "-y", "-s", "300", "-e", f"trace={calls}", "-o", log]


def assert_in_order(log, *patterns):
    """Each pattern's first match after the one before."""
    rest = log.read_text(errors="replace")
    for pattern in patterns:
        found = re.search(pattern, rest)
        assert found, f"no {pattern} follows"
        rest = rest[found.end() :]


def test_the_daemon_syncs_a_chunk_before_its_reply_and_a_blob_before_its_row(own_haul, tmp_path):
    data, log = noise(1000), tmp_path / "trace"
    digest, wal = sha256(data), r"\(\d+<[^>]*haul.db-wal>"
    with subprocess.Popen([*tracer(log), COMMAND, "daemon", "run", "--quiet"], env=own_haul.env):
        wait_until((own_haul.home / "haul.sock").exists)
        id = own_haul.post("/api/artifacts/uploads", name="traced", size=1000, sha256=digest)["id"]
        own_haul.request("PUT", f"/api/artifacts/uploads/{id}/content", data=data)
        own_haul.post(f"/api/artifacts/uploads/{id}/complete")
        own_haul.stop()

    file, reply = rf"\(\d+<[^>]*uploads/{id}>", "HTTP/1.1 200"
    before_its_reply = log.read_text().split(reply)[-3]
    assert re.search(rf"(?s)write{file}.*fsync{file}.*pwrite64{wal}.*fsync{wal}", before_its_reply)
    completion = write(tmp_path / "completion", log.read_text().split(reply)[-2])
    assert_in_order(
        completion,
        f"fsync{file}",
        rf"rename.*uploads/{id}.*blobs/{digest[:2]}/{digest}",
        rf"fsync\(\d+<[^>]*blobs/{digest[:2]}>",
        f"pwrite64{wal}",
        f"fsync{wal}",
    )


def test_the_helper_syncs_files_then_renames_then_syncs_the_folder_and_only_then_answers(haul, tmp_path):
    log, staged = tmp_path / "trace", r"\.haul-\w+\.part"
    with wrapped_board(haul, tmp_path, *tracer(log)) as board:
        board.push(write(tmp_path / "one", noise(1000)), "dst/one")
        board.push(make_tree(tmp_path / "many", {str(n): noise(10) for n in range(100)}), "many")
        wait_until(lambda: log.read_text().count("files_changed") == 2)

    assert_in_order(
        log,
        rf"write\(\d+<[^>]*{staged}/",
        rf"fsync\(\d+<[^>]*{staged}/",
        rf"rename.*{staged}/.*dst/one",
        r"fsync\(\d+<[^>]*/dst>",
        "files_changed",
        rf"syncfs\(\d+<[^>]*{staged}>",
        rf"rename.*{staged}/.*many/",
        r"fsync\(\d+<[^>]*/many>",
        "files_changed",
    )
    folder_push = log.read_text().split("files_changed")[1]
    assert not re.search(rf"write\(\d+<[^>]*{staged}/", folder_push.partition("syncfs")[2])
    assert folder_push.count("fsync") < 5
