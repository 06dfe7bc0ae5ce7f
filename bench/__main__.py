"""Runs the named suites, or all of them, in a network namespace of their own."""

import importlib
import json
import os
import pkgutil
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from bench import suites
from bench.lab import Lab, enter_namespace
from bench.rows import HEADER

RESULTS = Path(__file__).with_name("results")


def main(names: list[str]) -> None:
    known = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    if set(names) - set(known):
        sys.exit(f"The suites are: {' '.join(known)}")
    if not os.environ.get("BENCH_IN_NAMESPACE"):
        for name in names or known:  # what must be downloaded first, while there is a network
            getattr(importlib.import_module(f"bench.suites.{name}"), "prepare", lambda: None)()
    enter_namespace()
    RESULTS.mkdir(exist_ok=True)
    print(HEADER, flush=True)
    for name in names or known:
        rows = []
        with tempfile.TemporaryDirectory(prefix="haul-bench-") as folder, Lab(Path(folder)) as lab:
            for row in importlib.import_module(f"bench.suites.{name}").run(lab):
                print(row, flush=True)
                rows.append(asdict(row))
        (RESULTS / f"{name}.json").write_text(json.dumps(rows, indent=1))


main(sys.argv[1:])
