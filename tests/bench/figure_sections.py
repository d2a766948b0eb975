"""The measurements. Each section gives items that can fail alone, and each item gives records."""

import json
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from statistics import median

import memory_use
import openssl_speed
from bench_rig import MeasurementError, Record, Rig, Service, pinned, sampling, split_cores

Item = Callable[[], list[Record]]
Items = Iterator[tuple[str, Item]]
OFFLOADS = ["none", "auto", "always"]
# Below these, the noise in one measurement could decide whether `auto` costs anything.
CLEAR_RATIOS = {"auto/none": 1.1, "auto/always": 0.93}


def succeeded(rows: list[Record]) -> list[Record]:
    for row in rows:
        if "error" in row:
            raise MeasurementError(row["error"])
    return rows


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
    figures = (name for name, value in first.items() if isinstance(value, float))
    return first | {name: median(run[name] for run in runs) for name in figures} | {"runs": repeats}


class Sections:
    def __init__(self, options: Namespace) -> None:
        self.options = options
        self.rig = Rig(options.build.resolve(), options.patience)
        self.service = Service(self.rig, options.backend)
        self.device: Record = {}
        self.gpu_mib_without_service = 0.0

    def serve(self) -> Record:
        """The status of a ready service, which is started again if an earlier item killed it."""
        if self.service.process is None and "memory" in self.options.sections:
            self.gpu_mib_without_service = memory_use.gpu_mib()
        status = self.service.require_ready()
        self.device = {"device": status["device"], "backend": status["backend"]}
        return status

    def bench(self, *flags: str, **choices: object) -> list[Record]:
        self.serve()
        defaults = {"seconds": self.options.seconds, "warm_up": self.options.warm_up}
        return self.rig.bench(*flags, **(defaults | choices))

    def backend(self) -> Items:
        """The backend's peak, host memory to host memory"""

        def peaks() -> list[Record]:
            arguments = ["--json", "--backend", self.options.backend, *self.options.cases]
            arguments += ["--seconds", 2 * self.options.seconds]
            result = self.rig.run("tests/bin/backend_bench", *arguments)
            records: list[Record] = [json.loads(line) for line in result.stdout.splitlines()]
            for record in records:
                self.device = {name: record.pop(name) for name in ("device", "backend")}
            missing = self.options.cases[len(records) :]
            error = f"status {result.returncode}: {result.stderr[:200]!r}"
            return records + [{"case": case, "error": error} for case in missing]

        yield "backend_bench", peaks

    def blocking_signers(self, service: Service, count: int) -> Record:
        rig, options = service.rig, self.options
        times = 4 * options.warm_up, 4 * options.seconds
        before = rig.private_operations()
        with sampling(service.cpu_ms, 0.05) as cpu_ms:
            result = rig.run(
                "tests/bin/signers_bench", rig.socket, count, *times, cores=split_cores()[0]
            )
        if result.returncode != 0:
            raise MeasurementError(f"status {result.returncode}: {result.stderr[:200]!r}")
        none, auto = map(json.loads, result.stdout.splitlines())
        if (
            rig.private_operations() - before
            < auto["device_share"] * auto["rate"] * times[1] * 0.99
        ):
            raise MeasurementError("the service counted fewer signatures than the signers")
        return {
            "none": none["rate"],
            "auto": auto["rate"],
            "ratio": auto["rate"] / none["rate"],
            "device_share": auto["device_share"],
            "service_cores": rate_between(cpu_ms, auto["began"], auto["ended"]) / 1000,
        }

    def signers(self) -> Items:
        """Blocking RSA-2048 signers with 50 us of other work, on half the cores with the service"""

        def medians() -> list[Record]:
            service = Service(Rig(self.rig.build, self.rig.patience), self.options.backend)
            service.command = pinned(split_cores()[0]) + service.command
            records = []
            with ExitStack() as stack:
                stack.callback(service.stop)
                self.device = pick(service.require_ready(), "device", "backend")
                for count in self.options.signers:
                    runs = [
                        self.blocking_signers(service, count) for _ in range(self.options.repeats)
                    ]
                    typical = {name: median(run[name] for run in runs) for name in runs[0]}
                    records.append({"signers": count} | typical)
            return records

        yield "signers", medians

    def one_caller(self, bits: int) -> list[Record]:
        cpu, device = [], []
        for _ in range(self.options.repeats):
            before = self.serve()["rsa_private_ops"]
            cpu.append(openssl_speed.alone(self.rig, "none", bits, self.options.seconds).signs)
            run = openssl_speed.alone(self.rig, "always", bits, self.options.seconds)
            if (counted := self.rig.private_operations() - before) < run.signatures:
                raise MeasurementError(f"the device made {counted} of {run.signatures} signatures")
            device.append(run.signs)
        ratio = median(ours / theirs for ours, theirs in zip(device, cpu, strict=True))
        return [{"bits": bits, "default": median(cpu), "always": median(device), "ratio": ratio}]

    def blocking(self) -> Items:
        """openssl speed, one blocking caller: signs a second"""
        for bits in self.options.bits:
            yield f"RSA-{bits}", partial(self.one_caller, bits)

    def many_callers(self, bits: int, processes: int, jobs: int) -> list[Record]:
        self.serve()
        offload, seconds = self.options.multi_offload, self.options.multi_seconds
        with sampling(self.rig.private_operations, 0.15) as samples:
            run = openssl_speed.together(self.rig, offload, bits, seconds, processes, jobs)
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
            reasons = {why: n for why, n in self.rig.status()["cpu_fallbacks"].items() if n}
            record["error"] = f"the CPU made most signatures; fallbacks so far: {reasons}"
        return [record]

    def multi(self) -> Items:
        """openssl speed -multi: signs a second, beside the service's counters over wall time"""
        processes, jobs = self.options.multi_async
        for bits in self.options.bits:
            yield f"RSA-{bits} with jobs", partial(self.many_callers, bits, processes, jobs)
        yield "no jobs", partial(self.many_callers, self.options.bits[0], self.options.multi, 0)

    def paired(self, case: str, load: str, rig: Rig, seconds: float) -> list[Record]:
        result = rig.run("tests/bin/overhead_bench", load, rig.socket, seconds)
        if result.returncode != 0:
            raise MeasurementError(f"status {result.returncode}: {result.stderr[:200]!r}")
        return [{"case": case} | json.loads(line) for line in result.stdout.splitlines()]

    def without_device(self) -> list[Record]:
        seconds = 2 * self.options.seconds
        unserved, deviceless = (Rig(self.rig.build, self.rig.patience) for _ in range(2))
        service = Service(deviceless, "cuda", CUDA_VISIBLE_DEVICES="-1")
        with ExitStack() as stack:
            stack.callback(service.stop)
            if service.start()["state"] != "no_device":
                raise MeasurementError("the GPU could not be hidden")
            records = self.paired("no service", "full", unserved, seconds)
            return records + self.paired("no GPU", "full", deviceless, seconds)

    def small_load(self) -> list[Record]:
        self.serve()
        return self.paired("small load", "small", self.rig, 16 * self.options.seconds)

    def overhead(self) -> Items:
        """RSA-2048 where the CPU does the work: speed with the provider over speed without it"""
        yield "no service or GPU", self.without_device
        yield "small load", self.small_load

    def compare_once(self, bits: int, concurrency: list[int], *flags: str) -> list[Record]:
        rows = self.bench(
            "--no-baseline", *flags, bits=bits, concurrency=concurrency, offload=OFFLOADS
        )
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

    def compare_offloads(self, bits: int, concurrency: list[int], *flags: str) -> list[Record]:
        firsts = self.compare_once(bits, concurrency, *flags)
        return [
            settled(first, partial(self.compare_once, bits, [count], *flags), self.options.repeats)
            for count, first in zip(concurrency, firsts, strict=True)
        ]

    def matrix(self) -> Items:
        """Signs a second by offload, with async jobs; the latencies are those of always"""
        for bits in self.options.bits:
            yield f"RSA-{bits}", partial(self.compare_offloads, bits, self.options.concurrency)

    def threads(self) -> Items:
        """The same with threads that block"""
        bits, counts = self.options.bits[0], self.options.threads
        yield f"RSA-{bits}", partial(self.compare_offloads, bits, counts, "--blocking")

    def cpu(self) -> Items:
        """OpenSSL alone, on one core and on all cores"""

        def baselines() -> list[Record]:
            choices = {"bits": self.options.bits, "concurrency": 1, "offload": "none"}
            rows = self.rig.bench(**choices, seconds=self.options.seconds, warm_up=0.05)
            kept = ("bits", "concurrency", "rate", "p50_ms", "p99_ms", "error")
            return [pick(row, *kept) for row in rows if row["offload"] != "none"]

        yield "baselines", baselines

    def offered(self) -> Items:
        """Latency from the scheduled time, at an offered rate of signs"""

        def latencies(offload: str) -> list[Record]:
            rows = self.bench(
                "--no-baseline",
                bits=self.options.bits[0],
                offload=offload,
                rate=self.options.offered,
                concurrency=min(512, max(self.options.concurrency)),
                processes=self.options.offered_processes,
                seconds=4 * self.options.seconds,
                warm_up=2 * self.options.warm_up,
            )
            kept = ("bits", "offload", "offered", "rate", "p50_ms", "p99_ms", "device_share")
            return [pick(row, *kept, "error") for row in rows]

        for offload in ("always", "auto"):
            yield offload, partial(latencies, offload)

    def saturate(self, keys: int) -> Record:
        bits, callers = self.options.bits[0], max(self.options.concurrency)
        choices = {"bits": bits, "concurrency": callers, "seconds": 2 * self.options.seconds}
        return succeeded(self.bench("--no-baseline", keys=keys, **choices))[0]

    def keys(self) -> Items:
        """Signs a second through OpenSSL, with many keys mixed"""

        def mixed() -> list[Record]:
            one, many = (self.saturate(count)["rate"] for count in (1, self.options.keys))
            return [{"keys": self.options.keys, "one": one, "mixed": many, "ratio": many / one}]

        yield "mixed keys", mixed

    def memory_under_load(self) -> list[Record]:
        status = self.serve()
        with (
            sampling(partial(memory_use.host_mib, status["pid"]), 0.1) as host,
            sampling(memory_use.gpu_mib, 0.3) as gpu,
        ):
            self.saturate(1)
        records: list[Record] = [{"memory": "host", "total": max(mib for _, mib in host)}]
        if status["backend"] != "cuda":
            return records
        most = max(mib for _, mib in gpu)
        records.append({"memory": "GPU", "total": most - self.gpu_mib_without_service})
        for record, driver in zip(records, memory_use.driver_mib() or (0, 0), strict=True):
            if driver > 0:
                record |= {"driver": driver, "beyond_driver": record["total"] - driver}
            else:
                record["error"] = "the driver's part could not be measured: is the GPU in use?"
        return records

    def memory(self) -> Items:
        """The service's most memory in MiB, over this load and the earlier ones"""
        yield "under load", self.memory_under_load

    def faults(self) -> Items:
        """The service's counters at the end"""

        def counters() -> list[Record]:
            status = self.serve()
            record = pick(status, "rsa_private_ops", "batches", "check_failures", "device_failures")
            if record["check_failures"] or record["device_failures"]:
                record["error"] = "the device has failed"
            return [record | {f"cpu_{why}": n for why, n in status["cpu_fallbacks"].items() if n}]

        yield "counters", counters


def pick(record: Record, *names: str) -> Record:
    return {name: record[name] for name in names if name in record}
