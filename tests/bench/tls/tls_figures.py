#!/usr/bin/env python3
"""Measures full TLS 1.3 handshakes with X25519 against real servers, and prints the table.

The server and ossl-gpud share one half of the cores, and the load comes from the other. `share` is
of the rate in the section's baseline row, in the same round. A row that its counters do not bear
out is marked FAILED.
"""

import argparse
import json
import math
import os
import resource
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from bench_rig import MeasurementError, Record, Rig, Service, pinned, split_cores
from figures import describe_host, print_table
from gpu_neighbour import Neighbour
from tls_clients import Load, verifying
from tls_servers import (
    ADMIT_WORKERS,
    Apache,
    BlockingNginx,
    EnabledNginx,
    Haproxy,
    Identity,
    Nginx,
    Python,
    Server,
)

SECTIONS = {
    "module": "nginx with the module, as ossl-gpu enable sets it up, against ECDSA",
    "haproxy": "HAProxy with ssl-mode-async, against ECDSA",
    "tuned": "nginx with openssl.cnf only and many workers, against ECDSA",
    "untuned": "nginx with one worker per core, against the same key without the provider",
    "light": "the same at a light load, with both servers running at once",
    "apache": "Apache, against the same key without the provider",
    "python": "Python's threaded server, likewise",
    "shared": "nginx with the module, likewise, beside a PyTorch process that keeps the GPU busy",
}
LEAST_BASELINE_BUSY = 0.95
LEAST_DEVICE_SHARE = 0.8


