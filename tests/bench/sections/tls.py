"""Full TLS 1.3 handshakes with X25519 against real servers.

The server and ossl-gpud share one half of the cores, and the load comes from the other. `share` is
of the rate in the baseline's row, in the same round.
"""

import math
import os
import resource
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain
from pathlib import Path

from rig.gpu_neighbour import Neighbour
from rig.programs import MeasurementError, Record
from rig.tls_clients import Load, verifying
from rig.tls_servers import Apache, BlockingNginx, EnabledNginx, Haproxy, Identity, Nginx, Server

from sections.session import LEAST_DEVICE_SHARE, AddOption, Items, Session, medians, positive

LEAST_BASELINE_BUSY = 0.95
# With more callers than cores, each has little load of its own, and `auto` is slow to move.
CROWDED_WARM_UPS = 4


@dataclass(frozen=True)
class Case:
    server: type[Server]
    key: str
    workers: int
    provider: bool = False
    must_offload: bool = False
    rate: int = 0


# A baseline, and the case with the provider that is compared with it.
Pair = tuple[Case, Case]
identity = cache(Identity.make)


def add_options(add: AddOption) -> None:
    add("--tls-bits", type=positive, nargs="+", default=[2048, 4096], help="of the RSA keys")
    add("--tls-seconds", type=float, default=0.8, help="one measurement")
    add("--tls-warm-up", type=float, default=1, help="seconds before each")
    add("--connections", type=positive, default=64, help="open at once, per core of the server")
    add("--workers", type=positive, default=8, help="per core, for tuned")
    add("--light-rate", type=positive, default=50, help="handshakes a second")
    add("--light-seconds", type=float, default=8, help="one measurement at that rate")


def idle_seconds(cores: list[int]) -> float:
    """The mean over these cores, since boot."""
    rows = {line.split()[0]: line.split() for line in Path("/proc/stat").read_text().splitlines()}
    ticks = [int(rows[f"cpu{core}"][4]) + int(rows[f"cpu{core}"][5]) for core in cores]
    return statistics.mean(ticks) / os.sysconf("SC_CLK_TCK")


def observe(session: Session, server: Server, case: Case, neighbour: Neighbour | None) -> Record:
    options, rate = session.options, case.rate
    connections = options.connections * len(session.server_cores)
    is_crowded = case.server is Apache or case.workers > len(session.server_cores)
    with (
        neighbour.working() if neighbour else nullcontext(),
        Load(server, connections, rate, session.load_cores) as load,
        verifying(server, 1 if rate else 0.02) as visits,
    ):
        time.sleep(options.tls_warm_up * (CROWDED_WARM_UPS if is_crowded else 1))
        failures = load.period()["failures"]
        products = neighbour.products() if neighbour else 0
        first, began = session.rig.status(), time.monotonic()
        idle = idle_seconds(session.server_cores), idle_seconds(session.load_cores)
        failures += load.period()["failures"]
        time.sleep(options.light_seconds if rate else options.tls_seconds)
        last, elapsed = session.rig.status(), time.monotonic() - began
        products = neighbour.products() - products if neighbour else 0
        server_idle = idle_seconds(session.server_cores) - idle[0]
        load_idle = idle_seconds(session.load_cores) - idle[1]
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


def judge(case: Case, row: Record) -> None:
    if row["failures"] or not row["verified"]:
        raise MeasurementError("handshakes failed")
    if case.must_offload and row["on_device"] < LEAST_DEVICE_SHARE:
        raise MeasurementError("the CPU made too many of the signatures")
    if not case.provider and row.get("on_device"):
        raise MeasurementError("the baseline used the device")
    if case.key == "ecdsa" and row["server_busy"] < LEAST_BASELINE_BUSY:
        raise MeasurementError("the load did not keep the server's cores busy")


def measure(session: Session, neighbour: Neighbour | None, case: Case) -> Record:
    offload = session.options.offload if case.provider else ""
    row: Record = {"key": case.key, "offload": offload or "-", "workers": case.workers}
    certified = identity(session.folder, case.key)
    try:
        with case.server(
            session.rig, certified, offload, case.workers, session.server_cores
        ) as server:
            row |= observe(session, server, case, neighbour)
        if case.rate and not case.provider:
            # The counters meanwhile are those of the other server.
            del row["on_device"], row["batch"]
        judge(case, row)
    except (MeasurementError, OSError) as error:
        row["error"] = str(error)
    return row


