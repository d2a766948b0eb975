"""s_server and s_client on loopback, with the provider at one end or at both."""

import re
import subprocess
from contextlib import contextmanager

import pytest
from programs import wait_for

HANDSHAKES = 2
RSA_KEY_EXCHANGE = "-tls1_2 -cipher AES128-GCM-SHA256"


@contextmanager
def serving(openssl, options):
    """Yields the address of a server that answers one web request for each connection."""
    log = openssl.folder / "server.log"
    arguments = f"s_server -accept 127.0.0.1:0 -www -cert cert.pem -key key.pem {options}"
    with log.open("wb") as output:
        server = openssl.start(arguments, stdin=subprocess.DEVNULL, stdout=output, stderr=output)

    def address():
        assert server.poll() is None, log.read_text()
        return re.search(r"ACCEPT (127\.0\.0\.1:\d+)\n", log.read_text())

    try:
        yield wait_for(address, "the server")[1]
        assert server.poll() is None, log.read_text()
    finally:
        server.kill()
        server.wait()


def fetch_page(openssl, address, options):
    checks = "-CAfile cert.pem -verify_return_error -verify_hostname localhost"
    page = openssl(f"s_client -connect {address} -quiet {checks} {options}", b"GET / HTTP/1.0\n\n")
    assert page.startswith(b"HTTP/1.0 200 ok")
    return page


@pytest.mark.parametrize("mode", ["", "-async"], ids=["blocking", "async"])
@pytest.mark.parametrize("version", ["-tls1_2", "-tls1_3"])
def test_server_signs(gpu, stock, key, service, mode, version):
    with serving(gpu, mode) as address, service.doing(private=HANDSHAKES * key.private):
        for _ in range(HANDSHAKES):
            fetch_page(stock, address, version)


@pytest.mark.usefixtures("plain_key")
@pytest.mark.parametrize("mode", ["", "-async"], ids=["blocking", "async"])
def test_rsa_key_exchange(gpu, service, mode):
    with serving(gpu, mode) as address, service.doing(HANDSHAKES, HANDSHAKES):
        for _ in range(HANDSHAKES):
            assert b"Cipher is AES128-GCM-SHA256" in fetch_page(gpu, address, RSA_KEY_EXCHANGE)


@pytest.mark.parametrize("mode", ["", "-async"], ids=["blocking", "async"])
def test_client_verifies_and_signs(gpu, stock, key, service, mode):
    asks_for_certificate = "-Verify 1 -verify_return_error -CAfile cert.pem"
    with serving(stock, asks_for_certificate) as address, service.doing(key.private, key.public):
        page = fetch_page(gpu, address, f"-cert cert.pem -key key.pem {mode}")
    assert b"Client certificate" in page
