"""`openssl speed -provider gpu` runs to its end, and the service's counters bear out its counts."""

import re

import pytest
from programs import FULL


def speed(openssl, options):
    """How many RSA-2048 signatures and verifications the command says that it made."""
    result = openssl.attempt(f"speed -provider gpu -elapsed -mr -seconds 1 {options} rsa2048")
    assert result.returncode == 0, result.stderr
    assert ":error:" not in result.stderr
    assert b"+F2:" in result.stdout
    log = result.stderr + result.stdout.decode()
    counts = [sum(map(int, re.findall(rf"\+R{line}:(\d+):2048:", log))) for line in (1, 2)]
    assert min(counts) > 0, log
    return counts


@pytest.mark.parametrize(
    ("options", "wait_fd"),
    [
        ("", "per-job"),
        ("-multi 2", "per-job"),
        ("-async_jobs 32", "per-job"),
        ("-async_jobs 32", "shared"),
        ("-multi 2 -async_jobs 16", "per-job"),
    ],
)
def test_every_operation_runs_on_the_device(unconfigured, service, options, wait_fd):
    before = service.work()
    counts = speed(
        unconfigured.having(OSSL_GPU_OFFLOAD="always", OSSL_GPU_WAIT_FD=wait_fd), options
    )
    for counted, now, then in zip(counts, service.work(), before, strict=True):
        assert now - then >= counted, service.status()


@pytest.mark.parametrize("options", ["", "-async_jobs 8"])
def test_without_a_service_the_cpu_serves(unconfigured, service, options):
    with service.doing():
        speed(unconfigured.having(OSSL_GPU_SOCKET=f"{service.socket}-absent"), options)


@pytest.mark.skipif(not FULL, reason="takes minutes: scripts/test --full")
def test_every_algorithm(unconfigured):
    result = unconfigured.attempt("speed -provider gpu -seconds 1 -bytes 4096", timeout=800)
    assert result.returncode == 0, result.stderr
    assert not re.search(r"RSA.*failure", result.stderr)
    for row in [rb"aes-256-cbc", rb"rsa +2048 bits", rb"ecdsa \(nistp256\)", rb"2048 bits ffdh"]:
        assert re.search(row, result.stdout)
