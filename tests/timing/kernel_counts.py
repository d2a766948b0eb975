#!/usr/bin/env python3
"""Has Nsight Compute count the CUDA kernels' instructions and bank conflicts, secret by secret.

The counts must be equal, and must differ for a leaky variant. A second pass makes Hopper use the
large-batch kernels of other cards.
"""

import argparse
import csv
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

INSTRUCTIONS = "smsp__inst_executed.sum"
# Counted from each access's addresses. The hardware's own counter of conflicts also takes in
# collisions with other traffic, and so varies between runs.
PASSES, IDEAL_PASSES = "memory_l1_wavefronts_shared", "memory_l1_wavefronts_shared_ideal"
METRICS = INSTRUCTIONS, PASSES, IDEAL_PASSES
LEAKY = "leaky"
PORTABLE = "OSSL_GPU_CUDA_PORTABLE"
# What the profiler's name for each of the backend's kernels contains.
FUNCTIONS = {
    "keyed": "KeyedChains",
    "small-batch": "PairedChains",
    "warpgroup": "WarpgroupEngine",
    "one-key": "OneKeyEngine",
    "quad": "QuadEngine",
    "split": "SplitEngine.*SlidingWindow",
    "aes": "aes_ctr",
}
# The backend launches these by itself, so no label stands for them.
UNLABELLED = "copy_key|echo"

Counts = tuple[int, ...]
Launch = tuple[str, Counts]
# By work and kernel, and then by secret.
Table = dict[tuple[str, str], dict[str, Counts]]


def read_launches(report: str) -> list[Launch]:
    """Each one's function; its instructions, passes through shared memory, and conflicts."""
    launches: list[Launch] = []
    for row in csv.DictReader(line for line in report.splitlines() if line.startswith('"')):
        if row["ID"]:
            instructions, passes, ideal = (round(float(row[m].replace(",", ""))) for m in METRICS)
            launches.append((row["Kernel Name"], (instructions, passes, passes - ideal)))
    return launches


def by_kernel(labels: str, launches: list[Launch]) -> Table:
    kernels: Table = {}
    for label, (function, counts) in zip(labels.splitlines(), launches, strict=True):
        work, kernel, secret = label.split("\t")
        if not re.search(FUNCTIONS[kernel], function):
            raise ValueError(f"{function} ran in place of the {kernel} kernel")
        kernels.setdefault((work, kernel), {})[secret] = counts
    return kernels


def verdict(secrets: dict[str, Counts]) -> str:
    honest = {counts for secret, counts in secrets.items() if secret != LEAKY}
    if len(honest) > 1:
        return "LEAKS"
    return "PLANTED LEAK MISSED" if secrets[LEAKY] in honest else "equal"


def profile(build: Path, bits: list[int], report: Path, portable: bool) -> Table:
    command = ["ncu", "--clock-control", "none", "--metrics", ",".join(METRICS)]
    command += ["--kernel-name", f"regex:^(?!{UNLABELLED})", "--csv", "--page", "raw"]
    command += [
        "--print-kernel-base",
        "mangled",
        "--print-units",
        "base",
        "--log-file",
        str(report),
    ]
    command += [str(build / "tests/bin/timing_launches"), "cuda", *map(str, bits)]
    environment = {name: value for name, value in os.environ.items() if name != PORTABLE}
    if portable:
        environment[PORTABLE] = "1"
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, env=environment)
    if result.returncode != 0:
        sys.exit(f"kernel_counts.py: ncu failed:\n{report.read_text()}")
    return by_kernel(result.stdout, read_launches(report.read_text()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--build", type=Path, default=Path(__file__).resolve().parents[2] / "build", help="folder")
    add("--bits", type=int, nargs="+", default=[1024, 2048, 3072, 4096], help="of the RSA keys")
    add("--report", type=Path, help="keeps ncu's output here, and in REPORT.portable")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        report = options.report or Path(folder, "report.csv")
        try:
            kernels = profile(options.build, options.bits, report, portable=False)
            others = profile(options.build, options.bits, Path(f"{report}.portable"), portable=True)
        except (OSError, KeyError, ValueError) as error:
            sys.exit(f"kernel_counts.py: no counts from ncu: {error!r}")

    kernels |= {row: secrets for row, secrets in others.items() if row not in kernels}
    line = "{:22} {:12} {:8} {:>13} {:>14} {:>10}  {}"
    print(line.format("work", "kernel", "secret", "instructions", "shared passes", "conflicts", ""))
    for row, secrets in kernels.items():
        for secret, counts in secrets.items():
            print(line.format(*row, secret, *counts, verdict(secrets) * (secret == LEAKY)))
    return 0 if {verdict(secrets) for secrets in kernels.values()} == {"equal"} else 1


if __name__ == "__main__":
    sys.exit(main())
