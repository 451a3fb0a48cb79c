"""Imports run down the layers of docs/internals.md, and never in a circle."""

import ast
import graphlib
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

import fastml

ROOT = Path(fastml.__file__).parent
TOP, CORE = 4, 3
LAYERS = {"estimators": TOP, "plots": 2, "checks": 1}
LAYERS |= dict.fromkeys(["errors", "kernels", "_ext", "reference"], 0)
LAYERS |= dict.fromkeys(["saving", "export"], TOP)  # they take or return whole estimators

FILES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
    if path != ROOT / "__init__.py"
}


def imported_by(module, at_once=False):
    """The modules named in all import statements, or only in those that run on import."""
    path = FILES[module]
    tree, package = (
        ast.parse(path.read_text()),
        ".".join(path.parent.relative_to(ROOT.parent).parts),
    )
    for node in tree.body if at_once else ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for name in (f"{source}.{alias.name}" for alias in node.names):
                yield name if name in FILES or source == "fastml" else source


def part(module):
    return module.split(".")[1]


def may_import(module, other):
    mine, theirs = (LAYERS.get(part(name), CORE) for name in (module, other))
    if part(module) == part(other) or part(other) == "__version__":
        return True
    if part(other) in fastml.__all__ and part(other) != "plots":
        return False  # the public names are for users, and the reference is for readers and tests
    return theirs < mine or (theirs == mine and mine >= CORE)


def test_imports_run_downwards():
    pairs = [(name, other) for name in FILES for other in imported_by(name)]
    own = [(name, other) for name, other in pairs if other.startswith("fastml.")]
    assert len(own) > 100
    assert [pair for pair in own if not may_import(*pair)] == []


def test_no_imports_run_in_a_circle():
    graph = {name: set(imported_by(name, at_once=True)) - {name} for name in FILES}
    graphlib.TopologicalSorter(graph).prepare()


def test_only_the_public_names_of_scikit_learn_are_used():
    theirs = {other for name in FILES for other in imported_by(name) if other.startswith("sklearn")}
    assert [name for name in theirs if "._" in name] == []


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("", ["numpy"]),
        ("[getattr(fastml.reference, name) for name in dir(fastml.reference)]", ["numba"]),
        ("fastml.Network([1, 1]).loss_and_gradient([[1]], [1])", ["sklearn", "matplotlib"]),
    ],
)
def test_a_program_loads_only_what_it_uses(code, absent):
    script = f"import sys, fastml\n{code}\nprint(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT.parent, text=True)
    assert set(loaded.split()).isdisjoint(absent)
