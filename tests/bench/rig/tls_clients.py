"""The cheap client that makes the load, and the one that verifies certificates and signatures."""

import json
import socket
import ssl
import subprocess
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from rig.programs import MeasurementError, Record, pinned
from rig.tls_servers import Identity, Server

REQUEST = b"GET /health HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
PATIENCE = 60


def trusting(*identities: Identity) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for identity in identities:
        context.load_verify_locations(identity.certificate)
    return context


def dial(port: int) -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", port), PATIENCE)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def fetch(connection: ssl.SSLSocket, request: bytes = REQUEST) -> bytes:
    """The answer, up to the body of a healthy one or the end of the connection."""
    connection.sendall(request)
    answer = b""
    while not answer.endswith(b"ok\n") and (more := connection.recv(4096)):
        answer += more
    return answer


def visit(port: int, context: ssl.SSLContext, name: str = "localhost") -> None:
    with context.wrap_socket(dial(port), server_hostname=name) as connection:
        if not (answer := fetch(connection)).startswith(b"HTTP/1.1 200"):
            raise ConnectionError(f"the server answered {answer[:200]!r}")


@dataclass
class Visits:
    verified: int = 0
    errors: list[str] = field(default_factory=list)


@contextmanager
def verifying(server: Server, interval: float) -> Iterator[Visits]:
    """Visits the server at least once, and then until the block ends."""
    visits, finished, context = Visits(), threading.Event(), trusting(server.identity)

    def keep_visiting() -> None:
        while True:
            try:
                visit(server.port, context)
                visits.verified += 1
            except OSError as error:
                visits.errors.append(repr(error))
            if finished.wait(interval):
                return

    thread = threading.Thread(target=keep_visiting)
    thread.start()
    try:
        yield visits
    finally:
        finished.set()
        thread.join()


class Load:
    """tls_load, running until the last period or the end of the block. A rate of 0 is no limit."""

    def __init__(
        self, server: Server, connections: int, rate: int = 0, cores: Iterable[int] = ()
    ) -> None:
        threads = max(len(list(cores)), 1) if rate == 0 else 1
        arguments = server.port, threads, max(connections // threads, 1), rate
        self.process = subprocess.Popen(
            [*pinned(cores), str(server.rig.build / "tests/bin/tls_load"), *map(str, arguments)],
            env=server.rig.environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )

    def period(self, last: bool = False) -> Record:
        """The figures since the previous period. The last one waits for open connections."""
        assert self.process.stdin
        assert self.process.stdout
        if last:
            self.process.stdin.close()
        else:
            self.process.stdin.write(b"\n")
        if not (line := self.process.stdout.readline()):
            raise MeasurementError("tls_load failed")
        return dict(json.loads(line))

    def __enter__(self) -> "Load":
        return self

    def __exit__(self, *_: object) -> None:
        with self.process:
            self.process.kill()
