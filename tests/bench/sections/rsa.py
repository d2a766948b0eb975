"""RSA through OpenSSL: by `openssl speed`, `ossl-gpu bench` and evp_bench."""

from contextlib import ExitStack
from functools import partial

from rig import memory_use, openssl_speed
from rig.programs import MeasurementError, Record, Rig, Service, sampling

from sections.session import (
    LEAST_DEVICE_SHARE,
    AddOption,
    Item,
    Items,
    Session,
    medians,
    pick,
    positive,
    succeeded,
)

OFFLOADS = ["none", "auto", "always"]
# Below these, the noise in one measurement could decide whether `auto` costs anything.
CLEAR_RATIOS = {"auto/none": 1.1, "auto/always": 0.93}
LEAST_DEVICE_SHARES = {"auto": LEAST_DEVICE_SHARE, "always": 1}


def add_options(add: AddOption) -> None:
    many = partial(add, type=positive, nargs="+")
    many("--bits", default=[2048, 3072, 4096], help="the first is the main one")
    many("--end-bits", default=[1024, 8192], help="for ends")
    many("--concurrency", default=[1, 4, 16, 64, 512, 4096], help="for matrix")
    many("--signers", default=[1, 8], help="processes, for signers")
    many("--threads", default=[16, 64, 512], help="for threads")
    many("--multi-async", nargs=2, default=[12, 512], help="processes, and jobs in each")
    add("--multi", type=positive, default=64, help="processes with no async jobs")
    add("--multi-seconds", type=positive, default=3, help="for openssl speed -multi")
    add("--offered", type=positive, default=100_000, help="signs a second")
    add("--offered-processes", type=positive, default=4, help="that offer them")
    add("--keys", type=positive, default=1000, help="mixed")


def rate_between(samples: list[tuple[float, int]], start: float, end: float) -> float:
    """A counter's rate between the samples that lie nearest to two times."""
    first, last = (min(samples, key=lambda sample: abs(sample[0] - t)) for t in (start, end))
    if first[0] >= last[0]:
        raise MeasurementError("too few samples of the service's counters")
    return (last[1] - first[1]) / (last[0] - first[0])


def settled(first: Record, measure: Item, repeats: int) -> Record:
    """A close call gives way to the medians of fresh runs, so that a lucky first one is no help."""
    if repeats < 2 or "error" in first or all(first[n] >= r for n, r in CLEAR_RATIOS.items()):
        return first
    runs = succeeded([record for _ in range(repeats) for record in measure()])
    return first | medians(runs) | {"runs": repeats}


def bench(session: Session, *flags: str, **choices: object) -> list[Record]:
    session.serve()
    defaults = {"seconds": session.options.seconds, "warm_up": session.options.warm_up}
    return session.rig.bench("--no-baseline", *flags, **(defaults | choices))


def cpu(session: Session) -> Items:
    """OpenSSL alone, on one core and on all cores"""

    def baselines() -> list[Record]:
        choices = {"bits": session.options.bits, "concurrency": 1, "offload": "none"}
        rows = session.rig.bench(**choices, seconds=session.options.seconds, warm_up=0.05)
        kept = ("bits", "concurrency", "rate", "p50_ms", "p99_ms", "error")
        return [pick(row, *kept) for row in rows if row["offload"] != "none"]

    yield "baselines", baselines


def one_caller(session: Session, bits: int) -> list[Record]:
    offload, seconds, runs = session.options.offload, session.options.seconds, []
    for _ in range(session.options.repeats):
        before = session.serve()["rsa_private_ops"]
        theirs = openssl_speed.alone(session.rig, "none", bits, seconds).signs
        # Longer, because `auto` starts on the CPU.
        run = openssl_speed.alone(session.rig, offload, bits, 4 * seconds)
        counted = session.rig.private_operations() - before
        if counted < LEAST_DEVICE_SHARES[offload] * run.signatures:
            raise MeasurementError(f"the device made {counted} of {run.signatures} signatures")
        runs.append({"default": theirs, offload: run.signs, "ratio": run.signs / theirs})
    return [{"bits": bits} | medians(runs)]


def blocking(session: Session) -> Items:
    """openssl speed, one blocking caller: signs a second"""
    for bits in session.options.bits:
        yield f"RSA-{bits}", partial(one_caller, session, bits)


