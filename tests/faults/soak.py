#!/usr/bin/env python3
"""Runs RSA of several sizes, AES and nginx while the service is killed again and again.

Prints a row for each life of the service. Fails if a result is wrong or lost, if offload is slow to
resume, or if memory or descriptors grow. Only root gets a column for the service's descriptors.
"""

import argparse
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median_low

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS / "bench"))

from rig.programs import MeasurementError, Record, Rig, Service  # noqa: E402
from rig.tables import print_table  # noqa: E402
from rig.tls_clients import Load, verifying  # noqa: E402
from rig.tls_servers import ADMIT_WORKERS, IS_ROOT, Identity, Nginx, children, wait_for  # noqa: E402

GROUPS = "service", "callers", "nginx"
# Handshakes that the CPU signs while the service starts are not counted against it.
LEAST_NGINX_SHARE = 0.8
# What a life may hold beyond the second, by which buffers have reached their size.
SPARE_MIB, SPARE_DESCRIPTORS = 4, 16
LOOKS = 20
# The most jobs that the nginx module keeps in a worker, each with its descriptors.
JOBS_PER_WORKER = 64
STALL_SECONDS = 0.3


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--build", type=Path, default=TESTS.parent / "build", help="folder")
    add("--backend", choices=["auto", "cuda", "opencl"], default="auto", help="for the service")
    add("--lives", type=int, choices=range(3, 1000), metavar="N", default=15, help="3 or more")
    add("--seconds", type=float, default=20, help="of load after each kill")
    add("--bits", type=int, nargs="+", default=[2048, 3072, 4096, 8192], help="beside 1024")
    add("--workers", type=int, default=4, help="of nginx")
    add("--rate", type=int, default=5000, help="handshakes a second")
    add("--resume-within", type=float, default=5, help="seconds from the service's return")
    return parser.parse_args()


def private_mib(pid: int) -> float:
    return int(re.findall(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def descriptors(pid: int) -> int:
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))


@contextmanager
def calling(rig: Rig, bits: list[int]) -> Iterator[tuple[int, Callable[[], int]]]:
    """Gives the callers' parent, and a call that waits for offload and counts their signatures."""
    command = [str(rig.build / "tests/bin/soak_callers"), rig.socket, *map(str, bits)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=rig.environment(), stdin=pipe, stdout=pipe) as process:

        def await_offload() -> int:
            assert process.stdin
            assert process.stdout
            process.stdin.write(b"\n")
            process.stdin.flush()
            for line in process.stdout:
                if line.startswith(b"signatures "):
                    return int(line.split()[1])
            raise MeasurementError("a caller did not return to the device")

        try:
            yield process.pid, await_offload
            output = process.communicate(timeout=rig.patience)[0]
            if process.returncode != 0:
                raise MeasurementError(f"a caller failed or got a wrong result: {output!r}")
        finally:
            process.kill()


