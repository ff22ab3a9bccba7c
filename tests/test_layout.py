import ast
import subprocess
import sys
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


def test_no_public_name_loads_a_heavy_library():
    code = "import sys; from minmax_agent import *; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert "minmax_agent.agents.minmax" in loaded.stdout.split()
    assert not {"torch", "cvxpy", "sklearn", "matplotlib", "minmax_envs"} & {*loaded.stdout.split()}
