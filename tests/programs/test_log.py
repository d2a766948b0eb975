"""OSSL_GPU_LOG: the provider's account of its decisions."""

import json
import os
import subprocess
from dataclasses import replace

import pytest

pytestmark = pytest.mark.usefixtures("plain_key")
SIGN = "dgst -sign key.pem message"


def events(text):
    return {(line := json.loads(row))["event"]: line for row in text.splitlines()}


def test_it_tells_of_the_device_and_ends_with_the_counters(gpu, service, tmp_path):
    with service.doing(private=1):
        gpu.having(OSSL_GPU_LOG="log")(SIGN)
    logged = events((tmp_path / "log").read_text())
    assert list(logged) == ["loaded", "dialled", "device", "totals"]
    assert (logged["dialled"]["socket"], logged["dialled"]["result"]) == (
        service.socket,
        "connected",
    )
    assert logged["totals"]["device_rsa_private_ops"] == 1
    assert (tmp_path / "log").stat().st_mode & 0o077 == 0


def test_it_names_the_reason_for_the_cpu_and_keeps_text_as_text(gpu):
    socket = '/nowhere/"a\\b"\n%sé'
    logged = events(gpu.having(OSSL_GPU_LOG="stderr", OSSL_GPU_SOCKET=socket).attempt(SIGN).stderr)
    assert logged["dialled"]["socket"] == socket
    assert logged["cpu"]["reason"] == "no_service"
    assert logged["totals"]["cpu_no_service"] == 1


def test_a_log_that_cannot_be_written_costs_only_a_line(gpu, stock):
    result = gpu.having(OSSL_GPU_LOG="/nowhere/log").attempt(SIGN)
    assert result.stdout == stock(SIGN)
    assert "cannot write to OSSL_GPU_LOG: No such file" in result.stderr


def test_a_closed_pipe_or_a_size_limit_does_not_end_the_program(gpu):
    limited = replace(gpu, launcher=("prlimit", "--fsize=0")).having(OSSL_GPU_LOG="log")
    assert len(limited("rand 4")) == 4

    reader, writer = os.pipe()
    os.close(reader)
    logging = gpu.having(OSSL_GPU_LOG="stderr")
    with logging.start("list -providers", stdout=subprocess.DEVNULL, stderr=writer) as process:
        os.close(writer)
        assert process.wait() == 0


def test_nothing_is_logged_unasked(gpu):
    assert gpu.attempt(SIGN).stderr == ""