@dataclass(frozen=True)
class Case:
    server: type[Server]
    key: str
    workers: int
    provider: bool = False
    must_offload: bool = False
    rate: int = 0
    shares_gpu: bool = False


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--build", type=Path, default=Path(__file__).resolve().parents[3] / "build", help="folder")
    add("--out", type=Path, help="JSON file for the rows")
    add("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS), help="what to measure")
    add("--backend", choices=["auto", "cuda", "opencl"], default="auto", help="for the service")
    add("--wait", nargs="+", choices=["auto", "spin", "nap"], default=["auto"], help="likewise")
    add("--offload", choices=["auto", "always"], default="auto", help="for the provider")
    add("--bits", type=int, nargs="+", default=[2048, 4096], help="of the RSA keys")
    add("--seconds", type=float, default=3, help="one measurement")
    add("--warm-up", type=float, default=2, help="seconds before each")
    add("--repeats", type=int, choices=range(1, 10), default=3, help="of each; rows are medians")
    add("--connections", type=int, default=64, help="open at once, per core of the server")
    add("--workers", type=int, nargs="+", default=[8], help="per core, for tuned")
    add("--light-rate", type=int, default=50, help="handshakes a second")
    add("--light-seconds", type=float, default=30, help="one measurement at that rate")
    return parser.parse_args()


def idle_seconds(cores: list[int]) -> float:
    """The mean over these cores, since boot."""
    rows = {line.split()[0]: line.split() for line in Path("/proc/stat").read_text().splitlines()}
    ticks = [int(rows[f"cpu{core}"][4]) + int(rows[f"cpu{core}"][5]) for core in cores]
    return statistics.mean(ticks) / os.sysconf("SC_CLK_TCK")


class Bench:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options = options
        self.server_cores, self.load_cores = split_cores()
        self.rig = Rig(options.build.resolve(), patience=60)
        keys = "ecdsa", *(f"rsa:{bits}" for bits in options.bits)
        self.identities = {key: Identity.make(folder, key) for key in keys}
        self.service = Service(self.rig, options.backend)
        self.service_command = self.service.command + ADMIT_WORKERS
        self.neighbour: Neighbour | None = None

    def start_service(self, wait: str) -> Record:
        self.service.stop()
        self.service.command = [*pinned(self.server_cores), *self.service_command, "--wait", wait]
        return self.service.require_ready()

    def pairs(self, section: str) -> Iterator[tuple[Case, Case]]:
        """Each case with the provider, after the baseline that it is compared with."""
        cores = len(self.server_cores)
        for key in (f"rsa:{bits}" for bits in self.options.bits):
            ecdsa = Case(Haproxy if section == "haproxy" else BlockingNginx, "ecdsa", cores)
            offloaded = replace(ecdsa, key=key, provider=True, must_offload=True)
            if section == "module":
                yield ecdsa, replace(offloaded, server=EnabledNginx)
            elif section == "haproxy":
                yield ecdsa, offloaded
            elif section == "tuned":
                for workers in self.options.workers:
                    yield ecdsa, replace(offloaded, workers=workers * cores)
            elif section == "shared":
                shared = replace(offloaded, server=Nginx, shares_gpu=True)
                yield Case(BlockingNginx, key, cores, shares_gpu=True), shared
            else:
                stock = {
                    "untuned": Case(BlockingNginx, key, cores),
                    "light": Case(BlockingNginx, key, cores, rate=self.options.light_rate),
                    "apache": Case(Apache, key, 1),
                    "python": Case(Python, key, 1),
                }[section]
                yield stock, replace(stock, provider=True)

    def observe(self, server: Server, rate: int, neighbour: Neighbour | None) -> Record:
        connections = self.options.connections * len(self.server_cores)
        with (
            neighbour.working() if neighbour else nullcontext(),
            Load(server, connections, rate, self.load_cores) as load,
            verifying(server, 1 if rate else 0.02) as visits,
        ):
            time.sleep(self.options.warm_up)
            failures = load.period()["failures"]
            products = neighbour.products() if neighbour else 0
            first, began = self.rig.status(), time.monotonic()
            idle = idle_seconds(self.server_cores), idle_seconds(self.load_cores)
            failures += load.period()["failures"]
            time.sleep(self.options.light_seconds if rate else self.options.seconds)
            last, elapsed = self.rig.status(), time.monotonic() - began
            products = neighbour.products() - products if neighbour else 0
            server_idle = idle_seconds(self.server_cores) - idle[0]
            load_idle = idle_seconds(self.load_cores) - idle[1]
            period = load.period()
        if period["handshakes"] == 0:
            raise MeasurementError(f"no handshake succeeded: {server.log()[:400]}")
        per_second = period["handshakes"] / period["seconds"]
        signed = last["rsa_private_ops"] - first["rsa_private_ops"]
        return {
            "per_second": per_second,
            "p50_ms": period["p50_ms"],
            "p99_ms": period["p99_ms"],
            "on_device": signed / elapsed / per_second,
            "batch": signed / max(last["batches"] - first["batches"], 1),
            "server_busy": 1 - server_idle / elapsed,
            "load_busy": 1 - load_idle / elapsed,
            "verified": visits.verified,
            "failures": failures + period["failures"] + len(visits.errors),
        } | ({"neighbour_per_second": products / elapsed} if neighbour else {})

    def measure(self, case: Case) -> Record:
        offload = self.options.offload if case.provider else ""
        row: Record = {"key": case.key, "offload": offload or "-", "workers": case.workers}
        identity = self.identities[case.key]
        try:
            if case.shares_gpu:
                self.neighbour = self.neighbour or Neighbour()
            with case.server(
                self.rig, identity, offload, case.workers, self.server_cores
            ) as server:
                row |= self.observe(server, case.rate, self.neighbour if case.shares_gpu else None)
            if case.rate and not case.provider:
                # The counters meanwhile are those of the other server.
                del row["on_device"], row["batch"]
            judge(case, row)
        except (MeasurementError, OSError) as error:
            row["error"] = str(error)
        return row

    def sections(self, names: list[str]) -> dict[str, list[Record]]:
        """Cases take turns, so that the machine's drift falls on all of them alike.

        A light pair shares its turn, because its slowest handshakes are the machine's hiccups.
        """
        pairs = {name: list(self.pairs(name)) for name in names}
        runs: dict[Case, list[Record]] = {
            case: [] for name in names for pair in pairs[name] for case in pair
        }
        turns = [*((case,) for case in runs if not case.rate), *pairs.get("light", [])]
        with ThreadPoolExecutor(2) as pool:
            for turn in turns * self.options.repeats:
                for case, row in zip(turn, pool.map(self.measure, turn), strict=True):
                    runs[case].append(row)
        for baseline, case in chain(*pairs.values()):
            for reference, row in zip(runs[baseline], runs[case], strict=True):
                if "per_second" in row:
                    row["share"] = row["per_second"] / reference.get("per_second", math.nan)
                if "neighbour_per_second" in row:
                    alone = reference.get("neighbour_per_second", math.nan)
                    row["neighbour_keeps"] = row["neighbour_per_second"] / alone
        typical = {case: summarise(rows) for case, rows in runs.items()}
        return {
            name: [typical[case] for case in dict.fromkeys(chain(*pairs[name]))] for name in names
        }


def summarise(rows: list[Record]) -> Record:
    """The medians, and the range of the rates. One failed run fails the row."""
    summary = {name: value for row in rows for name, value in row.items()}
    if measured := [row for row in rows if "per_second" in row]:
        for name, value in measured[0].items():
            if isinstance(value, float):
                summary[name] = statistics.median(row[name] for row in measured)
        for name in "verified", "failures":
            summary[name] = sum(row[name] for row in measured)
        rates = [row["per_second"] for row in measured]
        summary["range"] = f"{min(rates):.0f}-{max(rates):.0f}"
    return summary


def judge(case: Case, row: Record) -> None:
    if row["failures"] or not row["verified"]:
        raise MeasurementError("handshakes failed")
    if case.must_offload and row["on_device"] < LEAST_DEVICE_SHARE:
        raise MeasurementError("the CPU made too many of the signatures")
    if not case.provider and row.get("on_device"):
        raise MeasurementError("the baseline used the device")
    if case.key == "ecdsa" and row["server_busy"] < LEAST_BASELINE_BUSY:
        raise MeasurementError("the load did not keep the server's cores busy")


def run(bench: Bench) -> bool:
    options = bench.options
    results: dict[str, list[Record]] = {}
    for wait in options.wait:
        device = bench.start_service(wait)["device"]
        if not results:
            # A virtual machine is slow on memory that it has not used yet, which would flatter
            # every share of the first baseline.
            bench.measure(replace(next(bench.pairs(options.sections[0]))[0], rate=0))
        for name, rows in bench.sections(options.sections).items():
            print(f"\n[{name}, --wait {wait}] {SECTIONS[name]}")
            results[f"{name}, --wait {wait}"] = rows
            print_table(rows)
    hardware = describe_host() | {"device": device, "cores": len(bench.server_cores)}
    print("\n" + ", ".join(f"{name}: {value}" for name, value in hardware.items()))
    if options.out:
        options.out.write_text(json.dumps({"hardware": hardware, "sections": results}, indent=1))
    return not any("error" in row for rows in results.values() for row in rows)


def main() -> int:
    options = read_options()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("tls_figures.py: terminated"))
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options, Path(folder))
        os.sched_setaffinity(0, bench.load_cores)
        try:
            return 0 if run(bench) else 1
        except (MeasurementError, OSError) as error:
            sys.exit(f"tls_figures.py: {error}")
        finally:
            bench.service.stop()
            if bench.neighbour:
                bench.neighbour.end()


if __name__ == "__main__":
    sys.exit(main())
