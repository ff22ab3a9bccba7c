import argparse
from pathlib import Path

from benchmarks.evaluation import run

parser = argparse.ArgumentParser(description="Measure offline evaluation.")
parser.add_argument("names", nargs="*", help="keys of cases.cases; all by default")
parser.add_argument("--batches", type=int, default=5)
parser.add_argument("--methods", nargs="*", default=["auto", "monte-carlo", "fqe"])
parser.add_argument("--folder", type=Path, help="the folder that holds neorl2_dmsd.npz")
parser.add_argument("--d3rlpy", type=Path, help="the Python of a venv with d3rlpy, for its FQE")
parser.add_argument("--no-agents", dest="agents", action="store_false")
run(**vars(parser.parse_args()))