def many_callers(session: Session, bits: int, processes: int, jobs: int) -> list[Record]:
    session.serve()
    offload, seconds = session.options.offload, session.options.multi_seconds
    with sampling(session.rig.private_operations, 0.15) as samples:
        run = openssl_speed.together(session.rig, offload, bits, seconds, processes, jobs)
    span = run.ended - run.began
    total = samples[-1][1] - samples[0][1]
    # Signatures that speed makes while it sets up may also reach the device.
    counted = min(total, run.signatures)
    record: Record = {
        "bits": bits,
        "multi": processes,
        "async_jobs": jobs,
        "speed_reports": run.reported,
        "counters_steady": rate_between(samples, run.began + span / 4, run.ended - span / 4),
        "counters_overall": counted / span,
        "counters_total": total,
        "device_share": counted / max(run.signatures, 1),
    }
    if counted * 2 < run.signatures:
        reasons = {why: n for why, n in session.rig.status()["cpu_fallbacks"].items() if n}
        record["error"] = f"the CPU made most signatures; fallbacks so far: {reasons}"
    return [record]


def multi(session: Session) -> Items:
    """openssl speed -multi: signs a second, beside the service's counters over wall time"""
    processes, jobs = session.options.multi_async
    for bits in session.options.bits:
        yield f"RSA-{bits} with jobs", partial(many_callers, session, bits, processes, jobs)
    yield (
        "no jobs",
        partial(many_callers, session, session.options.bits[0], session.options.multi, 0),
    )


def offered(session: Session) -> Items:
    """Latency from the scheduled time, at an offered rate of signs"""

    def latencies(offload: str) -> list[Record]:
        rows = bench(
            session,
            bits=session.options.bits[0],
            offload=offload,
            rate=session.options.offered,
            concurrency=min(512, max(session.options.concurrency)),
            processes=session.options.offered_processes,
            seconds=4 * session.options.seconds,
            warm_up=2 * session.options.warm_up,
        )
        kept = ("bits", "offload", "offered", "rate", "p50_ms", "p99_ms", "device_share")
        return [pick(row, *kept, "error") for row in rows]

    for offload in ("always", "auto"):
        yield offload, partial(latencies, offload)


def saturate(session: Session, keys: int) -> Record:
    bits, callers = session.options.bits[0], max(session.options.concurrency)
    choices = {"bits": bits, "concurrency": callers, "seconds": 2 * session.options.seconds}
    return succeeded(bench(session, keys=keys, **choices))[0]


def keys(session: Session) -> Items:
    """Signs a second through OpenSSL, with many keys mixed"""

    def mixed() -> list[Record]:
        one, many = (saturate(session, count)["rate"] for count in (1, session.options.keys))
        return [{"keys": session.options.keys, "one": one, "mixed": many, "ratio": many / one}]

    yield "mixed keys", mixed


def compare_once(
    session: Session, bits: int, concurrency: list[int], blocking: bool, warm_up: float
) -> list[Record]:
    flags = ["--blocking"] if blocking else []
    choices = {"bits": bits, "concurrency": concurrency, "offload": OFFLOADS, "warm_up": warm_up}
    rows = bench(session, *flags, **choices)
    records = []
    for none, auto, always in zip(rows[::3], rows[1::3], rows[2::3], strict=True):
        record: Record = {"bits": bits, "concurrency": none["concurrency"]}
        for row in (none, auto, always):
            record |= {row["offload"]: row["rate"]} if "rate" in row else {}
            record |= {"error": f"{row['offload']}: {row['error']}"} if "error" in row else {}
        if "error" not in record:
            record |= {
                "auto/none": auto["rate"] / none["rate"],
                "auto/always": auto["rate"] / always["rate"],
                "auto_share": auto["device_share"],
                "p50_ms": always["p50_ms"],
                "p99_ms": always["p99_ms"],
            }
        records.append(record)
    return records


def compare_offloads(
    session: Session, bits: int, concurrency: list[int], blocking: bool = False, warm_ups: float = 1
) -> list[Record]:
    warm_up = warm_ups * session.options.warm_up
    once = partial(compare_once, session, bits, blocking=blocking, warm_up=warm_up)
    return [
        settled(first, partial(once, [count]), session.options.repeats)
        for count, first in zip(concurrency, once(concurrency), strict=True)
    ]


