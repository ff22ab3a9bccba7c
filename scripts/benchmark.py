"""Measure speed and quality beside the alternatives, and print the tables that the docs quote."""

import argparse
import pkgutil
from importlib import import_module

import benchmarks
from benchmarks import continuous, release


def main() -> None:
    modules = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
    sections = [name for name in modules if name not in ("measuring", "tasks")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("section", nargs="*", help=f"any of {', '.join(sections)}; all by default")
    for section in continuous, release:
        section.add_options(parser)
    options = parser.parse_args()
    chosen = options.section or sections
    if unknown := set(chosen) - set(sections):
        parser.error(f"unknown section {unknown.pop()!r}; choose from {', '.join(sections)}")
    for section in chosen:
        module = import_module(f"benchmarks.{section}")
        module.run(*[options] * hasattr(module, "add_options"))


if __name__ == "__main__":
    main()
