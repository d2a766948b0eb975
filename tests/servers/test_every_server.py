"""What must hold for each server, as conf/ sets it up."""

import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest
from rig.tls_clients import Load, verifying, visit
from rig.tls_servers import (
    Apache,
    BlockingNginx,
    EnabledNginx,
    Haproxy,
    MasterWorkerHaproxy,
    Nginx,
    Python,
    wait_for,
)
from server_fixtures import FULL, begin_handshakes, serves_others_meanwhile

RELOADING = [Nginx, BlockingNginx, Haproxy, MasterWorkerHaproxy, Apache]
RELOADS = 20 if FULL else 3


def offloads(device):
    """Waits for more signatures than were in flight."""
    enough = device.rig.private_operations() + 12
    wait_for(lambda: device.rig.private_operations() >= enough, "offload to resume")


@pytest.mark.parametrize("kind", [*RELOADING, Python])
def test_the_device_signs_each_verified_handshake_and_forgets_the_key(kind, start, device, context):
    server = start(kind, workers=2)
    for version in ssl.TLSVersion.TLSv1_3, ssl.TLSVersion.TLSv1_2:
        context.maximum_version = version
        with device.signing(24), ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: visit(server.port, context), range(24)))
    assert device.holds("keys") == 1
    server.kill()
    wait_for(lambda: device.holds("keys") + device.holds("wakers") == 0, "the service to let go")


@pytest.mark.parametrize("kind", RELOADING)
def test_reloads_under_load_lose_nothing(kind, start, device):
    server = start(kind, workers=2)
    with Load(server, connections=4) as load, verifying(server, 0.02) as visits:
        offloads(device)
        for _ in range(RELOADS):
            server.reload()
            offloads(device)
        figures = load.period(last=True)
    assert (figures["failures"], visits.errors) == (0, [])
    assert figures["handshakes"] > 0
    assert visits.verified > 0


@pytest.mark.parametrize("kind", [EnabledNginx, BlockingNginx])
def test_a_binary_upgrade_under_load_keeps_the_provider(kind, start, device):
    server = start(kind, workers=2)
    with Load(server, connections=4) as load, verifying(server, 0.02) as visits:
        for _ in range(2):
            server.upgrade()
            offloads(device)
        assert load.period(last=True)["failures"] == 0
    assert visits.errors == []


def test_what_enable_writes_makes_nginx_pause_for_the_device(start, device, context):
    server = start(EnabledNginx)
    serves_others_meanwhile(server, server.port, 4, device, context)


def test_the_module_warns_when_an_upgrade_loses_the_provider(start, device, context):
    server = start(Nginx, edits={"env OPENSSL_CONF;": "env OPENSSL_CONF=/dev/null;"})
    with device.signing(1):
        visit(server.port, context)
        assert "has not loaded the gpu provider" not in server.log()
        server.upgrade()
        visit(server.port, context)
    assert "has not loaded the gpu provider" in server.log()


@pytest.mark.parametrize("kind", [Nginx, BlockingNginx, Haproxy, Apache])
def test_handshakes_in_flight_survive_the_service_and_offload_returns(kind, start, device, context):
    server = start(kind)
    visit(server.port, context)
    with device.stalled():
        clients = begin_handshakes(server.port, context, 1 if kind is BlockingNginx else 4)
        device.process.kill()
        device.process.wait()
    try:
        for client in clients:
            client.finish()
        visit(server.port, context)
    finally:
        device.require_ready()
    with verifying(server, 0.01) as visits:
        offloads(device)
    assert visits.errors == []