def matrix(session: Session) -> Items:
    """Signs a second by offload, with async jobs; the latencies are those of always"""
    for bits in session.options.bits:
        yield f"RSA-{bits}", partial(compare_offloads, session, bits, session.options.concurrency)


def ends(session: Session) -> Items:
    """The same with the shortest and longest keys, for the fewest and most callers"""
    options = session.options
    counts = [min(options.concurrency), max(options.concurrency)]
    for bits in options.end_bits:
        # `auto` takes up to a second to settle with RSA-8192.
        yield f"RSA-{bits}", partial(compare_offloads, session, bits, counts, warm_ups=2.5)


def threads(session: Session) -> Items:
    """The same with threads that block"""
    bits, counts = session.options.bits[0], session.options.threads
    yield f"RSA-{bits}", partial(compare_offloads, session, bits, counts, blocking=True)


def paired(case: str, load: str, rig: Rig, seconds: float) -> list[Record]:
    return [{"case": case} | row for row in rig.records("evp_bench", load, seconds)]


def without_device(session: Session) -> list[Record]:
    seconds = 2 * session.options.seconds
    unserved, deviceless = session.unserved_rig(), session.unserved_rig()
    service = Service(deviceless, "cuda", CUDA_VISIBLE_DEVICES="-1")
    with ExitStack() as stack:
        stack.callback(service.stop)
        if service.start()["state"] != "no_device":
            raise MeasurementError("the GPU could not be hidden")
        records = paired("no service", "full-load", unserved, seconds)
        return records + paired("no GPU", "full-load", deviceless, seconds)


def small_load(session: Session) -> list[Record]:
    session.serve()
    return paired("small load", "small-load", session.rig, 20 * session.options.seconds)


def overhead(session: Session) -> Items:
    """RSA-2048 where the CPU does the work: speed with the provider over speed without it"""
    yield "no service or GPU", partial(without_device, session)
    yield "small load", partial(small_load, session)


def memory_under_load(session: Session) -> list[Record]:
    status = session.serve()
    with (
        sampling(partial(memory_use.host_mib, status["pid"]), 0.1) as host,
        sampling(memory_use.gpu_mib, 0.3) as gpu,
    ):
        saturate(session, 1)
    records: list[Record] = [{"memory": "host", "total": max(mib for _, mib in host)}]
    if status["backend"] != "cuda":
        return records
    most = max(mib for _, mib in gpu)
    records.append({"memory": "GPU", "total": most - session.gpu_mib_without_service})
    for record, driver in zip(records, memory_use.driver_mib() or (0, 0), strict=True):
        if driver > 0:
            record |= {"driver": driver, "beyond_driver": record["total"] - driver}
        else:
            record["error"] = "the driver's part could not be measured: is the GPU in use?"
    return records


def memory(session: Session) -> Items:
    """The service's most memory in MiB, over this load and the earlier ones"""
    yield "under load", partial(memory_under_load, session)


def blocking_signers(session: Session, count: int) -> Record:
    rig, options = session.rig, session.options
    warm_up, seconds = 2.5 * options.warm_up, 3 * options.seconds
    before = session.serve(pinned=True)["rsa_private_ops"]
    with sampling(session.service.cpu_ms, 0.05) as cpu_ms:
        none, auto = rig.records(
            "evp_bench", "signers", count, warm_up, seconds, cores=session.server_cores
        )
    if rig.private_operations() - before < auto["device_share"] * auto["rate"] * seconds * 0.99:
        raise MeasurementError("the service counted fewer signatures than the signers")
    return {
        "none": none["rate"],
        "auto": auto["rate"],
        "ratio": auto["rate"] / none["rate"],
        "device_share": auto["device_share"],
        "service_cores": rate_between(cpu_ms, auto["began"], auto["ended"]) / 1000,
    }


def signers(session: Session) -> Items:
    """Blocking RSA-2048 signers with 50 us of other work, on half the cores with the service"""

    def typical(count: int) -> list[Record]:
        runs = [blocking_signers(session, count) for _ in range(session.options.repeats)]
        return [{"signers": count} | medians(runs)]

    for count in session.options.signers:
        yield f"{count} signers", partial(typical, count)


# Memory comes after the loads that it covers, and before signers starts another service.
SECTIONS = [cpu, blocking, multi, offered, keys, matrix, ends, threads, overhead, memory, signers]
