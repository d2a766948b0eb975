"""ngx_ssl_gpu_module.so, with one worker: whatever blocks that worker, blocks the test."""

import os
import random
import signal
import ssl
import subprocess
import time

import pytest
from rig.tls_clients import PATIENCE, REQUEST, dial, fetch, trusting, visit
from rig.tls_servers import Nginx, is_running, wait_for
from server_fixtures import FULL, HalfOpen, begin_handshakes, descriptors, serves_others_meanwhile

VERSIONS = [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3]
RUNNERS = 64


def in_http(*lines):
    return {"access_log off;": "\n".join(["access_log off;", *lines])}


def other_server(name, identity, *lines):
    return (
        f"server {{ listen 127.0.0.1:8443 ssl; server_name {name}; {' '.join(lines)}"
        f'ssl_certificate "{identity.certificate}"; ssl_certificate_key "{identity.key}";'
        'return 200 "ok\\n"; }'
    )


def after_the_default_server(*servers):
    return {"}\n\nstream {": "\n".join([*servers, "}\n\nstream {"])}


def paused_before(device):
    """Only a job that pauses gives the service a descriptor."""
    return device.holds("wakers") > 0


@pytest.fixture(autouse=True)
def _no_earlier_client(device):
    wait_for(lambda: device.holds("wakers") == 0, "earlier servers to go")


def s_client(server, *options):
    command = ["openssl", "s_client", "-connect", f"127.0.0.1:{server.port}", "-ign_eof"]
    command += ["-CAfile", server.identity.certificate, "-verify_return_error", *options]
    environment = server.rig.environment()
    result = subprocess.run(
        command, input=REQUEST, env=environment, capture_output=True, timeout=PATIENCE
    )
    return result.stdout.decode(errors="replace")


@pytest.mark.parametrize("version", VERSIONS, ids=lambda version: version.name)
@pytest.mark.parametrize("port", ["port", "other_port"], ids=["http", "stream"])
def test_the_worker_serves_others_while_signatures_are_in_flight(
    port, version, start, device, context
):
    """There are more handshakes than runners, and no worker_connections left for anything else."""
    count = RUNNERS + 10
    server = start(Nginx, edits={"worker_connections 4096": f"worker_connections {count + 12}"})
    context.maximum_version = version
    serves_others_meanwhile(server, getattr(server, port), count, device, context)
    assert device.holds("wakers") == RUNNERS


def test_stream_carries_data_afterwards(start, device, context):
    server = start(Nginx)
    with (
        device.signing(1),
        context.wrap_socket(dial(server.other_port), server_hostname="localhost") as connection,
    ):
        assert connection.recv(100) == b"ok\n"


def test_http2(start, device, context):
    preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes.fromhex("000000 04 00 00000000")
    fields = b"\x82\x87\x04\x07/health\x01\x09localhost"
    headers = bytes([0, 0, len(fields), 1, 5, 0, 0, 0, 1]) + fields
    server = start(Nginx)
    context.set_alpn_protocols(["h2"])
    with (
        device.signing(1),
        context.wrap_socket(dial(server.port), server_hostname="localhost") as connection,
    ):
        assert connection.selected_alpn_protocol() == "h2"
        assert fetch(connection, preface + headers).endswith(b"ok\n")
    assert paused_before(device)


@pytest.mark.parametrize(
    ("kind", "setting", "signatures", "pauses"),
    [
        ("rsa:3072", "on", 1, True),
        ("rsa-pss:2048", "on", 1, True),
        ("rsa:2048", "off", 1, False),
        ("ecdsa", "on", 0, False),
    ],
)
def test_sni_picks_the_key_and_the_setting(
    kind, setting, signatures, pauses, start, device, identity
):
    """A regex under pcre_jit needs more stack than a job has."""
    other = identity(kind, "other.test")
    opposite = {"on": "off", "off": "on"}[setting]
    edits = after_the_default_server(
        other_server(r"~^(o|t|h|e|r)+\.test$", other, f"ssl_gpu_async {setting};")
    ) | {"ssl_gpu_async on;\n": f"ssl_gpu_async {opposite};\n", "events {": "pcre_jit on; events {"}
    server = start(Nginx, edits=edits)
    with device.signing(signatures):
        visit(server.port, trusting(other), "other.test")
    assert paused_before(device) == pauses


@pytest.mark.parametrize("version", VERSIONS, ids=lambda version: version.name)
def test_client_certificates(version, start, device, identity):
    known, stranger = identity("rsa:2048", "known.test"), identity("rsa:2048", "stranger.test")
    verify = "ssl_verify_client on;", f'ssl_client_certificate "{known.certificate}";'
    server = start(Nginx, edits=in_http(*verify))

    def visit_as(client):
        context = trusting(server.identity)
        context.maximum_version = version
        context.load_cert_chain(client.certificate, client.key)
        visit(server.port, context)

    with device.signing(2):
        visit_as(known)
        with pytest.raises(ConnectionError, match="400"):
            visit_as(stranger)
    assert paused_before(device)


@pytest.mark.parametrize("version", VERSIONS, ids=lambda version: version.name)
@pytest.mark.parametrize("tickets", ["on", "off"])
def test_resumption_needs_no_signature(tickets, version, start, device, context):
    cache = f"ssl_session_tickets {tickets};", "ssl_session_cache shared:sessions:1m;"
    server = start(Nginx, edits=in_http(*cache))
    context.maximum_version = version
    session = None
    for resumes in False, True:
        with (
            device.signing(int(not resumes)),
            context.wrap_socket(
                dial(server.port), server_hostname="localhost", session=session
            ) as connection,
        ):
            assert fetch(connection).endswith(b"ok\n")
            assert connection.session_reused == resumes
            session = connection.session


