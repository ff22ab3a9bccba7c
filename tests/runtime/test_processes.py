"""Threads, forks, interrupts, terminals and read-only installs, each in a real process."""

import os
import pty
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import minmax_agent
from tests.agents.kinds import answers, fitted

ROOT = Path(__file__).parents[2]
PRELUDE = "from tests.agents.kinds import answers, fitted\n"
THREADED = ["cgrl", "feedback", "local-model-endless", "fqi"]


def python(code, *, cwd=ROOT, stderr=subprocess.PIPE, **variables):
    return subprocess.Popen(
        [sys.executable, "-c", code],
        cwd=cwd,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=stderr,
        text=True,
    )


def output(process):
    printed, errors = process.communicate(timeout=300)
    assert (process.returncode, errors or "") == (0, "")
    return printed


@pytest.mark.parametrize("kind", [*THREADED, "trust-region"])
def test_threads_fit_and_share_agents(kind):
    shared = fitted(kind, 2000)
    with ThreadPoolExecutor(4) as pool:
        jobs = [pool.submit(answers, shared) for _ in range(4)]
        jobs += [pool.submit(lambda: answers(fitted(kind, 2000))) for _ in range(2)]
    assert [job.result() for job in jobs] == [answers(shared)] * 6


def test_results_do_not_depend_on_the_number_of_threads():
    code = f"{PRELUDE}print([answers(fitted(kind, 10_000)) for kind in {THREADED}])"
    one, three = (output(python(code, NUMBA_NUM_THREADS=n, OMP_NUM_THREADS=n)) for n in "13")
    assert one == three
    assert "lower" in one


def test_a_forked_child_fits_after_its_parent_has():
    code = f"""{PRELUDE}
import multiprocessing
def work(kind):
    return answers(fitted(kind, 10_000))
here = list(map(work, {THREADED}))
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(work, {THREADED}) == here)
"""
    assert output(python(code)) == "True\n"


def test_an_interrupt_ends_a_long_fit():
    code = """
from minmax_agent import MinMaxAgent
from tests.systems import RandomSystem
system = RandomSystem(0, 12)
batch = system.batch(40_000)
MinMaxAgent(1, system.lipschitz()).fit(batch)
agent = MinMaxAgent(2000, system.lipschitz())
try:
    print("fitting", flush=True)
    agent.fit(batch)
except KeyboardInterrupt:
    print("interrupted")
"""
    process = python(f"import signal; signal.signal(2, signal.default_int_handler){code}")
    assert process.stdout.readline() == "fitting\n"
    time.sleep(0.5)
    process.send_signal(signal.SIGINT)
    assert output(process) == "interrupted\n"


def test_a_terminal_sees_progress_and_the_notice_and_a_pipe_sees_nothing(tmp_path):
    code = """
import numpy as np
from minmax_agent.geometry.tree import build_tree
from minmax_agent.runtime import progress
progress.PATIENCE = 0
print([len(build_tree(np.zeros((n, 1))).order) for n in progress.track([1, 2], "[b]Fitting")])
"""
    screen, terminal = pty.openpty()
    process = python(code, stderr=terminal, NUMBA_CACHE_DIR=str(tmp_path), TERM="xterm")
    assert output(process) == output(python(code)) == "[1, 2]\n"
    shown = os.read(screen, 2**16).decode()
    os.close(screen)
    os.close(terminal)
    assert "[b]Fitting" in shown
    assert shown.count("compiling kernels") == 1


def test_an_install_with_nowhere_to_cache_still_fits(tmp_path):
    # A file where each cache folder would go stops the superuser too, which permissions do not.
    package = tmp_path / "minmax_agent"
    shutil.copytree(
        Path(minmax_agent.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    for marker in package.rglob("__init__.py"):
        (marker.parent / "__pycache__").touch()
    code = """
import minmax_agent as m
batch = m.Batch([[0.0]], [0], [1.0], [[0.0]])
print(m.__file__, m.MinMaxAgent(3, m.Lipschitz(1, 1)).fit(batch).plan([0.0]).lower)
"""
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], f"{package}/py.typed")
    assert output(python(code, cwd=tmp_path, **nowhere)) == f"{package}/__init__.py 3.0\n"
