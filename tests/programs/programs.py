"""Runs openssl with and without the provider, and a private service whose counters tests read.

OSSL_GPU_BUILD_DIR names the build (default: build/), and OSSL_GPU_TEST_OPENSSL the openssl command.
"""

import json
import os
import shlex
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("OSSL_GPU_BUILD_DIR", ROOT / "build")).resolve()
OPENSSL = os.environ.get("OSSL_GPU_TEST_OPENSSL", "openssl")
SHIPPED_CONF = ROOT / "conf" / "openssl.cnf"
IDLE_PROVIDER = BUILD / "tests" / "modules" / "fips.so"
FULL = "OSSL_GPU_TEST_FULL" in os.environ
PATIENCE = 120


def clean_environment(**additions):
    """The caller's environment without anything that configures OpenSSL or the provider."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("OSSL_GPU_", "OPENSSL_"))}
    empty = dict.fromkeys(["OPENSSL_CONF", "OSSL_GPU_SYSTEM_CONF"], os.devnull)
    return kept | empty | {k: str(v) for k, v in additions.items()}


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


@dataclass(frozen=True)
class Openssl:
    """The openssl command in one folder and environment. Arguments are split as a shell would."""

    folder: Path
    environment: dict
    launcher: tuple = ()

    def having(self, **variables):
        changed = self.environment | {name: str(value) for name, value in variables.items()}
        return Openssl(self.folder, changed, self.launcher)

    def start(self, arguments, **streams):
        command = [*self.launcher, OPENSSL, *shlex.split(arguments)]
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, **streams)

    def attempt(self, arguments, text=b"", timeout=PATIENCE):
        pipe = subprocess.PIPE
        with self.start(arguments, stdin=pipe, stdout=pipe, stderr=pipe) as process:
            try:
                output, errors = process.communicate(text, timeout)
            finally:
                process.kill()
        return subprocess.CompletedProcess(
            arguments, process.returncode, output, errors.decode(errors="replace")
        )

    def __call__(self, arguments, text=b"", timeout=PATIENCE):
        """The output of a command that must succeed."""
        result = self.attempt(arguments, text, timeout)
        assert result.returncode == 0, f"openssl {arguments}: {result.stderr}"
        return result.stdout


class Service:
    def __init__(self, backend, *options, socket=None, folder=BUILD):
        self.socket = socket or f"@ossl-gpu-test-{os.getpid()}-{os.urandom(6).hex()}"
        self.process = subprocess.Popen(
            [folder / "ossl-gpud", "--socket", self.socket, "--backend", backend, *options],
            env=clean_environment(),
        )

    def status(self):
        result = subprocess.run(
            [BUILD / "ossl-gpu", "status", "--json"],
            env=clean_environment(OSSL_GPU_SOCKET=self.socket),
            capture_output=True,
            timeout=PATIENCE,
        )
        return json.loads(result.stdout) if result.stdout else {}

    def becomes_ready(self):
        def settled():
            assert self.process.poll() is None, f"ossl-gpud ended with {self.process.returncode}"
            state = self.status().get("state")
            return state != "starting" and state

        return wait_for(settled, "the service") == "ready"

    def stop(self):
        self.process.terminate()
        self.process.wait(PATIENCE)

    def work(self):
        status = self.status()
        return status["rsa_private_ops"], status["rsa_public_ops"]

    @contextmanager
    def doing(self, private=0, public=0):
        """Asserts that the device does at least this much meanwhile, or nothing if both are 0."""
        before = self.work()
        yield
        done = tuple(now - then for now, then in zip(self.work(), before, strict=True))
        if private == public == 0:
            assert done == (0, 0)
        assert done[0] >= private, self.status()
        assert done[1] >= public, self.status()


@contextmanager
def running_service(*options, **where):
    chosen = os.environ.get("OSSL_GPU_TEST_BACKEND")
    for backend in [chosen] if chosen else ["cuda", "opencl"]:
        service = Service(backend, *options, **where)
        try:
            if service.becomes_ready():
                yield service
                return
        finally:
            service.stop()
    raise RuntimeError("ossl-gpud found no device: install pocl-opencl-icd")
