#!/usr/bin/env python3
"""Measures the figures that the docs publish, and prints them as tables.

Every rate is over wall time. An item that fails is reported, the rest go on, and the status is 1.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

from rig.programs import Record
from rig.tables import print_table
from sections import aes, backends, classics, library, relay, rsa, tls
from sections.session import Item, Section, Session, positive

# In running order.
GROUPS = {
    "backends": backends,
    "rsa": rsa,
    "aes": aes,
    "library": library,
    "classics": classics,
    "tls": tls,
    "relay": relay,
}
SECTIONS: dict[str, tuple[str, Section]] = {
    section.__name__.replace("_", "-"): (group, section)
    for group, module in GROUPS.items()
    for section in module.SECTIONS
}


class HelpFormatter(argparse.ArgumentDefaultsHelpFormatter, argparse.RawDescriptionHelpFormatter):
    pass


def read_options() -> argparse.Namespace:
    rows = (f"  {group:9}{name:13}{each.__doc__}" for name, (group, each) in SECTIONS.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(["groups and their sections:", *rows]),
        formatter_class=HelpFormatter,
    )
    add = parser.add_argument
    add("--sections", nargs="+", choices=[*GROUPS, *SECTIONS], default=list(GROUPS), metavar="NAME",
        help="sections or groups, as listed below")  # fmt: skip
    add("--out", type=Path, help="JSON file; sections not run again are kept")
    add("--budget", type=float, default=3600, help="start no item after this many seconds")
    add("--build", type=Path, default=Path(__file__).resolve().parents[2] / "build", help="folder")
    add("--prebuilt", action="store_true", help="build nothing, as in a copied build folder")
    add("--backend", choices=["auto", "cuda", "opencl"], default="auto",
        help="with auto, the tables that compare backends have both")  # fmt: skip
    add("--wait", choices=["auto", "spin", "nap"], default="auto", help="for the service")
    add("--offload", choices=["auto", "always"], default="auto", help="where a table names none")
    add("--seconds", type=float, default=0.3, help="one measurement; some take a multiple")
    add("--warm-up", type=float, default=0.4, help="seconds before each; likewise")
    add("--repeats", type=positive, default=2, help="interleaved, where two rates are compared")
    add("--patience", type=float, default=60, help="seconds that one program may take")
    for group, module in GROUPS.items():
        if hasattr(module, "add_options"):
            module.add_options(parser.add_argument_group(group).add_argument)
    options = parser.parse_args()
    asked = set(options.sections)
    options.sections = [name for name, (group, _) in SECTIONS.items() if asked & {name, group}]
    return options


def describe_host() -> Record:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "cpu": model[1] if model else "unknown",
        "cores": len(os.sched_getaffinity(0)),
        "openssl": subprocess.getoutput("openssl version"),
    }


def attempt(session: Session, name: str, item: Item, deadline: float) -> list[Record]:
    if time.monotonic() > deadline:
        return [{"error": f"{name}: no time was left"}]
    records = []
    try:
        records = item()
        session.require_no_faults()
    except Exception as error:  # Time on a GPU is dear, so nothing may cost the other figures.
        records.append({"error": f"{name}: {type(error).__name__}: {error}"})
    return records


def measure(session: Session, results: Record) -> bool:
    """Writes the file after every item, and returns whether all of them succeeded."""
    options = session.options
    deadline = time.monotonic() + options.budget
    host = describe_host()
    failed = []
    for name in options.sections:
        began = time.monotonic()
        _, section = SECTIONS[name]
        records = results["sections"][name] = []
        for title, item in section(session):
            records += attempt(session, title, item, deadline)
            results["hardware"][name] = host | session.device
            if options.out:
                options.out.write_text(json.dumps(results, indent=1) + "\n")
        print(f"\n[{name}, {time.monotonic() - began:.0f} s] {section.__doc__}")
        print_table(records)
        if any("error" in record for record in records):
            failed.append(name)
    print("\n" + ", ".join(f"{name}: {value}" for name, value in (host | session.device).items()))
    if failed:
        print("FAILED:", *failed)
    return not failed


def earlier_results(out: Path | None) -> Record:
    """Also makes sure that the file can be written, before any time is spent."""
    results: Record = {"hardware": {}, "sections": {}}
    if out is None:
        return results
    try:
        if out.exists() and out.stat().st_size > 0:
            earlier = json.loads(out.read_text())
            results = {name: dict(earlier[name]) for name in results}
        out.parent.mkdir(parents=True, exist_ok=True)
        out.touch()
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"figures.py: {out} is not a file of figures to add to: {error!r}")
    return results


def main() -> int:
    options = read_options()
    if not (options.build / "tests").is_dir():
        sys.exit(f"figures.py: {options.build} is not a build with -DOSSL_GPU_TESTS=ON")
    results = earlier_results(options.out)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("figures.py: terminated"))
    with closing(Session(options)) as session:
        return 0 if measure(session, results) else 1


if __name__ == "__main__":
    sys.exit(main())
