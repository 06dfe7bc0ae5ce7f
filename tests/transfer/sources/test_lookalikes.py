"""A URL that gives something other than the file meant is stored, with a warning that says what it is."""

from contextlib import closing

import pytest

from tests.support.fetches import fetched
from tests.support.files import KIB, noise, sha256
from tests.support.hub import Hub
from tests.support.origin import redirect, serve

PAGE = b'\xef\xbb\xbf\n\n<!-- rendered -->\n<!DOCTYPE html>\n<html lang="en"><title>net.onnx at main</title>'
SIGN_IN = b'<html><form><input name="p" type="password"></form></html>'
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize 99\n" % (b"a" * 64)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (PAGE, "a web page (HTML)"),
        (SIGN_IN, "sign in"),
        (POINTER, "a Git LFS pointer"),
        (b"/annex/objects/SHA256E-s99--abc.onnx\n", "a git-annex pointer"),
        (b'{"error": "quota exceeded"}', "JSON or XML"),
        (b'<?xml version="1.0"?><Error><Code>Gone</Code></Error>', "JSON or XML"),
        (b"", "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_stand_in_is_named_each_time(data, words, haul, origin):
    server = origin(lambda request: serve(request, data) if request.path == "/next" else redirect("/next"))
    for _ in range(2):
        (warning,) = fetched(haul, f"{server.url}/a/b/blob/main/net.onnx?token=hush")["warnings"]
        assert words in warning and "net.onnx" in warning and "hush" not in warning


def test_a_push_shows_the_warning(haul, board, origin):
    url = origin(lambda request: serve(request, PAGE)).url + "/a/b/blob/main/run.sh"
    assert "a web page" in haul.run("devices", "push", board.name, url, "run.sh").err


@pytest.mark.parametrize(
    ("name", "data", "digest"),
    [
        ("report.HTML", PAGE, None),
        ("net.onnx", PAGE, sha256(PAGE)),
        ("config.json", b'{"a": 1}', None),
        ("net.onnx", b"\x08\x09\x12\x07pytorch", None),
        ("net.safetensors", b'{\0\0\0\0\0\0\0{"a": {}}', None),
        ("notes.md", b"<!-- a -->" * 20_000, None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_may_be_meant_gets_no_warning(name, data, digest, haul, origin):
    server = origin(lambda request: serve(request, data, Content_Type="text/html"))
    assert fetched(haul, f"{server.url}/{name}", sha256=digest)["warnings"] == []


def test_stand_ins_in_a_folder_are_named_and_then_counted(haul):
    with closing(Hub()) as hub:
        pointers = {f"part-{number}.bin": POINTER for number in range(10)}
        hub.commit("a/b", {"page.jinja": PAGE, "net.onnx": PAGE + noise(2 * KIB), **pointers})
        warnings = fetched(haul, "hf://a/b", environment={"HF_ENDPOINT": hub.url})["warnings"]
    assert "hf://a/b/net.onnx is a web page" in warnings[0] and "part-0.bin is a Git LFS pointer" in warnings[1]
    assert warnings[8:] == ["3 more files are not what their names say"]
