"""Exact-match edits, on every kind of link."""

import os
from concurrent.futures import ThreadPoolExecutor

from tests.support.files import write


def edit(board, path, old, new):
    return board.haul.request("POST", f"{board.route}/files/edit", {"path": path, "old": old, "new": new})


def test_an_edit_changes_nothing_but_its_text(any_board):
    folder = any_board.home / "etc"
    file = write(folder / "real/app.ini", b"\xef\xbb\xbf[a]\r\nname=caf\xe9\r\nthreads=4\r\nx=1\r\nx=1")
    os.chown(file, 1234, 5678)
    file.chmod(0o2750)
    (folder / "link").symlink_to("real/app.ini")
    (any_board.home / "link").symlink_to(folder / "link")

    result = edit(any_board, "~/link", "threads=4\n", "threads=8\nfast=é\n").json["result"]

    edited = b"\xef\xbb\xbf[a]\r\nname=caf\xe9\r\nthreads=8\r\nfast=\xc3\xa9\r\nx=1\r\nx=1"
    assert (file.read_bytes(), result["path"], result["line"]) == (edited, str(file), 3)
    assert (file.stat().st_uid, file.stat().st_gid, file.stat().st_mode & 0o7777) == (1234, 5678, 0o2750)
    several = edit(any_board, "link", "x=1", "x=2").error
    assert several["code"] == "several_matches" and "lines 5, 6" in several["message"]
    assert edit(any_board, "link", "threads = 8", "").error["code"] == "no_match"
    assert [edit(any_board, path, "a", "b").error["code"] for path in ("etc", "gone")] == ["not_a_file", "no_such_path"]
    assert file.read_bytes() == edited and (folder / "link").is_symlink() and os.listdir(file.parent) == ["app.ini"]

    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda name: edit(any_board, "link", "[a]", f"[a]{name}"), "XYZ"))
    assert [reply.json["state"] for reply in replies] == ["succeeded"] * 3
    assert sorted(file.read_bytes()[6:9]) == list(b"XYZ")
