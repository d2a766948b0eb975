#!/usr/bin/env python3
"""Measures the AES figures with the real `openssl speed`, each beside the default provider.

Every rate is in GB/s of wall time. `on_device` is the service's count over speed's own.
"""

import argparse
import json
import os
import re
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import openssl_speed
from bench_rig import MeasurementError, Record, Rig, Service, private_socket
from figure_sections import Items
from figures import attempt, describe_host, print_table

KIB, MIB = 1 << 10, 1 << 20
BEGINS = re.compile(r"\+DT:")
ENDS = re.compile(r"\+R:(\d+):AES-256-CTR:([\d.]+)")


def arguments(size: int, seconds: int, processes: int) -> list[str]:
    multi = ["-multi", str(processes)] if processes > 1 else []
    return [*multi, "-seconds", str(seconds), "-bytes", str(size), "-evp", "aes-256-ctr"]


def speed(rig: Rig, offload: str, size: int, seconds: float, processes: int) -> tuple[float, int]:
    """The rate and the bytes done. One process is stopped early; -multi takes whole seconds."""
    log = ""
    limit = int(seconds) + 2 if processes == 1 else max(round(seconds), 1)
    with openssl_speed.running(rig, offload, arguments(size, limit, processes)) as (pid, lines):
        for line in lines:
            log += line
            if processes == 1 and BEGINS.search(line):
                time.sleep(seconds)
                os.kill(pid, signal.SIGALRM)
    results = [(int(count) * size, float(taken)) for count, taken in ENDS.findall(log)]
    if len(results) != processes:
        raise openssl_speed.incomplete(log)
    return sum(done / taken for done, taken in results) / 1e9, sum(done for done, _ in results)


class AesSections:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.rig = Rig(options.build.resolve(), options.patience)
        self.service = Service(self.rig, options.backend)

    def device_bytes(self) -> int:
        return int(self.service.require_ready()["aes_bytes"])

    def compare(self, size: int, processes: int = 1, served: bool = True) -> list[Record]:
        rig = self.rig if served else Rig(self.rig.build, self.rig.patience, private_socket())
        offload, seconds = self.options.offload, self.options.seconds
        theirs, ours, shares = [], [], []
        for _ in range(self.options.repeats):
            before = self.device_bytes()
            theirs.append(speed(rig, "none", size, seconds, processes)[0])
            rate, done = speed(rig, offload, size, seconds, processes)
            ours.append(rate)
            shares.append((self.device_bytes() - before) / done)
        record: Record = {"bytes": size, "processes": processes, "default": median(theirs)}
        record[offload] = median(ours)
        record["ratio"] = median(a / b for a, b in zip(ours, theirs, strict=True))
        record["on_device"] = median(shares)
        if served and size >= 16 * KIB and record["on_device"] == 0:
            record["error"] = "the device did nothing"
        return [record]

    def streams(self) -> Items:
        """openssl speed -evp aes-256-ctr"""
        for size in (16, KIB, 4 * KIB, 16 * KIB, 64 * MIB):
            yield f"{size} bytes", partial(self.compare, size)
        yield "-multi", partial(self.compare, 16 * KIB, self.options.multi)

    def unserved(self) -> Items:
        """The same with no service, as on a machine without a GPU"""
        for size in (16, KIB, 16 * KIB):
            yield f"{size} bytes", partial(self.compare, size, served=False)

    def bench(self) -> Items:
        """ossl-gpu bench --operation aes, which includes shared buffers"""

        def rows() -> list[Record]:
            self.service.require_ready()
            options = self.options
            return self.rig.bench(
                operation="aes", offload=options.offload, seconds=options.seconds, warm_up=0.2
            )

        yield "ossl-gpu bench", rows

    @contextmanager
    def saturating(self) -> Iterator[None]:
        """Half of --multi's processes take keystream as fast as it comes."""
        load = arguments(16 * KIB, int(self.options.patience), max(self.options.multi // 2, 1))
        before = self.device_bytes()
        deadline = time.monotonic() + self.options.patience
        with openssl_speed.running(self.rig, "always", load):
            while self.device_bytes() < before + 64 * MIB:
                if time.monotonic() > deadline:
                    raise MeasurementError("the AES load did not reach the device")
            yield

    def signing(self) -> Record:
        began, before = time.monotonic(), self.device_bytes()
        (row,) = self.rig.bench(
            "--no-baseline", bits=2048, concurrency=64, processes=2, seconds=self.options.seconds
        )
        rate = (self.device_bytes() - before) / (time.monotonic() - began) / 1e9
        kept = ("concurrency", "rate", "p50_ms", "p99_ms", "error")
        return {"aes": rate} | {name: row[name] for name in kept if name in row}

    def rsa(self) -> Items:
        """RSA-2048 signatures, alone and while AES saturates the bus"""

        def beside_aes() -> list[Record]:
            with self.saturating():
                return [self.signing()]

        yield "alone", lambda: [self.signing()]
        yield "beside AES", beside_aes


SECTIONS = {
    "streams": AesSections.streams,
    "unserved": AesSections.unserved,
    "bench": AesSections.bench,
    "rsa": AesSections.rsa,
}


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--build", type=Path, default=Path(__file__).resolve().parents[2] / "build", help="folder")
    add("--out", type=argparse.FileType("w"), help="also write the figures to this JSON file")
    add("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS), help="what to measure")
    add("--backend", choices=["auto", "cuda", "opencl"], default="auto", help="for the service")
    add("--offload", choices=["auto", "always"], default="auto", help="for the provider")
    add("--seconds", type=float, default=2, help="one measurement, connecting included")
    add("--repeats", type=int, default=3, help="interleaved with the default provider's")
    add("--multi", type=int, default=16, help="processes")
    add("--patience", type=float, default=60, help="seconds that one program may take")
    return parser.parse_args()


def main() -> int:
    options = read_options()
    sections = AesSections(options)
    results: dict[str, list[Record]] = {name: [] for name in options.sections}
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("aes_figures.py: terminated"))
    try:
        hardware = describe_host() | {"device": sections.service.require_ready()["device"]}
        for name, records in results.items():
            for title, item in SECTIONS[name](sections):
                records += attempt(title, item, float("inf"))
            print(f"\n[{name}] {SECTIONS[name].__doc__}")
            print_table(records)
    except MeasurementError as error:
        sys.exit(f"aes_figures.py: {error}")
    finally:
        sections.service.stop()
    print("\n" + ", ".join(f"{name}: {value}" for name, value in hardware.items()))
    if options.out is not None:
        json.dump({"hardware": hardware, "sections": results}, options.out, indent=1)
    return int(any("error" in record for records in results.values() for record in records))


if __name__ == "__main__":
    sys.exit(main())
