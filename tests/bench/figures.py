#!/usr/bin/env python3
"""Measures the figures of docs/performance.md, prints them as tables, and writes them as JSON.

Every rate is over wall time. An item that fails is reported and the rest go on.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

from bench_rig import Record
from figure_sections import Item, Sections

# In running order: the backend has the GPU to itself, and memory comes after the loads.
SECTIONS = {
    "backend": Sections.backend,
    "signers": Sections.signers,
    "cpu": Sections.cpu,
    "blocking": Sections.blocking,
    "multi": Sections.multi,
    "offered": Sections.offered,
    "keys": Sections.keys,
    "matrix": Sections.matrix,
    "threads": Sections.threads,
    "overhead": Sections.overhead,
    "memory": Sections.memory,
    "faults": Sections.faults,
}
CASES = [
    *(f"private:{bits}" for bits in (1024, 2048, 3072, 4096, 8192)),
    "private:2048:keys=1000",
    "public:1024",
    "public:2048",
]


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--build", type=Path, default=Path(__file__).resolve().parents[2] / "build", help="folder")
    add("--out", type=Path, required=True, help="JSON file; sections not run again are kept")
    add("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS), help="what to measure")
    add("--backend", choices=["auto", "cuda", "opencl"], default="auto", help="for the service")
    add("--bits", type=int, nargs="+", default=[2048, 3072, 4096], help="the first is the main one")
    add("--seconds", type=float, default=0.4, help="one measurement; some take 2 or 4 times this")
    add("--warm-up", type=float, default=0.4, help="seconds before each ossl-gpu bench row")
    add("--repeats", type=int, default=3, help="interleaved, where two rates are compared")
    add("--budget", type=float, default=3600, help="start no item after this many seconds")
    add("--patience", type=float, default=60, help="seconds that one program may take")
    add("--cases", nargs="+", default=CASES, help="for backend_bench")
    add("--concurrency", type=int, nargs="+", default=[1, 4, 16, 64, 512, 4096], help="for matrix")
    add("--signers", type=int, nargs="+", default=[1, 8], help="processes, for signers")
    add("--threads", type=int, nargs="+", default=[16, 64, 512], help="for threads")
    add("--multi", type=int, default=64, help="processes with no async jobs")
    add("--multi-async", type=int, nargs=2, default=[12, 512], help="processes, and jobs in each")
    add("--multi-seconds", type=int, default=3, help="for openssl speed -multi")
    add("--multi-offload", choices=["auto", "always"], default="auto", help="likewise")
    add("--offered", type=int, default=100_000, help="signs a second")
    add("--offered-processes", type=int, default=4, help="that offer them")
    add("--keys", type=int, default=1000, help="mixed")
    return parser.parse_args()


def describe_host() -> Record:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "cpu": model[1] if model else "unknown",
        "cores": len(os.sched_getaffinity(0)),
        "openssl": subprocess.getoutput("openssl version"),
    }


def cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if value >= 100 else f"{value:.3f}"
    return str(value)


def print_table(records: list[Record]) -> None:
    names = list(dict.fromkeys(name for record in records for name in record if name != "error"))
    rows = [names, *([cell(record.get(name, "-")) for name in names] for record in records)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row, record in zip(rows, [{}, *records], strict=True):
        line = "  ".join(text.rjust(width) for text, width in zip(row, widths, strict=True))
        print(line + (f"  FAILED: {record['error']}" if "error" in record else ""), flush=True)


def attempt(name: str, item: Item, deadline: float) -> list[Record]:
    if time.monotonic() > deadline:
        return [{"error": f"{name}: no time was left"}]
    try:
        return item()
    except Exception as error:  # Time on a GPU is dear, so nothing may cost the other figures.
        return [{"error": f"{name}: {type(error).__name__}: {error}"}]


def measure(sections: Sections, options: argparse.Namespace, results: Record) -> bool:
    """Writes the file after every item, and returns whether all of them succeeded."""
    deadline = time.monotonic() + options.budget
    host = describe_host()
    chosen = [name for name in SECTIONS if name in options.sections]
    for name in chosen:
        began = time.monotonic()
        records = results["sections"][name] = []
        for title, item in SECTIONS[name](sections):
            records += attempt(title, item, deadline)
            results["hardware"][name] = host | sections.device
            options.out.write_text(json.dumps(results, indent=1) + "\n")
        print(f"\n[{name}, {time.monotonic() - began:.0f} s] {SECTIONS[name].__doc__}")
        print_table(records)
    print("\n" + ", ".join(f"{name}: {value}" for name, value in (host | sections.device).items()))
    return not any("error" in record for name in chosen for record in results["sections"][name])


def main() -> int:
    options = read_options()
    results: Record = {"hardware": {}, "sections": {}}
    try:
        if options.out.exists() and options.out.stat().st_size > 0:
            earlier = json.loads(options.out.read_text())
            results = {name: dict(earlier[name]) for name in results}
        options.out.parent.mkdir(parents=True, exist_ok=True)
        options.out.touch()
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"figures.py: {options.out} is not a file of figures to add to: {error!r}")

    signal.signal(signal.SIGTERM, lambda *_: sys.exit("figures.py: terminated"))
    sections = Sections(options)
    try:
        return 0 if measure(sections, options, results) else 1
    finally:
        sections.service.stop()


if __name__ == "__main__":
    sys.exit(main())
