"""The experiments of docs/experiments.md. Each table ends with the product's own figure."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from rig.file_commands import pmkrsa, require_same, timed, write_random
from rig.programs import MeasurementError, Record

from sections.backends import backend_bench
from sections.session import AddOption, Items, Session, one_item, positive, succeeded

MESSAGES = 1 << 20
KEY_BITS = [2048, 3072, 4096, 6144, 8192]


def add_options(add: AddOption) -> None:
    add("--depths", type=positive, nargs="+", default=[1, 16, 256, 4096, 65536], help="for batches")
    add("--set-bits", type=int, nargs="+", choices=KEY_BITS, default=KEY_BITS, help="for key-sizes")
    add("--kilobytes", type=positive, default=100, help="for key-sizes")
    add("--megabytes", type=float, nargs="+", default=[1, 10, 100], help="for files")


def with_columns(rows: list[tuple[Record, str, float]]) -> list[Record]:
    """Gathers (what names a row, column, value) into rows, in order of first appearance."""
    table: dict[str, Record] = {}
    for names, column, value in rows:
        table.setdefault(repr(names), dict(names))[column] = value
    return list(table.values())


def make(session: Session, target: str) -> None:
    """The slow variants and the longer keys are left out of an ordinary build."""
    if session.options.prebuilt:
        return
    print(f"Making {target} ...", file=sys.stderr)
    command = ["cmake", "--build", str(session.rig.build), "--target", target]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        hint = " (it needs a build with CUDA)" if target == "classics_variants" else ""
        log = (result.stdout + result.stderr)[-400:]
        raise MeasurementError(f"cannot make {target}{hint}: {log!r}")


def variants(session: Session, experiment: str) -> list[Record]:
    make(session, "classics_variants")
    session.service.stop()
    return session.rig.records("classics_variants", experiment)


def product(session: Session, backend: str, *cases: str) -> list[Record]:
    return succeeded(backend_bench(session, backend, session.options.seconds / 2, *cases))


@one_item
def encryptions(session: Session) -> list[Record]:
    """Sakai, Nakano and Ito: ms for 1,048,576 RSA encryptions, by threads per block"""
    table = with_columns(
        [
            (
                {"bits": t["size"], "variant": t["variant"]},
                str(t["threads"]),
                t["seconds"] * 1e3,
            )
            for t in variants(session, "encryptions")
        ]
    )
    for bits, record in zip(
        (1024, 2048),
        product(session, session.options.backend, "public:1024", "public:2048"),
        strict=True,
    ):
        taken = MESSAGES / record["rate"] * 1e3
        table.append({"bits": bits, "variant": "ossl-gpu", "host to host": taken})
    return table


@one_item
def decryption(session: Session) -> list[Record]:
    """One RSA-2048 decryption, by forms of parallelism"""
    times = {t["variant"]: t["seconds"] for t in variants(session, "decryption")}
    times["ossl-gpu"] = (
        product(session, session.options.backend, "private:2048:depth=1")[0]["alone_us"] / 1e6
    )
    return [
        {"parallelism": name, "ms": seconds * 1e3, "gain": times["none"] / seconds}
        for name, seconds in times.items()
    ]


@one_item
def cipher(session: Session) -> list[Record]:
    """Koyanagawa and Yoshida: AES-256-CTR on 64 MiB of device memory, Gbit/s"""
    return with_columns(
        [
            (
                {"blocks": t["blocks"], "threads": t["threads"]} if t["blocks"] else {},
                t["variant"],
                t["size"] * 8 / t["seconds"] / 1e9,
            )
            for t in variants(session, "cipher")
        ]
    )


@one_item
def batches(session: Session) -> list[Record]:
    """Mahajan and Singh: RSA-2048 private operations a second, by how many are outstanding"""
    depths = session.options.depths
    busy = [min(depth, len(os.sched_getaffinity(0))) for depth in depths]
    cores = sorted(set(busy))
    choices = {"bits": 2048, "offload": "none", "concurrency": cores, "processes": cores[-1]}
    rows = session.rig.bench(
        "--no-baseline", **choices, seconds=session.options.seconds, warm_up=0.05
    )
    cpu = {row["concurrency"]: row["rate"] for row in succeeded(rows)}

    table: list[Record] = [
        {"batch": depth, "cpu": cpu[count]} for depth, count in zip(depths, busy, strict=True)
    ]
    cases = [f"private:2048:depth={depth}" for depth in depths]
    for backend in session.backends:
        for row, record in zip(table, product(session, backend, *cases), strict=True):
            row[backend] = record["rate"]
            if "cuda" in row and "opencl" in row:
                row["cuda/opencl"] = row["cuda"] / row["opencl"]
    return table


def pmkrsa_ms(
    session: Session, bits: int, action: str, source: Path, out: Path, offload: str = "always"
) -> float:
    kind = "public" if action == "encrypt" else "private"
    keys = session.rig.build / f"tests/bench/classics/{kind}-{bits}.pem"
    session.serve()
    return 1e3 * pmkrsa(session.rig, action, keys, bits, source, out, offload)["seconds"]


def small_file(session: Session, bits: int) -> list[Record]:
    make(session, f"classics_keys_{bits}")
    milliseconds = partial(pmkrsa_ms, session, bits)
    with session.files(4) as (plain, by_cpu, by_gpu, back):
        write_random(plain, session.options.kilobytes * 1000)
        row: Record = {"bits": bits}
        row["cpu encrypt"] = milliseconds("encrypt", plain, by_cpu, "never")
        row["gpu encrypt"] = milliseconds("encrypt", plain, by_gpu)
        # The CPU path is OpenSSL's, and each side opens the other's file.
        row["cpu decrypt"] = milliseconds("decrypt", by_gpu, back, "never")
        require_same(plain, back)
        row["gpu decrypt"] = milliseconds("decrypt", by_cpu, back)
        require_same(plain, back)
    return [row]


def key_sizes(session: Session) -> Items:
    """Liu, Tsang and Deng: ms for a whole pmkrsa command on a small file, with 16 keys"""
    for bits in session.options.set_bits:
        yield f"{bits} bits", partial(small_file, session, bits)


def large_file(session: Session, megabytes: float) -> list[Record]:
    def cbc_ms(*arguments: object) -> float:
        command = ["openssl", "enc", "-aes-256-cbc", "-K", "5a" * 32, "-iv", "00" * 16, *arguments]
        return 1e3 * timed(session.rig, command)["seconds"]

    make(session, "classics_keys_2048")
    with session.files(4) as (plain, by_aes, by_rsa, back):
        write_random(plain, int(megabytes * 1e6))
        row: Record = {"MB": megabytes}
        row["aes encrypt"] = cbc_ms("-in", plain, "-out", by_aes)
        row["aes decrypt"] = cbc_ms("-d", "-in", by_aes, "-out", back)
        require_same(plain, back)
        row["pmkrsa encrypt"] = pmkrsa_ms(session, 2048, "encrypt", plain, by_rsa)
        row["pmkrsa decrypt"] = pmkrsa_ms(session, 2048, "decrypt", by_rsa, back)
        require_same(plain, back)
    return [row]


def files(session: Session) -> Items:
    """Liu, Tsang and Deng: ms for openssl enc -aes-256-cbc, and for pmkrsa with 2048 bits"""
    for megabytes in session.options.megabytes:
        yield f"{megabytes} MB", partial(large_file, session, megabytes)


SECTIONS = [key_sizes, files, encryptions, decryption, cipher, batches]
