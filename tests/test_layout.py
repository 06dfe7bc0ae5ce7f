"""Imports run one way, devices need nothing installed, operations stay behind `Call`, and all has one place."""

import ast
import re
import sys
from collections import defaultdict
from functools import cache

import pytest

from tests.support.programs import ROOT

# What is sent to devices. Each may import those before it.
HELPER = ("transfer.base", "transfer.portable", "devices.protocol", "devices.packs", "devices.helper")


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
    [
        *((room.replace(".", "/"), HELPER[:n]) for n, room in enumerate(HELPER, 1)),
        ("devices/agent/device", HELPER[:1]),
        ("devices/swarm", ()),
    ],
)
def test_devices_need_only_the_standard_library(folder, allowed):
    names = {name for _, name in imports(folder)} - {"_typeshed"}
    assert "__future__" in names
    assert not [n for n in names if n.partition(".")[0] not in sys.stdlib_module_names and not n.startswith(allowed)]


@cache
def nodes(*folders):
    """Every syntax node of the source, with its file."""
    paths = [path for folder in folders or ("transfer", "devices", "daemon") for path in (ROOT / folder).rglob("*.py")]
    return [(str(path.relative_to(ROOT)), node) for path in paths for node in ast.walk(ast.parse(path.read_bytes()))]


def state_parts():
    """The class of each part of the daemon's state, by the attribute that holds it."""
    return {
        node.targets[0].attr: node.value.func.id
        for file, node in nodes("daemon/service")
        if file.endswith(("state.py", "holdings.py"))
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call)
        if isinstance(node.targets[0], ast.Attribute) and isinstance(node.value.func, ast.Name)
        if node.value.func.id[0].isupper()
    }


def tables_named(node):
    """The tables that a text's SQL names, or that a call of `insert`, `update` or a search by prefix is given."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return re.findall(r"\b(?:FROM|INTO|UPDATE|JOIN) ([a-z_]+)", node.value)
    if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("db.insert", "db.update", "_by_prefix")):
        return [argument.value for argument in node.args[:2] if isinstance(argument, ast.Constant)]
    return []


def test_operations_import_no_state_of_the_daemon():
    forbidden = {"Daemon", "Holdings", *state_parts().values()}
    assert {"Database", "Store", "Pool", "Inventory"} <= forbidden
    assert not [name for _, name in imports("daemon/operations") if name.startswith(("daemon.service", "sqlite3"))]
    used = {(file, getattr(node, "attr", None)) for file, node in nodes("daemon/operations")}
    used |= {(file, node.name) for file, node in nodes("daemon/operations") if isinstance(node, ast.alias)}
    assert not [(file, name) for file, name in used if name in forbidden]


def test_operations_touch_nothing_private_and_hold_no_sql():
    private = [
        (file, ast.unparse(node))
        for file, node in nodes("daemon/operations")
        if isinstance(node, ast.Attribute) and node.attr.startswith("_") and ast.unparse(node.value) != "self"
        if node.attr != "_asdict"  # a public method of named tuples
    ]
    assert not private
    assert not [(file, table) for file, node in nodes("daemon/operations") for table in tables_named(node)]


def test_no_call_or_scope_hands_out_the_state():
    forbidden = {"Daemon", "Holdings", *state_parts().values()}
    boundary = [(file, node) for file, node in nodes() if "/scopes/" in file or file == "daemon/api/call.py"]
    for file, node in boundary:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and not node.name.startswith("_"):
            assert forbidden.isdisjoint(re.findall(r"\w+", ast.unparse(node.returns))), (file, node.name)
        if isinstance(node, ast.Assign) and re.match(r"self\.[a-z]", ast.unparse(node.targets[0])):
            assert not re.fullmatch(r"(self\._)?daemon(\.\w+)*", ast.unparse(node.value)), (file, node.lineno)


def test_the_sql_of_a_table_is_in_one_file():
    schema = "".join(path.read_text() for path in (ROOT / "daemon/migrations").glob("*.sql"))
    files = {table: set() for table in re.findall(r"CREATE TABLE (\w+)", schema)}
    for file, node in nodes():
        for table in files.keys() & tables_named(node):
            files[table].add(file)
    assert files["artifacts"] == {"transfer/store/artifacts.py"}
    files["artifact_blobs"].discard("transfer/sources/history.py")  # it forgets the fetches whose content has gone
    assert not {table: found for table, found in files.items() if len(found) > 1}


def test_no_two_classes_have_the_same_name():
    files = defaultdict(list)
    for file, node in nodes():
        is_generated = file == "daemon/client/replies.py"  # the API's replies again, under their own names
        if isinstance(node, ast.ClassDef) and not (node.name.startswith("_") or is_generated):
            files[node.name].append(file)
    assert not {name: found for name, found in files.items() if len(found) > 1}


def test_classes_say_what_they_are():
    rooms = ("daemon/api", "daemon/access", "daemon/operations", "daemon/benchmarks", "devices/inventory")
    classes = [(file, node) for file, node in nodes(*rooms) if isinstance(node, ast.ClassDef)]
    assert classes
    assert not [(file, node.name) for file, node in classes if not ast.get_docstring(node)]
