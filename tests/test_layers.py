"""Imports point down the layers."""

import ast
from pathlib import Path

import pytest

import fastnmf

ROOT = Path(fastnmf.__file__).parent
# From the top down. A module may import from its own line, and from those under it.
LAYERS = [
    {"__init__", "__main__", "datasets", "plot", "estimators", "_cli"},
    {"_workflow"},
    {"_models"},
    {"_fitting"},
    {"_steps"},
    {"_results"},
    {"metrics"},
    {"_files"},
    {"_data"},
    {"_kernels"},
    {"_base"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}


def imported_names(source, package):
    """Yield the line and the full name of each import, those inside functions too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield node.lineno, alias.name.split(".")
        elif isinstance(node, ast.ImportFrom):
            parent = package[: len(package) + 1 - node.level] if node.level else []
            module = node.module.split(".") if node.module else []
            for alias in node.names:
                yield node.lineno, [*parent, *module, alias.name]


def upward_imports(source, module):
    """Describe each import by which a module, such as "_data/dense", reaches above its layer."""
    parts = module.split("/")
    found = []
    for line, name in imported_names(source, ["fastnmf", *parts[:-1]]):
        # Any other name in fastnmf comes from its __init__, at the top.
        depth = DEPTH.get(name[1], 0) if len(name) > 1 else 0
        if name[0] == "fastnmf" and depth < DEPTH[parts[0]]:
            found.append(f"{module}.py:{line} imports {'.'.join(name)}")
    return found


def modules():
    return {path.relative_to(ROOT).with_suffix("").as_posix(): path for path in ROOT.rglob("*.py")}


def test_every_module_has_a_layer():
    assert {module.split("/")[0] for module in modules()} == DEPTH.keys()


def test_imports_point_down():
    sources = {module: path.read_text(encoding="utf-8") for module, path in modules().items()}
    assert [line for module in sources for line in upward_imports(sources[module], module)] == []


@pytest.mark.parametrize(
    "source",
    [
        "import fastnmf",
        "import fastnmf._models.nmf",
        "from fastnmf import Fit",
        "from fastnmf import _kernels, metrics",
        "from .._steps import kl",
        "def late():\n    from fastnmf._results.fit import Fit",
    ],
)
def test_an_upward_import_is_found_in_any_form(source):
    assert len(upward_imports(source, "_data/dense")) == 1
