#!/usr/bin/env python3
"""Repeats the five experiments of docs/experiments.md and prints their tables.

Every output is checked. An experiment that fails is reported and the rest go on.
"""

import argparse
import json
import signal
import sys
import time
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from bench_rig import Record
from classic_experiments import Experiments
from figures import attempt, describe_host, print_table

# Those with a service come last, so that the others have the GPU to themselves.
EXPERIMENTS = {
    "encryptions": Experiments.encryptions,
    "decryption": Experiments.decryption,
    "cipher": Experiments.cipher,
    "batches": Experiments.batches,
    "pmkrsa": Experiments.pmkrsa,
    "files": Experiments.files,
}
KEY_BITS = [2048, 3072, 4096, 6144, 8192]


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--build", type=Path, default=Path(__file__).resolve().parents[3] / "build", help="folder")
    add("--prebuilt", action="store_true", help="build nothing, as in a copied build folder")
    add("--out", type=Path, help="also write the figures to this file, as JSON")
    add("--only", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS), help="what to run")
    add("--backends", nargs="+", choices=["opencl", "cuda"], default=["opencl", "cuda"],
        help="for batches; the last serves the other tables")  # fmt: skip
    add("--depths", type=positive, nargs="+", default=[1, 16, 256, 4096, 65536], help="for batches")
    add("--bits", type=int, nargs="+", choices=KEY_BITS, default=KEY_BITS, help="for pmkrsa")
    add("--kilobytes", type=positive, default=100, help="for pmkrsa")
    add("--megabytes", type=positive, nargs="+", default=[1, 10, 100], help="for files")
    add("--seconds", type=float, default=0.15, help="for each rate")
    add("--patience", type=float, default=120, help="seconds that one program may take")
    return parser.parse_args()


def measure(experiments: Experiments, options: argparse.Namespace) -> bool:
    """Writes the file after every table, and returns whether all of them succeeded."""
    tables: dict[str, list[Record]] = {}
    host = describe_host()
    for name in (name for name in EXPERIMENTS if name in options.only):
        began = time.monotonic()
        tables[name] = attempt(name, partial(EXPERIMENTS[name], experiments), float("inf"))
        print(f"[{name}, {time.monotonic() - began:.0f} s] {EXPERIMENTS[name].__doc__}")
        print_table(tables[name])
        print()
        if options.out:
            results = {"hardware": host | experiments.device, "tables": tables}
            options.out.write_text(json.dumps(results, indent=1) + "\n")
    print(", ".join(f"{name}: {value}" for name, value in (host | experiments.device).items()))
    return not any("error" in record for table in tables.values() for record in table)


def main() -> int:
    options = read_options()
    if not (options.build / "tests").is_dir():
        sys.exit(f"classics.py: {options.build} is not a build with -DOSSL_GPU_TESTS=ON")
    try:
        if options.out:
            options.out.open("a").close()
    except OSError as error:
        sys.exit(f"classics.py: {error}")

    signal.signal(signal.SIGTERM, lambda *_: sys.exit("classics.py: terminated"))
    experiments = Experiments(options)
    try:
        return 0 if measure(experiments, options) else 1
    finally:
        experiments.service.stop()


if __name__ == "__main__":
    sys.exit(main())
