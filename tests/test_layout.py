import ast
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import minmax_agent

PACKAGE = Path(minmax_agent.__file__).parent

# A part may import only from itself and from the parts on earlier lines.
LAYERS = [
    {"arrays", "errors"},
    {"arguments"},
    {"runtime"},
    {"geometry", "data"},
    {"claims"},
    {"bounds", "models"},
    {"planning"},
    {"agents"},
    {"plots"},
    {"evaluation"},
    {"cli"},
]
HEAVY = {"jax", "torch", "cvxpy", "sklearn", "matplotlib", "minmax_envs"}
RANKS = {part: rank for rank, parts in enumerate(LAYERS) for part in parts}


def imports(path):
    """The modules that a file imports when it runs, so not those for type checking alone."""
    waiting = [ast.parse(path.read_text(encoding="utf-8"))]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            waiting.extend(ast.iter_child_nodes(node))


def test_imports_point_one_way():
    wrong = []
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for module in imports(path):
            top, other, *_ = [*module.split("."), "cli"]
            upward = top == "minmax_agent" and other != own and RANKS[other] >= RANKS[own]
            if upward or top == "minmax_envs":
                wrong.append(f"{path.relative_to(PACKAGE)} imports {module}")
    assert wrong == []


def test_no_files_import_each_other_in_a_circle():
    names = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path
        for path in PACKAGE.rglob("*.py")
    }
    files = {name.removesuffix(".__init__"): path for name, path in names.items()}
    graph = {}
    for name, path in files.items():
        needed = {*imports(path)} & files.keys()
        # `from package import module` needs that module, and nothing in the package's own file.
        graph[name] = needed - {module.rpartition(".")[0] for module in needed} - {name}
    order = list(TopologicalSorter(graph).static_order())  # or a CycleError names the files
    assert order.index("minmax_agent.claims.step") < order.index("minmax_agent.agents.minmax")


def test_no_public_name_loads_a_heavy_library():
    code = "import sys; from minmax_agent import *; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert "minmax_agent.agents.minmax" in loaded.stdout.split()
    assert not HEAVY & {*loaded.stdout.split()}


def test_no_two_classes_share_a_name():
    names = Counter(
        node.name
        for path in PACKAGE.rglob("*.py")
        for node in ast.parse(path.read_text(encoding="utf-8")).body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    )
    assert "MinMaxAgent" in names
    assert [name for name, count in names.items() if count > 1] == []
