"""Notices a fetched file that only stands in for the one that was meant, such as a web page or a Git LFS pointer."""

import re
from collections.abc import Sequence

import aiofiles

from transfer.base.units import KIB
from transfer.portable.listing import FILE, Entry
from transfer.sources.remote import RemoteListing
from transfer.store.blobs import Store

_LOOKED_AT = 256 * KIB
_MAX_POINTER = KIB
_MAX_WARNINGS = 8
_PAGE_NAMES = (".html", ".htm", ".xhtml")
# Formats that are never text.
_BINARY_NAMES = (
    *(".onnx", ".ort", ".gguf", ".safetensors", ".pt", ".pth", ".ckpt", ".tflite", ".engine", ".npy", ".npz", ".h5"),
    *(".parquet", ".zip", ".tar", ".gz", ".tgz", ".xz", ".bz2", ".zst", ".7z", ".whl", ".deb", ".rpm", ".so", ".img"),
)
_PAGE = re.compile(
    rb"(?>\s|<\?xml[^>]*>|<!--.*?-->)*+<(!doctype\s+html|html|head|body)[\s>]", re.IGNORECASE | re.DOTALL
)
_PASSWORD_FIELD = re.compile(rb"""\stype=["']?password""", re.IGNORECASE)
_MARKUP_OR_JSON = re.compile(rb'\s*(<\?xml\s|<\w+[\s>]|\{\s*"[ -~]+"\s*:)')


def _stand_in(name: str, start: bytes, is_alone: bool) -> str:
    """What a file that starts so really is, and what to do about it; nothing if it may be what its name says."""
    name, start = name.lower(), start.removeprefix(b"\xef\xbb\xbf")
    is_binary = name.endswith(_BINARY_NAMES)
    if len(start) <= _MAX_POINTER and start.startswith(b"version https://git-lfs.github.com/spec/"):
        return "a Git LFS pointer, not the file that it stands for. Use the file's download link, or `git lfs pull`"
    if len(start) <= _MAX_POINTER and re.match(rb"(/|(\.\./)*\.git/)annex/objects/", start):
        return "a git-annex pointer, not the file that it stands for. Get that with `git annex get`"
    if _PAGE.match(start):
        if name.endswith(_PAGE_NAMES) or not (is_alone or is_binary):  # a folder may well hold templates
            return ""
        if _PASSWORD_FIELD.search(start):
            return "a web page that asks you to sign in. Give a credential in a header"
        return "a web page (HTML). If you meant a file that the page shows, use its raw or download link"
    if is_binary and _MARKUP_OR_JSON.match(start):
        return "JSON or XML text, which its name does not suggest. It may be the server's error message"
    return "empty" if is_binary and not start else ""


async def lookalike_warnings(remote: RemoteListing, entries: Sequence[Entry], store: Store) -> list[str]:
    """Judged by the stored bytes, so a fetch that the store could answer warns as the first one did."""
    warnings = []
    for entry in entries:
        is_alone = not entry.path
        if entry.kind == FILE and (
            is_alone or entry.size <= _MAX_POINTER or entry.path.lower().endswith(_BINARY_NAMES)
        ):
            async with aiofiles.open(store.path(entry.sha256), "rb") as content:
                what = _stand_in(entry.path or remote.name, await content.read(_LOOKED_AT), is_alone)
            if what:
                warnings.append(f"{remote.files[entry.path].label} is {what}")
    if more := warnings[_MAX_WARNINGS:]:
        warnings[_MAX_WARNINGS:] = [f"{len(more)} more files are not what their names say"]
    return warnings
