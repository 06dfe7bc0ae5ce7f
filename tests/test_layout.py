"""Imports run one way, and what runs on a device needs nothing installed there."""

import ast
import sys

import pytest

from tests.support.programs import ROOT

# What is sent to devices. Each may import those before it.
HELPER = ("transfer.base", "transfer.portable", "devices.protocol", "devices.helper")


def imports(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((path.name, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level != 1:
                yield path.name, "." * node.level + (node.module or "")


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [("transfer", {"devices", "daemon", "click", "mcp"}), ("devices", {"daemon", "click", "mcp"}), ("daemon", set())],
)
def test_no_package_imports_from_above(package, forbidden):
    found = list(imports(package))
    assert found
    assert not [(file, name) for file, name in found if name.partition(".")[0] in forbidden | {"", "tests", "bench"}]


@pytest.mark.parametrize(
    ("folder", "allowed"),
    [*((room.replace(".", "/"), HELPER[:n]) for n, room in enumerate(HELPER, 1)), ("devices/agent/device", ())],
)
def test_devices_need_only_the_standard_library(folder, allowed):
    names = {name for _, name in imports(folder)} - {"_typeshed"}
    assert "__future__" in names
    assert not [n for n in names if n.partition(".")[0] not in sys.stdlib_module_names and not n.startswith(allowed)]
