#!/usr/bin/env python3
"""Measures libosslgpu's RSA calls and pmkrsa against a private service."""

import argparse
import filecmp
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench_rig import MeasurementError, Rig, Service

OAEP_OVERHEAD = 66
LEAST_DEVICE_SHARE = 0.9


def device_operations(rig: Rig) -> int:
    status = rig.status()
    return int(status["rsa_private_ops"] + status["rsa_public_ops"])


def run_pmkrsa(rig: Rig, *arguments: object) -> tuple[float, float, float]:
    """Seconds from start to exit, seconds of CPU, and the most MiB of memory."""
    started = time.monotonic()
    command = [str(rig.build / "pmkrsa"), *map(str, arguments)]
    with subprocess.Popen(command, env=rig.environment()) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise MeasurementError(f"pmkrsa {arguments[0]} failed")
    return time.monotonic() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def measure_pmkrsa(rig: Rig, folder: Path, options: argparse.Namespace) -> None:
    private, public, plain, sealed, opened = (folder / name for name in "kpfgh")
    operations = 2 * options.megabytes * 10**6 / (options.bits // 8 - OAEP_OVERHEAD)
    with plain.open("wb") as file:
        for _ in range(options.megabytes):
            file.write(os.urandom(10**6))
    seconds, _, _ = run_pmkrsa(
        rig, "keygen", "--bits", options.bits, "--out", private, "--pubout", public
    )
    print(f"keygen  {seconds:.3f} s")
    for action, key, source, target in [
        ("encrypt", public, plain, sealed),
        ("decrypt", private, sealed, opened),
    ]:
        runs = []
        before = device_operations(rig)
        for _ in range(options.repeats):
            target.unlink(missing_ok=True)
            runs.append(run_pmkrsa(rig, action, "--key", key, "--in", source, "--out", target))
        share = (device_operations(rig) - before) / operations / options.repeats
        seconds, cpu, memory = map(statistics.median, zip(*runs, strict=True))
        each = ", ".join(f"{run[0]:.3f}" for run in runs)
        print(
            f"{action} {seconds:.3f} s ({each}), {cpu:.1f} s of CPU, {memory:.0f} MiB,"
            f" {share:.2%} on the device"
        )
        if share < LEAST_DEVICE_SHARE:
            raise MeasurementError("the CPU did over a tenth of the work")
    if not filecmp.cmp(plain, opened, shallow=False):
        raise MeasurementError("the file did not come back unchanged")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--bits", type=int, default=2048)
    parser.add_argument("--messages", type=int, default=1 << 20, help="0 skips the library")
    parser.add_argument("--megabytes", type=int, default=100, help="0 skips pmkrsa")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", help="where the files go")
    options = parser.parse_args()

    rig = Rig(options.build.resolve(), patience=600)
    service = Service(rig, options.backend)
    try:
        print(service.require_ready()["device"], flush=True)
        if options.megabytes > 0:
            with tempfile.TemporaryDirectory(dir=options.folder) as folder:
                measure_pmkrsa(rig, Path(folder), options)
        if options.messages > 0:
            result = rig.run("tests/bin/batch_bench", options.messages, options.bits)
            print(result.stdout, end="")
            if result.returncode != 0:
                raise MeasurementError(result.stderr)
    except MeasurementError as error:
        sys.exit(str(error))
    finally:
        service.stop()


if __name__ == "__main__":
    main()
