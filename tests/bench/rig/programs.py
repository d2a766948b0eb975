"""The programs that the figures come from, and a private service for them."""

import json
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

Record = dict[str, Any]
Sample = TypeVar("Sample")


class MeasurementError(Exception):
    """A figure could not be taken, or the counters do not bear it out."""


def private_socket() -> str:
    return f"@ossl-gpu-bench-{os.getpid()}-{os.urandom(6).hex()}"


def pinned(cores: Iterable[int]) -> list[str]:
    """The start of a command line that keeps a program on these cores, if any are given."""
    numbers = ",".join(map(str, cores))
    return ["taskset", "-c", numbers] if numbers else []


def split_cores() -> tuple[list[int], list[int]]:
    """For the server and for the load, keeping the threads of one physical core together."""

    def first_sibling(core: int) -> int:
        siblings = Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list")
        return int(siblings.read_text().replace("-", ",").split(",")[0])

    cores = sorted(sorted(os.sched_getaffinity(0)), key=first_sibling)
    half = len(cores) // 2
    return cores[:half] or cores, cores[half:]


@dataclass
class Rig:
    """A build, and the environment in which its programs reach one socket and no other."""

    build: Path
    patience: float
    socket: str = field(default_factory=private_socket)

    def environment(self, offload: str = "auto") -> dict[str, str]:
        ours = ("OSSL_GPU_", "OPENSSL_")
        return {name: value for name, value in os.environ.items() if not name.startswith(ours)} | {
            "OPENSSL_CONF": os.devnull,
            "OPENSSL_MODULES": str(self.build),
            "OSSL_GPU_SOCKET": self.socket,
            "OSSL_GPU_AUTOSTART": "no",
            "OSSL_GPU_OFFLOAD": offload,
        }

    def run(
        self,
        program: str,
        *arguments: object,
        cores: Iterable[int] = (),
        offload: str = "auto",
        variables: dict[str, str] | None = None,
    ) -> subprocess.CompletedProcess[str]:
        command = [*pinned(cores), str(self.build / program), *map(str, arguments)]
        return subprocess.run(
            command,
            env=self.environment(offload) | (variables or {}),
            capture_output=True,
            text=True,
            timeout=self.patience,
        )

    def output(self, program: str, *arguments: object) -> str:
        """A program that fails part of its work still reports the rest."""
        result = self.run(program, *arguments)
        if not result.stdout or result.returncode < 0:
            raise MeasurementError(f"{program}: status {result.returncode}: {result.stderr[:400]}")
        return result.stdout

    def records(
        self, program: str, *arguments: object, cores: Iterable[int] = (), offload: str = "auto"
    ) -> list[Record]:
        """The lines of JSON from a program in tests/bin, which must succeed."""
        result = self.run(f"tests/bin/{program}", *arguments, cores=cores, offload=offload)
        if result.returncode != 0:
            log = (result.stderr or result.stdout)[-400:]
            raise MeasurementError(f"{program}: status {result.returncode}: {log!r}")
        return [json.loads(line) for line in result.stdout.splitlines()]

    def status(self) -> Record:
        return dict(json.loads(self.output("ossl-gpu", "status", "--json")))

    def private_operations(self) -> int:
        return int(self.status()["rsa_private_ops"])

    def bench(self, *flags: str, **options: object) -> list[Record]:
        """The rows of `ossl-gpu bench`. An option's value may be a list."""
        arguments = ["bench", "--json", *flags]
        for name, value in options.items():
            items = value if isinstance(value, list) else [value]
            arguments += [f"--{name.replace('_', '-')}", ",".join(map(str, items))]
        return list(json.loads(self.output("ossl-gpu", *arguments))["rows"])


class Service:
    """ossl-gpud on the rig's socket."""

    def __init__(self, rig: Rig, backend: str, **variables: str) -> None:
        self.rig = rig
        self.command = [str(rig.build / "ossl-gpud"), "--socket", rig.socket, "--backend", backend]
        self.variables = variables
        self.process: subprocess.Popen[bytes] | None = None

    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def launch(self) -> None:
        if not self.is_running():
            environment = self.rig.environment() | self.variables
            self.process = subprocess.Popen(self.command, env=environment)

    def start(self) -> Record:
        """Starts it unless it is running, and returns its status once that has settled."""
        self.launch()
        deadline = time.monotonic() + self.rig.patience
        while self.is_running() and time.monotonic() < deadline:
            answer = self.rig.run("ossl-gpu", "status", "--json").stdout
            if answer and (status := json.loads(answer))["state"] != "starting":
                return dict(status)
            time.sleep(0.05)
        self.stop()
        raise MeasurementError("ossl-gpud did not start")

    def require_ready(self) -> Record:
        status = self.start()
        if status["state"] != "ready":
            raise MeasurementError(f"ossl-gpud has no device: {status['note']}")
        return status

    def cpu_ms(self) -> int:
        """User and system time so far, of all its threads."""
        assert self.process
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) * 1000 // os.sysconf("SC_CLK_TCK")

    @contextmanager
    def stalled(self) -> Iterator[None]:
        """Signatures that are asked for meanwhile stay in flight."""
        assert self.process
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def stop(self) -> None:
        if self.process is None:
            return
        self.process.terminate()
        try:
            self.process.wait(5)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


@contextmanager
def sampling(read: Callable[[], Sample], interval: float) -> Iterator[list[tuple[float, Sample]]]:
    """Collects readings with their monotonic times, from before the block until after it."""
    samples: list[tuple[float, Sample]] = []
    finished = threading.Event()

    def take() -> None:
        asked = time.monotonic()
        value = read()
        samples.append(((asked + time.monotonic()) / 2, value))

    def keep_taking() -> None:
        while not finished.wait(interval):
            take()

    take()
    thread = threading.Thread(target=keep_taking)
    thread.start()
    try:
        yield samples
    finally:
        finished.set()
        thread.join()
    take()