def test_a_hello_retry_request(start, device):
    server = start(Nginx, edits=in_http("ssl_ecdh_curve prime256v1;"))
    with device.signing(1):
        output = s_client(server, "-groups", "X25519:P-256", "-msg")
    assert output.count(", ClientHello") == 2
    assert "200 OK" in output
    assert paused_before(device)


def test_early_data_is_accepted_or_skipped(start, device, tmp_path):
    session, early = tmp_path / "session", tmp_path / "early"
    early.write_bytes(REQUEST)
    server = start(Nginx, edits=in_http("ssl_early_data on;"))
    with device.signing(1):
        assert "200 OK" in s_client(server, "-sess_out", session)
        accepted = s_client(server, "-sess_in", session, "-early_data", early)
    assert "Early data was accepted" in accepted
    assert "200 OK" in accepted

    # The new worker has other ticket keys.
    server.reload()
    with device.signing(1):
        skipped = s_client(server, "-sess_in", session, "-early_data", early)
    assert "Early data was rejected" in skipped
    assert "200 OK" in skipped
    assert paused_before(device)


def test_rsa_key_exchange_blocks(start, device):
    server = start(Nginx)
    with device.signing(1):
        assert "200 OK" in s_client(server, "-tls1_2", "-cipher", "AES128-GCM-SHA256")
    assert not paused_before(device)


def test_a_chain_of_several_records_and_a_stapled_response(start, device, identity, tmp_path):
    own, chain, staple = identity(), tmp_path / "chain.pem", tmp_path / "staple.der"
    chain.write_text(own.certificate.read_text() * 30)
    staple.write_bytes(bytes.fromhex("30030a0103"))
    stapling = in_http("ssl_stapling on;", f'ssl_stapling_file "{staple}";')
    server = start(Nginx, edits=stapling | {"cert.pem": f'"{chain}"'})
    for version in "-tls1_2", "-tls1_3":
        with device.signing(1):
            output = s_client(server, version, "-status")
        assert "trylater" in output
        assert "200 OK" in output
        assert paused_before(device)
        server.reload()


def test_a_job_is_polled_when_no_descriptor_is_left_to_watch_it(start, device, context):
    server = start(Nginx)
    with context.wrap_socket(dial(server.port), server_hostname="localhost"):
        needed = descriptors(server)
    server.kill()
    server = start(Nginx, edits={"nofile 8192": f"nofile {needed - 1}", "4096": "12"})
    with device.signing(1):
        visit(server.port, context)
    assert paused_before(device)


def test_events_that_are_posted_under_accept_mutex(start, device, context):
    edits = {"events {": "events { accept_mutex on; multi_accept on;", " reuseport": ""}
    server = start(Nginx, edits=edits, workers=2)
    with device.signing(20):
        for client in [HalfOpen(server.port, context) for _ in range(20)]:
            client.finish()
    assert paused_before(device)


def test_jobs_that_share_a_wait_descriptor(start, device, context):
    server = start(Nginx, provider_settings="wait_fd = shared\n")
    with device.signing(40):
        for client in [HalfOpen(server.port, context) for _ in range(40)]:
            client.finish()
    assert device.holds("wakers") == 1


def test_the_module_loads_without_stream_and_before_it(start, device, context):
    stream = "load_module modules/ngx_stream_module.so;\n"
    server = start(Nginx, edits={stream: "", "env OPENSSL_CONF;": f"{stream}env OPENSSL_CONF;"})
    HalfOpen(server.other_port, context).finish()
    assert paused_before(device)

    path = server.folder / "nginx.conf"
    path.write_text(path.read_text().replace(stream, "").partition("\nstream {")[0])
    server.reload()
    with device.signing(1):
        visit(server.port, context)


@pytest.mark.parametrize("port", ["port", "other_port"], ids=["http", "stream"])
def test_aborted_handshakes_leave_nothing_behind(port, start, device, context):
    """Each round ends connections that are paused, and some that still wait for a runner."""
    server, chance = start(Nginx), random.Random(5)

    def abort_a_round():
        with device.stalled():
            clients = begin_handshakes(getattr(server, port), context, RUNNERS + 20)
            for client in clients:
                client.socket.sendall(chance.randbytes(chance.choice([0, 0, 3, 500])))
                chance.choice([client.reset, client.socket.close])()
        visit(server.port, context)

    HalfOpen(getattr(server, port), context).finish()
    (worker,) = server.serving()
    before = descriptors(server)
    for _ in range(10 if FULL else 2):
        abort_a_round()
    assert server.serving() == {worker}
    assert device.holds("wakers") == RUNNERS
    wait_for(lambda: descriptors(server) <= before + 2 * RUNNERS, "descriptors to be closed")


def test_a_timeout_during_the_pause_closes_the_connection_afterwards(start, device, context):
    server = start(Nginx, edits=in_http("client_header_timeout 300ms;"))
    wait_for(lambda: HalfOpen(server.port, context).succeeds(), "a handshake within the timeout")
    (worker,) = server.serving()
    with device.stalled():
        clients = begin_handshakes(server.port, context, RUNNERS + 5)
        os.kill(server.master(), signal.SIGHUP)
        time.sleep(0.6)
        assert is_running(worker)
    assert {client.succeeds() for client in clients} == {False}
    wait_for(lambda: not is_running(worker), "the old worker to end")
