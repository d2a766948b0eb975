"""AES-256-CTR through OpenSSL and in shared buffers. Every rate is in GB/s."""

import os
import time
from functools import partial

from rig import openssl_speed
from rig.programs import MeasurementError, Record, Rig

from sections.session import Items, Session, medians, one_item, pick

KIB, MIB = 1 << 10, 1 << 20


def device_bytes(session: Session) -> int:
    return int(session.serve()["aes_bytes"])


def compare(
    session: Session, rig: Rig, seconds: float, size: int, processes: int = 1
) -> list[Record]:
    """`on_device` is the service's count of bytes over speed's own."""
    offload, runs = session.options.offload, []
    for _ in range(session.options.repeats):
        before = device_bytes(session)
        theirs, _ = openssl_speed.aes(rig, "none", size, seconds, processes)
        ours, done = openssl_speed.aes(rig, offload, size, seconds, processes)
        share = (device_bytes(session) - before) / done
        runs.append({"default": theirs, offload: ours, "ratio": ours / theirs, "on_device": share})
    record = {"bytes": size, "processes": processes} | medians(runs)
    if rig is session.rig and size >= 16 * KIB and record["on_device"] == 0:
        record["error"] = "the device did nothing"
    return [record]


def aes_streams(session: Session) -> Items:
    """openssl speed -evp aes-256-ctr, beside the default provider"""
    # Longer, because each measurement includes connecting to the service.
    served = partial(compare, session, session.rig, 3 * session.options.seconds)
    for size in (16, KIB, 16 * KIB, 64 * MIB):
        yield f"{size} bytes", partial(served, size)
    yield "-multi", partial(served, 16 * KIB, len(os.sched_getaffinity(0)))


def aes_unserved(session: Session) -> Items:
    """The same with no service, as on a machine without a GPU"""
    unserved = partial(compare, session, session.unserved_rig(), session.options.seconds)
    for size in (16, KIB, 16 * KIB):
        yield f"{size} bytes", partial(unserved, size)


@one_item
def aes_buffers(session: Session) -> list[Record]:
    """ossl-gpu bench --operation aes, which includes shared buffers"""
    options = session.options
    session.serve()
    times = {"seconds": options.seconds, "warm_up": options.warm_up / 2}
    rows = session.rig.bench("--no-baseline", operation="aes", offload=options.offload, **times)
    kept = ("memory", "bytes", "threads", "gb_per_s", "device_share", "error")
    return [pick(row, *kept) for row in rows]


def signing(session: Session) -> list[Record]:
    before, began = device_bytes(session), time.monotonic()
    (row,) = session.rig.bench(
        "--no-baseline", bits=2048, concurrency=64, processes=2, seconds=3 * session.options.seconds
    )
    rate = (device_bytes(session) - before) / (time.monotonic() - began) / 1e9
    return [{"aes": rate} | pick(row, "concurrency", "rate", "p50_ms", "p99_ms", "error")]


def signing_beside_aes(session: Session) -> list[Record]:
    """Half of the cores take keystream as fast as it comes."""
    patience = session.rig.patience
    load = openssl_speed.aes_arguments(16 * KIB, int(patience), len(session.load_cores))
    before = device_bytes(session)
    deadline = time.monotonic() + patience
    with openssl_speed.running(session.rig, "always", load):
        while device_bytes(session) < before + 64 * MIB:
            if time.monotonic() > deadline:
                raise MeasurementError("the AES load did not reach the device")
        return signing(session)


def aes_and_rsa(session: Session) -> Items:
    """RSA-2048 signatures, alone and while AES saturates the bus"""
    yield "alone", partial(signing, session)
    yield "beside AES", partial(signing_beside_aes, session)


SECTIONS = [aes_streams, aes_unserved, aes_buffers, aes_and_rsa]
