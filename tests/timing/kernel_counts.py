#!/usr/bin/env python3
"""Has Nsight Compute count the CUDA kernels' instructions and bank conflicts, secret by secret.

The counts must be equal, and must differ for a leaky variant.
"""

import argparse
import csv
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

Counts = tuple[int, ...]


def read_counts(report: str) -> list[Counts]:
    """For each launch: instructions, passes through shared memory, and passes due to conflicts."""
    table = csv.DictReader(line for line in report.splitlines() if line.startswith('"'))
    launches = (row for row in table if row["ID"])
    numbers = ([round(float(row[name].replace(",", ""))) for name in METRICS] for row in launches)
    return [(instructions, passes, passes - ideal) for instructions, passes, ideal in numbers]


def by_kernel(labels: str, counts: list[Counts]) -> dict[str, dict[str, Counts]]:
    kernels: dict[str, dict[str, Counts]] = {}
    for label, launch in zip(labels.splitlines(), counts, strict=True):
        kernel, secret = label.split("\t")
        kernels.setdefault(kernel, {})[secret] = launch
    return kernels


def verdict(secrets: dict[str, Counts]) -> str:
    honest = {counts for secret, counts in secrets.items() if secret != LEAKY}
    if len(honest) > 1:
        return "LEAKS"
    return "PLANTED LEAK MISSED" if secrets[LEAKY] in honest else "equal"


def profile(build: Path, bits: list[int], report: Path) -> str:
    command = ["ncu", "--clock-control", "none", "--metrics", ",".join(METRICS)]
    command += ["--kernel-name", "regex:^(?!copy_key)", "--csv", "--page", "raw"]
    command += ["--print-units", "base", "--log-file", str(report)]
    command += [str(build / "tests/bin/timing_launches"), "cuda", *map(str, bits)]
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if result.returncode != 0:
        sys.exit(f"kernel_counts.py: ncu failed:\n{report.read_text()}")
    return result.stdout


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--build", type=Path, default=Path(__file__).resolve().parents[2] / "build", help="folder")
    add("--bits", type=int, nargs="+", default=[1024, 2048, 3072, 4096], help="of the RSA keys")
    add("--report", type=Path, help="where to keep the profiler's output")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        report = options.report or Path(folder, "report.csv")
        try:
            labels = profile(options.build, options.bits, report)
            kernels = by_kernel(labels, read_counts(report.read_text()))
        except (OSError, KeyError, ValueError) as error:
            sys.exit(f"kernel_counts.py: no counts from ncu: {error!r}")

    row = "{:22} {:8} {:>13} {:>14} {:>10}  {}"
    print(row.format("kernel", "secret", "instructions", "shared passes", "conflicts", ""))
    for kernel, secrets in kernels.items():
        for secret, counts in secrets.items():
            print(row.format(kernel, secret, *counts, verdict(secrets) * (secret == LEAKY)))
    return 0 if {verdict(secrets) for secrets in kernels.values()} == {"equal"} else 1


if __name__ == "__main__":
    sys.exit(main())
