import subprocess
import sys

import pytest

from minmax_agent.runtime import memory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these limits are Linux's")

VERSION_1 = {"memory.limit_in_bytes": 5e8, "memory.usage_in_bytes": 4e8}
VERSION_2 = {"memory.max": 5e8, "memory.current": 4e8}


@pytest.mark.parametrize(
    ("membership", "folder", "files", "prefix"),
    [
        ("0::/", "", VERSION_2, ""),
        ("0::/jobs/mine", "jobs", VERSION_2, ""),
        ("5:cpu,cpuacct:/\n4:memory:/docker/abc\n0::/", "memory", VERSION_1, "total_"),
    ],
)
def test_a_container_s_limit_counts(membership, folder, files, prefix, tmp_path, monkeypatch):
    for group in folder, "jobs/mine":
        (tmp_path / group).mkdir(parents=True, exist_ok=True)
    (tmp_path / "jobs/mine/memory.max").write_text("max\n")
    for name, size in files.items():
        (tmp_path / folder / name).write_text(f"{size:.0f}\n")
    (tmp_path / folder / "memory.stat").write_text(f"anon 7\n{prefix}inactive_file 100000000\n")
    (tmp_path / "membership").write_text(membership)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    memory.require_memory(1.9e8, "This", "do less")
    with pytest.raises(ValueError, match=r"0\.2 GB is free; do less"):
        memory.require_memory(2.1e8, "This", "do less")


@pytest.mark.parametrize(("limit", "usage"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_a_limit_on_the_process_counts(limit, usage):
    code = f"""
import psutil, resource
from minmax_agent.runtime.memory import free_memory
most = psutil.Process().memory_info().{usage} + 200_000_000
resource.setrlimit(resource.{limit}, (most, most))
print(free_memory())
"""
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert int(printed) == pytest.approx(2e8, rel=0.05)