def summarise(rows: list[Record]) -> Record:
    """The medians, and the range of the rates. One failed run fails the row."""
    summary = {name: value for row in rows for name, value in row.items()}
    if measured := [row for row in rows if "per_second" in row]:
        summary |= medians(measured)
        for name in "verified", "failures":
            summary[name] = sum(row[name] for row in measured)
        rates = [row["per_second"] for row in measured]
        summary["range"] = f"{min(rates):.0f}-{max(rates):.0f}"
    return summary


@contextmanager
def on_load_cores(session: Session) -> Iterator[None]:
    """Keeps the verifying client and the status queries off the server's cores."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, session.load_cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def compare(
    session: Session, pairs: list[Pair], rounds: int, neighbour: Neighbour | None = None
) -> list[Record]:
    """Cases take turns, so that the machine's drift falls on all of them alike.

    A light pair shares its turn, because its slowest handshakes are the machine's hiccups.
    """
    runs: dict[Case, list[Record]] = {case: [] for case in chain(*pairs)}
    first, _ = pairs[0]
    turns = [*pairs] if first.rate else [(case,) for case in runs]
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    for case in runs:
        identity(session.folder, case.key)
    session.serve(pinned=True)
    with on_load_cores(session), ThreadPoolExecutor(2) as pool:
        if not session.has_served_tls:
            # A virtual machine is slow on memory that it has not used yet, which would flatter
            # every share of the first baseline.
            measure(session, None, replace(first, rate=0))
            session.has_served_tls = True
        for turn in turns * rounds:
            rows = pool.map(partial(measure, session, neighbour), turn)
            for case, row in zip(turn, rows, strict=True):
                runs[case].append(row)
    for baseline, case in pairs:
        for reference, row in zip(runs[baseline], runs[case], strict=True):
            for figure, ratio in (
                ("per_second", "share"),
                ("neighbour_per_second", "neighbour_keeps"),
            ):
                if figure in row:
                    row[ratio] = row[figure] / reference.get(figure, math.nan)
    return [summarise(rows) for rows in runs.values()]


def rsa_keys(session: Session) -> list[str]:
    return [f"rsa:{bits}" for bits in session.options.tls_bits]


def against_ecdsa(
    session: Session, stock: type[Server], offloading: type[Server], workers_per_core: int = 1
) -> Items:
    cores = len(session.server_cores)
    ecdsa, workers = Case(stock, "ecdsa", cores), workers_per_core * cores
    pairs = [
        (ecdsa, Case(offloading, key, workers, provider=True, must_offload=True))
        for key in rsa_keys(session)
    ]
    yield "against ECDSA", partial(compare, session, pairs, session.options.repeats)


def against_itself(
    session: Session, server: type[Server], workers: int, rounds: int, rate: int = 0
) -> Items:
    for key in rsa_keys(session):
        stock = Case(server, key, workers, rate=rate)
        yield key, partial(compare, session, [(stock, replace(stock, provider=True))], rounds)


def untuned(session: Session) -> Items:
    """nginx with one worker per core, against the same key without the provider"""
    workers = len(session.server_cores)
    return against_itself(session, BlockingNginx, workers, session.options.repeats)


def light(session: Session) -> Items:
    """The same at a light load, once, with both servers running at the same time"""
    workers = len(session.server_cores)
    return against_itself(session, BlockingNginx, workers, 1, session.options.light_rate)


def apache(session: Session) -> Items:
    """Apache, once, against the same key without the provider"""
    return against_itself(session, Apache, 1, 1)


def shared(session: Session) -> Items:
    """nginx with the module against nginx alone, beside a PyTorch process that fills the GPU"""

    def beside_neighbour() -> list[Record]:
        stock = [Case(BlockingNginx, key, len(session.server_cores)) for key in rsa_keys(session)]
        pairs = [(s, replace(s, server=Nginx, provider=True, must_offload=True)) for s in stock]
        with on_load_cores(session):
            neighbour = Neighbour()
        with closing(neighbour):
            return compare(session, pairs, session.options.repeats, neighbour)

    yield "beside PyTorch", beside_neighbour


def module(session: Session) -> Items:
    """nginx with the module, as ossl-gpu enable sets it up, against ECDSA"""
    return against_ecdsa(session, BlockingNginx, EnabledNginx)


def tuned(session: Session) -> Items:
    """nginx with openssl.cnf only and many workers, against ECDSA"""
    return against_ecdsa(session, BlockingNginx, BlockingNginx, session.options.workers)


def haproxy(session: Session) -> Items:
    """HAProxy with ssl-mode-async, against ECDSA"""
    return against_ecdsa(session, Haproxy, Haproxy)


SECTIONS = [untuned, shared, module, tuned, haproxy, apache, light]
