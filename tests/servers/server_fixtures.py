"""A private service whose counters the tests read, and servers that reach only that one."""

import os
import re
import socket
import ssl
import struct
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import pytest
from rig.programs import Rig, Service
from rig.tls_clients import dial, fetch, trusting
from rig.tls_servers import ADMIT_WORKERS, CONF, Identity, NotInstalledError, Server, wait_for

BUILD = Path(os.environ.get("OSSL_GPU_BUILD_DIR", CONF.parent / "build")).resolve()
FULL = "OSSL_GPU_TEST_FULL" in os.environ
TROUBLE = re.compile(r"\[(alert|emerg)\]|\[ALERT\]|FATAL|exit signal|exited on signal")


class Device(Service):
    def __init__(self, backend: str) -> None:
        super().__init__(Rig(BUILD, patience=120), backend)
        self.command += ADMIT_WORKERS

    def holds(self, field: str) -> int:
        return int(self.rig.status()[field])

    @contextmanager
    def signing(self, count: int) -> Iterator[None]:
        """Asserts that the device makes exactly this many private operations meanwhile."""
        before = self.rig.private_operations()
        yield
        assert self.rig.private_operations() - before == count, self.rig.status()


class HalfOpen:
    """A verifying client that has sent its ClientHello, and goes on only when told."""

    def __init__(self, port: int, context: ssl.SSLContext) -> None:
        self.incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = context.wrap_bio(self.incoming, self.outgoing, server_hostname="localhost")
        self.socket = dial(port)
        self.step()

    def step(self) -> bool:
        done = False
        with suppress(ssl.SSLWantReadError):
            self.tls.do_handshake()
            done = True
        self.socket.sendall(self.outgoing.read())
        return done

    def was_heard(self) -> bool:
        """Whether the server has read all that was sent."""
        ends = self.socket.getpeername()[1], self.socket.getsockname()[1]
        row = r":{:04X} \w+:{:04X} 01 \w+:0+ ".format(*ends)
        return re.search(row, Path("/proc/net/tcp").read_text()) is not None

    def finish(self) -> None:
        with self.socket:
            while not self.step():
                if not (records := self.socket.recv(65536)):
                    raise ConnectionError("the server closed the connection")
                self.incoming.write(records)

    def succeeds(self) -> bool:
        with suppress(ConnectionError):
            self.finish()
            return True
        return False

    def reset(self) -> None:
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.socket.close()


def begin_handshakes(port: int, context: ssl.SSLContext, count: int) -> list[HalfOpen]:
    """Returns once the server has read every ClientHello."""
    clients = [HalfOpen(port, context) for _ in range(count)]
    wait_for(lambda: clients[0].was_heard() and clients[-1].was_heard(), "the server to read")
    return clients


def serves_others_meanwhile(
    server: Server, port: int, count: int, device: Device, context: ssl.SSLContext
) -> None:
    """Asserts that a request is answered while so many handshakes wait for the device."""
    # Under `always`, the first use of a key waits for the service to take it.
    HalfOpen(port, context).finish()
    established = context.wrap_socket(dial(server.port), server_hostname="localhost")
    with established, device.signing(count):
        with device.stalled():
            clients = begin_handshakes(port, context, count)
            assert fetch(established).endswith(b"ok\n")
        for client in clients:
            client.finish()


def descriptors(server: Server) -> int:
    return sum(len(list(Path(f"/proc/{pid}/fd").iterdir())) for pid in server.serving())


@pytest.fixture(scope="session")
def device() -> Iterator[Device]:
    chosen = os.environ.get("OSSL_GPU_TEST_BACKEND")
    for backend in [chosen] if chosen else ["cuda", "opencl"]:
        service = Device(backend)
        try:
            if service.start()["state"] == "ready":
                yield service
                return
        finally:
            service.stop()
    raise RuntimeError("ossl-gpud found no device: install pocl-opencl-icd")


@pytest.fixture(scope="session")
def identity(tmp_path_factory: pytest.TempPathFactory) -> Callable[..., Identity]:
    folder = tmp_path_factory.mktemp("identities")

    @cache
    def make(kind: str = "rsa:2048", name: str = "localhost") -> Identity:
        return Identity.make(folder, kind, name)

    return make


@pytest.fixture
def context(identity: Callable[..., Identity]) -> ssl.SSLContext:
    return trusting(identity())


@pytest.fixture
def start(device: Device, identity: Callable[..., Identity]) -> Iterator[Callable[..., Server]]:
    """Starts a server for the rest of the test, which fails if the server logs trouble."""
    with ExitStack() as stack:
        servers: list[Server] = []

        def start_one(kind: type[Server], **settings: Any) -> Server:
            try:
                servers.append(stack.enter_context(kind(device.rig, identity(), **settings)))
            except NotInstalledError as error:
                pytest.skip(str(error))
            return servers[-1]

        yield start_one
        for server in servers:
            assert not TROUBLE.search(server.log()), server.log()[-4000:]
