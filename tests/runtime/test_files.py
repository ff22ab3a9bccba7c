import io
import zipfile

import numpy as np
import pytest

from minmax_agent.runtime import files
from minmax_agent.runtime.files import atomic_write, read_archive, write_archive


@pytest.fixture
def saved(tmp_path):
    arrays = {"file": np.arange(3), "a/b": np.array(["é", "x"])}
    write_archive(tmp_path / "saved", "agent", {"gamma": np.float32(0.5), "top": np.inf}, arrays)
    return tmp_path / "saved"


def test_an_archive_comes_back_from_exactly_its_path(saved):
    header, arrays = read_archive(saved, "agent")
    assert list(saved.parent.iterdir()) == [saved]
    assert header == {"gamma": 0.5, "top": np.inf}
    assert {name: array.tolist() for name, array in arrays.items()} == {
        "file": [0, 1, 2],
        "a/b": ["é", "x"],
    }


def test_an_interrupted_write_leaves_the_old_file_alone(saved):
    before = saved.read_bytes()

    def interrupted():
        with atomic_write(saved) as scratch:
            scratch.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert list(saved.parent.iterdir()) == [saved]
    assert saved.read_bytes() == before


def test_writing_keeps_links_and_permissions(saved):
    saved.chmod(0o600)
    link = saved.with_name("link")
    link.symlink_to(saved)
    with atomic_write(link) as scratch:
        scratch.write_text("new")
    assert link.is_symlink()
    assert (saved.read_text(), saved.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize(("name", "message"), [(".", "is a folder"), ("no/x", "does not exist")])
def test_a_path_that_cannot_be_written_is_refused(tmp_path, name, message):
    with pytest.raises(ValueError, match=message):
        write_archive(tmp_path / name, "agent", {}, {})


def test_every_truncation_is_refused(saved):
    whole = saved.read_bytes()
    for size in range(0, len(whole), 23):
        saved.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="truncated, damaged"):
            read_archive(saved, "agent")


def test_a_changed_byte_is_noticed(saved):
    saved.write_bytes(saved.read_bytes().replace(np.arange(3).tobytes(), np.ones(3).tobytes()))
    with pytest.raises(ValueError, match="damaged"):
        read_archive(saved, "agent")


def test_missing_foreign_and_other_kinds_of_file_are_refused(saved, tmp_path):
    np.savez(tmp_path / "foreign.npz", x=[1])
    with pytest.raises(ValueError, match="does not exist"):
        read_archive(tmp_path / "absent", "agent")
    with pytest.raises(ValueError, match="not saved by minmax-agent"):
        read_archive(tmp_path / "foreign.npz", "agent")
    with pytest.raises(ValueError, match="holds a saved agent; pass a saved batch"):
        read_archive(saved, "batch")


@pytest.mark.parametrize(
    "text",
    [
        "[" * 100_000,
        "null",
        '{"kind": "agent", "version": 1e999, "header": {}}',
        '{"kind": "agent", "version": -1, "header": {}}',
        '{"kind": "agent", "version": 1, "header": []}',
        '{"kind": ["agent"], "version": 1, "header": {}}',
    ],
    ids=range(6),
)
def test_any_damaged_header_is_named(tmp_path, text):
    np.savez(tmp_path / "bad.npz", **{files.HEADER: np.frombuffer(text.encode(), np.uint8)})
    with pytest.raises(ValueError, match="damaged header"):
        read_archive(tmp_path / "bad.npz", "agent")


def test_a_newer_file_asks_for_an_upgrade(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(files, "FORMAT_VERSION", files.FORMAT_VERSION + 1)
        write_archive(tmp_path / "new", "agent", {}, {})
    with pytest.raises(ValueError, match="upgrade"):
        read_archive(tmp_path / "new", "agent")


@pytest.mark.parametrize(
    ("descr", "shape", "message"),
    [
        ("<f8", (10**13,), "GB of memory"),
        ("<f8", (10**400,), "GB of memory"),
        ("<f8", (10**30, 0), "damaged"),
        ("<f8", (-1,), "damaged"),
        ((), (1,), "damaged"),
        ("|O", (1,), "pickle"),
    ],
)
def test_an_array_is_judged_by_its_header_before_it_is_read(saved, descr, shape, message):
    header = io.BytesIO()
    declared = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, declared)
    with zipfile.ZipFile(saved, "a") as archive:
        archive.writestr("extra.npy", header.getvalue())
    with pytest.raises(ValueError, match=message):
        read_archive(saved, "agent")
