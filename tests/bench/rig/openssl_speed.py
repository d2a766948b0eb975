"""Runs the real `openssl speed`, and follows its progress on standard error."""

import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from rig.programs import MeasurementError, Rig

PHASE_BEGINS = re.compile(r"\+DTP:\d+:(private|public):")
SIGNING_ENDS = re.compile(r"\+R1:(\d+):\d+:([\d.]+)")
RATES = re.compile(r"\+F2:\d+:\d+:([\d.]+):([\d.]+)")
AES_BEGINS = re.compile(r"\+DT:")
AES_ENDS = re.compile(r"\+R:(\d+):AES-256-CTR:([\d.]+)")


@dataclass(frozen=True)
class Alone:
    signs: float
    signatures: int


@dataclass(frozen=True)
class Together:
    """`reported` is speed's own sum of rates; the times are monotonic and span every process."""

    reported: float
    signatures: int
    began: float
    ended: float


@contextmanager
def running(rig: Rig, offload: str, arguments: list[str]) -> Iterator[tuple[int, Iterator[str]]]:
    """Gives the process id and the lines of output. The offload "none" leaves the provider out."""
    provider = [] if offload == "none" else ["-provider", "gpu"]
    with subprocess.Popen(
        ["openssl", "speed", *provider, "-elapsed", "-mr", *arguments],
        env=rig.environment(offload),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:

        def end() -> None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

        watchdog = threading.Timer(rig.patience, end)
        watchdog.start()
        try:
            yield process.pid, iter(process.stdout or [])
        finally:
            watchdog.cancel()
            end()


def incomplete(log: str) -> MeasurementError:
    return MeasurementError(f"openssl speed failed or took too long: {log[-400:]!r}")


def alone(rig: Rig, offload: str, bits: int, seconds: float) -> Alone:
    """One blocking caller, which signs for `seconds` and verifies for half as long.

    speed takes whole seconds only, but ends a phase on SIGALRM and divides by the time that passed.
    """
    log = ""
    with running(rig, offload, ["-seconds", str(int(seconds) + 2), f"rsa{bits}"]) as (pid, lines):
        for line in lines:
            log += line
            if phase := PHASE_BEGINS.search(line):
                time.sleep(seconds if phase[1] == "private" else seconds / 2)
                os.kill(pid, signal.SIGALRM)
    rates, signing = RATES.search(log), SIGNING_ENDS.search(log)
    if not rates or not signing or min(float(rates[1]), float(rates[2])) <= 0:
        raise incomplete(log)
    return Alone(float(rates[1]), int(signing[1]))


def together(
    rig: Rig, offload: str, bits: int, seconds: int, processes: int, jobs: int
) -> Together:
    """`-multi`, stopped once every process has finished signing."""
    arguments = ["-seconds", str(seconds), "-multi", str(processes)]
    arguments += ["-async_jobs", str(jobs)] if jobs else []
    log, began = "", 0.0
    results: list[tuple[int, float]] = []
    with running(rig, offload, [*arguments, f"rsa{bits}"]) as (_, lines):
        for line in lines:
            log += line
            if not began and PHASE_BEGINS.search(line):
                began = time.monotonic()
            results += [(int(count), float(taken)) for count, taken in SIGNING_ENDS.findall(line)]
            if len(results) == processes:
                reported = sum(count / taken for count, taken in results)
                return Together(reported, sum(c for c, _ in results), began, time.monotonic())
    raise incomplete(log)


def aes_arguments(size: int, seconds: int, processes: int) -> list[str]:
    multi = ["-multi", str(processes)] if processes > 1 else []
    return [*multi, "-seconds", str(seconds), "-bytes", str(size), "-evp", "aes-256-ctr"]


def aes(rig: Rig, offload: str, size: int, seconds: float, processes: int) -> tuple[float, int]:
    """GB/s, and the bytes done. One process is stopped early; -multi takes whole seconds."""
    log = ""
    limit = int(seconds) + 2 if processes == 1 else max(round(seconds), 1)
    with running(rig, offload, aes_arguments(size, limit, processes)) as (pid, lines):
        for line in lines:
            log += line
            if processes == 1 and AES_BEGINS.search(line):
                time.sleep(seconds)
                os.kill(pid, signal.SIGALRM)
    results = [(int(count) * size, float(taken)) for count, taken in AES_ENDS.findall(log)]
    if len(results) != processes:
        raise incomplete(log)
    return sum(done / taken for done, taken in results) / 1e9, sum(done for done, _ in results)
