"""`python -m benchmarks SUITE`. A suite is a module or package here with a `main(arguments)`."""

import argparse
import importlib
import pkgutil

import benchmarks


def main() -> None:
    modules = pkgutil.iter_modules(benchmarks.__path__)
    parser = argparse.ArgumentParser("python -m benchmarks", description=benchmarks.__doc__)
    parser.add_argument("suite", choices=[m.name for m in modules if not m.name.startswith("_")])
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="see SUITE --help")
    chosen = parser.parse_args()
    importlib.import_module(f"benchmarks.{chosen.suite}").main(chosen.arguments)


main()
