"""The layers of the package, and the types of its compiled module."""

import ast
import inspect
from pathlib import Path

import pytest

import ulmc
from ulmc import _core

ROOT = Path(ulmc.__file__).parent
LAYERS = ["_core", "support", "models", "samplers", "features", "posterior", "storage", "policies"]
LAYERS += [
    "serving",
    "environments",
    "simulation",
    "tables",
    "logs",
    "evaluation",
    "reporting",
    "experiments",
    "cli",
]


def imported(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("ulmc"):
            yield from (f"{node.module}.{alias.name}".split(".")[1] for alias in node.names)


def test_each_layer_uses_only_those_before_it():
    for path in ROOT.rglob("*.py"):
        layer = path.relative_to(ROOT).parts[0].removesuffix(".py")
        if not layer.startswith("__"):
            assert {*imported(path)} <= {*LAYERS[: LAYERS.index(layer) + 1]}, path


def public(thing):
    return {name for name in vars(thing) if not name.startswith("_")}


STUB = ast.parse((ROOT / "_core.pyi").read_text("utf-8")).body
CLASSES = [node for node in STUB if isinstance(node, ast.ClassDef)]


def test_the_stub_has_every_name_of_the_compiled_module():
    values = {node.target.id for node in STUB if isinstance(node, ast.AnnAssign)}
    names = values | {node.name for node in STUB if hasattr(node, "name")}
    assert {name for name in names if not name.startswith("_")} == public(_core)


@pytest.mark.parametrize("declared", CLASSES, ids=lambda node: node.name)
def test_the_stub_has_every_method_with_its_arguments(declared):
    compiled = getattr(_core, declared.name)
    methods = [node for node in declared.body if not node.name.startswith("_")]
    assert {method.name for method in methods} == public(compiled)
    for method in methods:
        signature = inspect.getdoc(getattr(compiled, method.name)).splitlines()[0]
        assert signature.count(": ") == len(method.args.posonlyargs + method.args.args), signature
        assert signature.endswith("-> None") == (ast.unparse(method.returns) == "None"), signature