class Soak:
    def __init__(self, options: argparse.Namespace, stack: ExitStack) -> None:
        self.options = options
        self.rig = Rig(options.build.resolve(), patience=180)
        self.service = Service(self.rig, options.backend)
        self.service.command += ADMIT_WORKERS
        stack.callback(self.service.stop)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        identity = Identity.make(folder, f"rsa:{options.bits[0]}")

        self.device = self.service.require_ready()["device"]
        self.callers, self.await_offload = stack.enter_context(calling(self.rig, options.bits))
        self.nginx = stack.enter_context(Nginx(self.rig, identity, "always", options.workers))
        self.visits = stack.enter_context(verifying(self.nginx, 0.1))
        self.await_offload()
        self.workers = self.nginx.serving()
        self.fill_pools()

    def measure_holdings(self, service: int) -> Record:
        """Several looks, since work in flight holds some of each."""
        record: Record = {}
        # The callers' own short-lived children are left out.
        groups = [service], children(self.callers), self.workers
        for name, pids in zip(GROUPS, groups, strict=True):
            record[f"{name}_mib"] = min(sum(map(private_mib, pids)) for _ in range(LOOKS))
            if name != "service":
                record[f"{name}_fds"] = min(sum(map(descriptors, pids)) for _ in range(LOOKS))
            elif IS_ROOT:  # It is not dumpable, which hides its descriptors from its own user.
                # Wakers are copies of the clients' descriptors, and are counted there.
                looks = (descriptors(service) - self.rig.status()["wakers"] for _ in range(LOOKS))
                record["service_fds"] = median_low(looks)
        return record

    def fill_pools(self) -> None:
        """Until nginx has made all its jobs, each new peak of load would look like a leak."""
        jobs = JOBS_PER_WORKER * self.options.workers
        with Load(self.nginx, 2 * jobs) as burst:

            def stall() -> bool:
                with self.service.stalled():
                    time.sleep(STALL_SECONDS)
                time.sleep(STALL_SECONDS / 3)
                return bool(self.rig.status()["wakers"] >= jobs)

            wait_for(stall, "nginx to make all its jobs")
            if burst.period(last=True)["failures"]:
                raise MeasurementError("handshakes failed while the service was stopped")

    def kill_and_serve(self, load: Load) -> Record:
        killed = time.monotonic()
        assert self.service.process
        self.service.process.kill()
        self.service.process.wait()
        self.service.require_ready()
        returned = time.monotonic()
        signatures = self.await_offload()
        resumed = time.monotonic()

        outage, on_device = load.period(), self.rig.private_operations()
        time.sleep(max(killed + self.options.seconds - resumed, self.options.seconds / 2))
        period, status = load.period(last=True), self.rig.status()
        signatures = self.await_offload() - signatures
        return {
            "start_s": returned - killed,
            "resume_s": resumed - returned,
            "signatures": signatures,
            "handshakes": period["handshakes"],
            # At least this many: each of the callers' signatures is taken to be on the device.
            "nginx_on_device": status["rsa_private_ops"] - on_device - signatures,
            "aes_mib": status["aes_bytes"] >> 20,
            "failures": outage["failures"] + period["failures"],
        }

    def live_once(self) -> Record:
        with Load(self.nginx, 16 * self.options.workers, self.options.rate) as load:
            time.sleep(self.options.seconds / 100)
            life = self.kill_and_serve(load)
        life["failures"] += len(self.visits.errors)
        status = self.rig.status()
        life["faults"] = status["check_failures"] + status["device_failures"]
        life["workers_lost"] = len(self.workers - self.nginx.serving())
        return life | self.measure_holdings(status["pid"])


def complaints(lives: list[Record], resume_within: float) -> Iterator[str]:
    for number, life in enumerate(lives, 1):
        for name in "failures", "faults", "workers_lost":
            if life[name]:
                yield f"life {number} had {life[name]} {name}"
        if life["resume_s"] > resume_within:
            yield f"life {number} took {life['resume_s']:.1f} s to resume"
        if life["nginx_on_device"] <= LEAST_NGINX_SHARE * life["handshakes"]:
            yield f"life {number} did too little of nginx's work"
    for group in GROUPS:
        for name, spare in (f"{group}_mib", SPARE_MIB), (f"{group}_fds", SPARE_DESCRIPTORS):
            if name in lives[1] and lives[-1][name] > lives[1][name] + spare:
                yield f"{name} grew from {lives[1][name]} to {lives[-1][name]}"


def main() -> int:
    options = read_options()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("soak.py: terminated"))
    lives: list[Record] = []
    try:
        with ExitStack() as stack:
            soak = Soak(options, stack)
            for _ in range(options.lives):
                lives.append(soak.live_once())
    except (MeasurementError, OSError) as error:
        sys.exit(f"soak.py: {error}")
    finally:
        print_table(lives)
    found = list(complaints(lives, options.resume_within))
    print(f"{soak.device}: {soak.visits.verified} handshakes were verified", *found, sep="\n")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
