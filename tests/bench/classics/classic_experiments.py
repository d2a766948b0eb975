"""The experiments. Each gives the rows of one table, and ends with the product's own figure."""

import filecmp
import json
import os
import subprocess
import sys
import time
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from bench_rig import MeasurementError, Record, Rig, Service
from figure_sections import succeeded

MESSAGES = 1 << 20
OAEP_BYTES = 66


def with_columns(rows: list[tuple[Record, str, float]]) -> list[Record]:
    """Gathers (what names a row, column, value) into rows, in order of first appearance."""
    table: dict[str, Record] = {}
    for names, column, value in rows:
        table.setdefault(repr(names), dict(names))[column] = value
    return list(table.values())


def require_same(original: Path, recovered: Path) -> None:
    filecmp.clear_cache()
    if not filecmp.cmp(original, recovered, shallow=False):
        raise MeasurementError("decryption did not give the file back")
    recovered.unlink()


class Experiments:
    def __init__(self, options: Namespace) -> None:
        self.options = options
        self.rig = Rig(options.build.resolve(), options.patience)
        self.backend = options.backends[-1]
        self.service = Service(self.rig, self.backend)
        self.device: Record = {}

    def make(self, target: str) -> None:
        if self.options.prebuilt:
            return
        print(f"Making {target} ...", file=sys.stderr)
        command = ["cmake", "--build", str(self.rig.build), "--target", target]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode != 0:
            hint = " (it needs a build with CUDA)" if target == "classics_variants" else ""
            log = (result.stdout + result.stderr)[-400:]
            raise MeasurementError(f"cannot make {target}{hint}: {log!r}")

    def run(self, *command: object, offload: str = "never") -> str:
        result = subprocess.run(
            list(map(str, command)),
            env=self.rig.environment(offload),
            capture_output=True,
            text=True,
            timeout=self.rig.patience,
        )
        if result.returncode != 0:
            log = (result.stderr or result.stdout)[-400:]
            raise MeasurementError(f"{command[0]}: status {result.returncode}: {log!r}")
        return result.stdout

    def milliseconds(self, *command: object, offload: str = "never") -> float:
        began = time.monotonic()
        self.run(*command, offload=offload)
        return (time.monotonic() - began) * 1e3

    def records(self, program: str, *arguments: object) -> list[Record]:
        self.make(program)
        output = self.run(self.rig.build / "tests/bin" / program, *arguments)
        return [json.loads(line) for line in output.splitlines()]

    def product(self, backend: str, *cases: str) -> list[Record]:
        arguments = ["--json", "--backend", backend, "--seconds", self.options.seconds]
        records = self.records("backend_bench", *arguments, *cases)
        self.device = {"device": records[0]["device"]}
        return records

    def encryptions(self) -> list[Record]:
        """Sakai, Nakano and Ito: ms for 1,048,576 RSA encryptions, by threads per block"""
        table = with_columns(
            [
                (
                    {"bits": t["size"], "variant": t["variant"]},
                    str(t["threads"]),
                    t["seconds"] * 1e3,
                )
                for t in self.records("classics_variants", "encryptions")
            ]
        )
        for bits, record in zip(
            (1024, 2048), self.product(self.backend, "public:1024", "public:2048"), strict=True
        ):
            taken = MESSAGES / record["rate"] * 1e3
            table.append({"bits": bits, "variant": "ossl-gpu", "host to host": taken})
        return table

    def decryption(self) -> list[Record]:
        """One RSA-2048 decryption, by forms of parallelism"""
        times = {
            t["variant"]: t["seconds"] for t in self.records("classics_variants", "decryption")
        }
        times["ossl-gpu"] = self.product(self.backend, "private:2048:depth=1")[0]["alone_us"] / 1e6
        return [
            {"parallelism": name, "ms": seconds * 1e3, "gain": times["none"] / seconds}
            for name, seconds in times.items()
        ]

    def cipher(self) -> list[Record]:
        """Koyanagawa and Yoshida: AES-256-CTR on 64 MiB of device memory, Gbit/s"""
        return with_columns(
            [
                (
                    {"blocks": t["blocks"], "threads": t["threads"]} if t["blocks"] else {},
                    t["variant"],
                    t["size"] * 8 / t["seconds"] / 1e9,
                )
                for t in self.records("classics_variants", "cipher")
            ]
        )

    def batches(self) -> list[Record]:
        """Mahajan and Singh: RSA-2048 private operations a second, by how many are outstanding"""
        depths = self.options.depths
        busy = [min(depth, len(os.sched_getaffinity(0))) for depth in depths]
        cores = sorted(set(busy))
        choices = {"bits": 2048, "offload": "none", "concurrency": cores, "processes": cores[-1]}
        rows = self.rig.bench(
            "--no-baseline", **choices, seconds=self.options.seconds, warm_up=0.05
        )
        cpu = {row["concurrency"]: row["rate"] for row in succeeded(rows)}

        table: list[Record] = [
            {"batch": depth, "cpu": cpu[count]} for depth, count in zip(depths, busy, strict=True)
        ]
        cases = [f"private:2048:depth={depth}" for depth in depths]
        for backend in self.options.backends:
            for row, record in zip(table, self.product(backend, *cases), strict=True):
                row[backend] = record["rate"]
                if "cuda" in row and "opencl" in row:
                    row["cuda/opencl"] = row["cuda"] / row["opencl"]
        return table

    def time_pmkrsa(self, action: str, bits: int, source: Path, out: Path, offload: str) -> float:
        """On the device, both roots or powers of every chunk must show in the counters."""
        kind = "public" if action == "encrypt" else "private"
        keys = self.rig.build / f"tests/bench/classics/{kind}-{bits}.pem"
        command = [self.rig.build / "pmkrsa", action, "--key", keys, "--in", source, "--out", out]
        status = self.service.require_ready()
        self.device = {"device": status["device"]}
        taken = self.milliseconds(*command, offload=offload)

        counted = self.rig.status()[f"rsa_{kind}_ops"] - status[f"rsa_{kind}_ops"]
        plain = source if action == "encrypt" else out
        needed = 2 * plain.stat().st_size // (bits // 8 - OAEP_BYTES)
        if counted < needed if offload == "always" else counted > 0:
            raise MeasurementError(f"with offload {offload}, the device did {counted} of {needed}")
        return taken

    def pmkrsa(self) -> list[Record]:
        """Liu, Tsang and Deng: ms for a whole pmkrsa command on a small file, with 16 keys"""
        table = []
        with TemporaryDirectory() as folder:
            plain, by_cpu, by_gpu, back = (Path(folder, name) for name in "abcd")
            plain.write_bytes(os.urandom(self.options.kilobytes * 1000))
            for bits in self.options.bits:
                self.make(f"classics_keys_{bits}")
                row: Record = {"bits": bits}
                row["cpu encrypt"] = self.time_pmkrsa("encrypt", bits, plain, by_cpu, "never")
                row["gpu encrypt"] = self.time_pmkrsa("encrypt", bits, plain, by_gpu, "always")
                # The CPU path is OpenSSL's, and each side opens the other's file.
                row["cpu decrypt"] = self.time_pmkrsa("decrypt", bits, by_gpu, back, "never")
                require_same(plain, back)
                row["gpu decrypt"] = self.time_pmkrsa("decrypt", bits, by_cpu, back, "always")
                require_same(plain, back)
                table.append(row)
        return table

    def files(self) -> list[Record]:
        """Liu, Tsang and Deng: ms for openssl enc -aes-256-cbc, and for pmkrsa with 2048 bits"""
        self.make("classics_keys_2048")
        cbc = ["openssl", "enc", "-aes-256-cbc", "-K", os.urandom(32).hex(), "-iv", "00" * 16]
        table = []
        for megabytes in self.options.megabytes:
            with TemporaryDirectory() as folder:
                plain, by_aes, by_rsa, back = (Path(folder, name) for name in "abcd")
                plain.write_bytes(os.urandom(megabytes * 1000 * 1000))
                row: Record = {"MB": megabytes}
                row["aes encrypt"] = self.milliseconds(*cbc, "-in", plain, "-out", by_aes)
                row["aes decrypt"] = self.milliseconds(*cbc, "-d", "-in", by_aes, "-out", back)
                require_same(plain, back)
                row["pmkrsa encrypt"] = self.time_pmkrsa("encrypt", 2048, plain, by_rsa, "always")
                row["pmkrsa decrypt"] = self.time_pmkrsa("decrypt", 2048, by_rsa, back, "always")
                require_same(plain, back)
                table.append(row)
        return table
