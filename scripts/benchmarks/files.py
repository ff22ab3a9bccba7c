"""Reading and saving, beside each library's bare read, and each command from start to exit."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import duckdb
import h5py
import numpy as np

from benchmarks.measuring import python, seconds, table
from minmax_agent import Lipschitz, MinMaxAgent, load_agent, read_batch
from minmax_agent.data.batch import Batch

ROWS = 1_000_000
EPISODE = 500
SIZES = (1_000, 100_000)
PUDDLE = "minmax/PuddleWorld-v0"
START = "--start 0.35,0.65"


def run() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        header = ("File", "MB", "read_batch, s", "Bare read, s", "Ratio")
        table(f"Reading {ROWS:,} steps of 4 coordinates", header, _reading(folder))
        table("Saving and loading", ("What", "MB", "Save, s", "Load, s"), _saving(folder))
        header = ("Command", *(f"{size:,} transitions, s" for size in SIZES))
        table("Commands in the puddle world", header, _commands(folder))


def _log() -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    states = rng.normal(size=(ROWS + 1, 4))
    return {
        "episode_id": np.arange(ROWS) // EPISODE,
        "observations": states[:-1],
        "actions": rng.integers(0, 3, ROWS),
        "rewards": rng.normal(size=ROWS),
        "next_observations": states[1:],
        "terminated": np.arange(ROWS) % EPISODE == EPISODE - 1,
    }


def _reading(folder: Path) -> Iterator[tuple[object, ...]]:
    for name, path, bare in (*_tables(folder), *_arrays(folder)):
        ours, theirs = seconds(partial(read_batch, path)), seconds(partial(bare, path))
        yield name, path.stat().st_size / 1e6, ours, theirs, ours / theirs


def _tables(folder: Path) -> Iterator[tuple[str, Path, Callable[[Path], object]]]:
    columns = _log()
    for stem, name in (("obs", "observations"), ("next_obs", "next_observations")):
        columns |= {f"{stem}_{j}": values.copy() for j, values in enumerate(columns.pop(name).T)}
    database = duckdb.connect()
    database.execute("SET enable_progress_bar = false")
    database.register("log", columns)
    words = "['left', 'stay', 'right'][actions + 1] AS actions"
    lists = ", ".join(f"list_value(*COLUMNS('^{stem}')) AS {stem}" for stem in ("obs", "next_obs"))
    for name, file, selection in (
        ("CSV with next states", "paired.csv", "*"),
        ("CSV in time order", "ordered.csv", "COLUMNS('^[^n]')"),
        ("CSV with 4 decimals", "short.csv", "round(COLUMNS('^[^t]'), 4), terminated"),
        ("CSV with words for actions", "words.csv", f"* REPLACE ({words})"),
        ("CSV with lists in cells", "lists.csv", f"{lists}, COLUMNS('^[^no]')"),
        ("Parquet", "log.parquet", "*"),
        ("JSON Lines", "log.jsonl", "*"),
    ):
        database.execute(f"COPY (SELECT {selection} FROM log) TO ?", [str(folder / file)])
        yield f"{name} (DuckDB)", folder / file, _bare_table


def _bare_table(path: Path) -> object:
    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false")
        reader = {".csv": "read_csv", ".parquet": "read_parquet", ".jsonl": "read_json"}
        return database.execute(f"FROM {reader[path.suffix]}(?)", [str(path)]).fetchnumpy()


def _arrays(folder: Path) -> Iterator[tuple[str, Path, Callable[[Path], object]]]:
    log = _log()
    np.savez(folder / "log.npz", **log)
    yield ".npz (NumPy)", folder / "log.npz", lambda path: dict(np.load(path))
    with h5py.File(folder / "flat.h5", "w") as file:
        file.update(log)
    yield "D4RL (h5py)", folder / "flat.h5", _bare_hdf5
    with h5py.File(folder / "main_data.hdf5", "w") as file:
        for first in range(0, ROWS, EPISODE):
            for name in ("observations", "actions", "rewards", "terminated"):
                file[f"episode_{first // EPISODE}/{name}"] = log[name][first : first + EPISODE]
    yield f"Minari, {ROWS // EPISODE:,} episodes (h5py)", folder / "main_data.hdf5", _bare_hdf5


def _bare_hdf5(path: Path) -> object:
    def load(item: h5py.Group | h5py.Dataset) -> object:
        return [*map(load, item.values())] if isinstance(item, h5py.Group) else item[()]

    with h5py.File(path) as file:
        return load(file)


def _saving(folder: Path) -> Iterator[tuple[object, ...]]:
    states = np.random.default_rng(0).random((ROWS, 2))
    batch = Batch(states, np.arange(ROWS) % 4, states.sum(axis=1), 0.9 * states)
    agent = MinMaxAgent(5, Lipschitz(1, 2)).fit(batch)
    path = folder / "saved.npz"
    for name, saved, load in (("Batch", batch, read_batch), ("CGRL, 5 steps", agent, load_agent)):
        times = seconds(partial(saved.save, path)), seconds(partial(load, path))
        yield f"{name}, {ROWS:,} transitions", path.stat().st_size / 1e6, *times


def _commands(folder: Path) -> Iterator[tuple[object, ...]]:
    constants = f"--constants-of {PUDDLE}"
    for line in (
        f"collect {PUDDLE} --steps SIZE --output SIZE.npz --force",
        "inspect SIZE.npz",
        f"fit SIZE.npz --output agentSIZE.npz --force --horizon 25 {constants}",
        f"plan agentSIZE.npz {START}",
        f"bound SIZE.npz {START} --actions 0,2,0,2,0 {constants}",
        f"run agentSIZE.npz {PUDDLE}",
        "evaluate SIZE.npz --policy agentSIZE.npz",
        f"compare {PUDDLE} --sizes SIZE --seeds 1 --baselines behaviour --horizon 25 {constants}",
    ):
        lines = (["-m", "minmax_agent.cli", *line.replace("SIZE", str(n)).split()] for n in SIZES)
        yield (
            line.split()[0],
            *(seconds(partial(python, *each, folder=folder), 2) for each in lines),
        )
