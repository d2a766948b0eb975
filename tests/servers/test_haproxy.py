import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import pytest
from rig.tls_clients import dial, fetch, visit
from rig.tls_servers import IS_ROOT, Haproxy, MasterWorkerHaproxy, wait_for
from server_fixtures import FULL, begin_handshakes, descriptors, serves_others_meanwhile

MOST_ABANDONED_JOBS = 2048


def resident_kib(pid):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


@pytest.mark.parametrize("kind", [Haproxy, MasterWorkerHaproxy])
def test_one_confined_thread_serves_others_while_signatures_are_in_flight(
    kind, start, device, context
):
    server = start(kind)
    serves_others_meanwhile(server, server.port, 20, device, context)
    wait_for(lambda: device.holds("wakers") == 0, "the wait descriptors to be closed")

    if IS_ROOT:
        (pid,) = server.serving()
        assert re.search(r"Uid:\s*[1-9]", Path(f"/proc/{pid}/status").read_text())
        assert Path(f"/proc/{pid}/root").readlink() == server.folder / "empty"


def test_a_full_frontend_of_proxied_connections_fits_the_descriptor_budget(start, device, context):
    """At a tenth of the file's sizes, in its proportion."""
    count = 200
    server = start(Haproxy, edits={"maxconn 2000": "maxconn 200", "maxconn 4000": "maxconn 400"})

    def ask(_):
        connection = context.wrap_socket(dial(server.port), server_hostname="localhost")
        connection.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        return connection

    with socket.create_server(("127.0.0.1", server.other_port), backlog=count) as backend:
        backend.settimeout(60)
        with device.signing(count), ThreadPoolExecutor(8) as pool:
            clients = list(pool.map(ask, range(count)))
        for proxied in [backend.accept()[0] for _ in clients]:
            with proxied:
                proxied.recv(4096)
                proxied.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nok\n")
    for client in clients:
        with client:
            assert fetch(client, b"").endswith(b"ok\n")


def test_resets_during_a_pause_leave_nothing_and_cost_bounded_memory(start, device, context):
    """HAProxy frees such a connection without resuming its job, which OpenSSL then never frees."""
    server, batch = start(Haproxy), 256
    visit(server.port, context)
    (pid,) = server.serving()
    wait_for(lambda: device.holds("wakers") == 0, "the first connection to close")
    before = descriptors(server)

    def reset_a_batch(pauses):
        with device.stalled() if pauses else nullcontext():
            for client in begin_handshakes(server.port, context, batch):
                client.reset()
        visit(server.port, context)
        wait_for(lambda: descriptors(server) <= before, "descriptors to be closed")
        wait_for(lambda: device.holds("wakers") + device.holds("in_flight") == 0, "the service")

    def still_pauses():
        with context.wrap_socket(dial(server.port), server_hostname="localhost"):
            return device.holds("wakers") > 0

    reset_a_batch(pauses=True)
    assert still_pauses()
    assert device.holds("keys") == 1
    if not FULL:
        return

    # The memory stops growing once the provider gives up pausing.
    for _ in range(2 * MOST_ABANDONED_JOBS // batch):
        reset_a_batch(pauses=True)
        if not still_pauses():
            break
    assert not still_pauses()

    settled = resident_kib(pid)
    for _ in range(4):
        reset_a_batch(pauses=False)
    assert resident_kib(pid) < settled + 4096  # 1,024 more abandoned jobs would take 20 MiB
    assert device.holds("keys") == 1
    with device.signing(1):
        visit(server.port, context)
