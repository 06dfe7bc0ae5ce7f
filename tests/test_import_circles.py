"""No module imports itself by way of others, even inside a function."""

import ast
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name

from tests.support.files import make_tree
from tests.support.programs import ROOT


def nodes_that_run(node):
    """An import under TYPE_CHECKING only names a type, and is never carried out."""
    for_types = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    yield node
    for child in node.orelse if for_types else ast.iter_child_nodes(node):
        yield from nodes_that_run(child)


def imported_by(path, package, modules):
    for node in nodes_that_run(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            yield from (name if (name := f"{source}.{alias.name}") in modules else source for alias in node.names)


def find_circle(root, packages):
    modules = {
        ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): path
        for package in packages
        for path in (root / package).rglob("*.py")
    }
    assert modules
    graph = {
        name: set(imported_by(path, ".".join(path.parent.relative_to(root).parts), modules))
        for name, path in modules.items()
    }
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return []


def test_the_source_has_none():
    assert not find_circle(ROOT, ("daemon", "devices", "transfer"))


def test_one_that_a_lazy_import_closes_is_found(tmp_path):
    make_tree(tmp_path / "p", {"a.py": "from p import b", "b.py": "def f():\n    from .a import g"})
    assert set(find_circle(tmp_path, ["p"])) == {"p.a", "p.b"}
