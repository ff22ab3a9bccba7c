"""Edits to a small stand-in for the package, each seen by a new process."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import minmax_agent

HEAD = "from minmax_agent.runtime.compilation import inlined, kernel\n"
SOURCES = {
    "__init__": "",
    "constant": "STEP = 1",
    "deep": HEAD + "@inlined\ndef deep(x): return x + 10",
    "middle": HEAD + "from minmax_agent import deep\n@kernel\ndef middle(x): return deep.deep(x)",
    "record": "from collections import namedtuple\nPair = namedtuple('Pair', 'first second')",
    "unrelated": "def helper(): return 1",
    "top": HEAD
    + """
from minmax_agent.constant import STEP
from minmax_agent.middle import middle
from minmax_agent.unrelated import helper
@kernel
def by_constant(x): return x + STEP
@kernel
def by_callee(x): return later(x)
@inlined
def later(x): return middle(x)
@kernel
def by_field(pairs): return pairs[0].first
""",
}
CALLS = """
from minmax_agent.record import Pair
from minmax_agent.top import *
{}
for function, value in (by_constant, 0), (by_callee, 0), (by_field, (Pair(1, 2),)):
    print(function(value), "cached" if function.stats.cache_hits else "compiled")
"""


@pytest.fixture
def package(tmp_path):
    package = tmp_path / "minmax_agent"
    shutil.copytree(Path(minmax_agent.__file__).parent / "runtime", package / "runtime")
    for name, text in SOURCES.items():
        (package / f"{name}.py").write_text(text)
    return package


def run(package, first=""):
    command = [sys.executable, "-B", "-c", CALLS.format(first)]
    env = os.environ | {"NUMBA_CACHE_DIR": str(package.parent / "cache")}
    done = subprocess.run(command, cwd=package.parent, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines(), done.stderr


def edit(package, name, old, new):
    (package / f"{name}.py").write_text(SOURCES[name].replace(old, new))


def test_an_edit_recompiles_the_kernels_that_reach_it_and_no_others(package):
    assert run(package) == (["1 compiled", "10 compiled", "1 compiled"], "")
    edit(package, "unrelated", "1", "2")
    edit(package, "deep", "10", "20")
    assert run(package)[0] == ["1 cached", "20 compiled", "1 cached"]
    edit(package, "constant", "1", "3")
    edit(package, "record", "first second", "second first")
    assert run(package)[0] == ["3 compiled", "20 cached", "2 compiled"]


def test_a_process_that_outlives_an_upgrade_leaves_no_old_code_to_the_next(package):
    upgrade = f"open('minmax_agent/deep.py', 'w').write({SOURCES['deep'].replace('10', '20')!r})"
    assert run(package, upgrade)[0][1] == "10 compiled"
    assert run(package)[0][1] == "20 compiled"


def test_a_notebook_is_told_once_why_the_first_call_is_slow(package):
    notebook = "import builtins; builtins.get_ipython = type('ZMQInteractiveShell', (), {})"
    assert run(package, notebook)[1].count("compiling kernels") == 1
