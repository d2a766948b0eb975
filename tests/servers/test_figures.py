"""The benchmark's client and its checks. No figure is judged here."""

import json
import subprocess
import sys

import figures as driver
import pytest
from rig.programs import MeasurementError
from rig.tls_clients import Load
from rig.tls_servers import BlockingNginx, Nginx, wait_for
from sections import tls
from server_fixtures import BUILD


def test_each_handshake_that_the_client_counts_is_one_signature(start, device):
    server = start(Nginx)
    before = device.rig.private_operations()
    with Load(server, connections=8) as load:
        wait_for(lambda: device.rig.private_operations() > before + 50, "some load")
        figures = load.period(last=True)
    assert figures["handshakes"] == device.rig.private_operations() - before
    assert figures["failures"] == 0
    assert 0 < figures["p50_ms"] <= figures["p99_ms"]


@pytest.mark.parametrize("edits", [{"return 200": "return 503"}, {" TLSv1.3": ""}])
def test_the_client_counts_a_bad_answer_as_a_failure(edits, start):
    with Load(start(BlockingNginx, offload="", edits=edits), connections=1, rate=200) as load:
        figures = wait_for(lambda: (period := load.period())["failures"] and period, "a failure")
    assert figures["handshakes"] == 0


@pytest.mark.parametrize(
    ("key", "provider", "change", "complaint"),
    [
        ("ecdsa", False, {"server_busy": 0.9}, "busy"),
        ("ecdsa", False, {"on_device": 0.1}, "baseline"),
        ("rsa:2048", True, {"on_device": 0.5}, "CPU"),
        ("rsa:2048", True, {"failures": 1}, "failed"),
        ("rsa:2048", True, {"verified": 0}, "failed"),
    ],
)
def test_a_figure_needs_its_counters(key, provider, change, complaint):
    case = tls.Case(Nginx, key, 1, provider, must_offload=provider)
    row = {"failures": 0, "verified": 9, "on_device": float(provider), "server_busy": 1.0}
    tls.judge(case, row)
    with pytest.raises(MeasurementError, match=complaint):
        tls.judge(case, row | change)


def test_the_command_measures_a_section(start, device, tmp_path):
    start(Nginx).kill()
    options = "--sections module --tls-bits 2048 --offload always --repeats 1 --connections 8"
    command = [sys.executable, driver.__file__, *options.split(), "--build", BUILD]
    command += ["--tls-seconds", "1", "--tls-warm-up", "0.3", "--out", tmp_path / "figures.json"]
    result = subprocess.run(
        [*command, "--backend", device.rig.status()["backend"]], capture_output=True, timeout=300
    )
    assert (tmp_path / "figures.json").exists(), result.stderr
    ((baseline, offloaded),) = json.loads((tmp_path / "figures.json").read_text())[
        "sections"
    ].values()
    assert baseline["on_device"] == 0 < offloaded["on_device"]
    assert offloaded["share"] == offloaded["per_second"] / baseline["per_second"]
    assert result.returncode == int("error" in baseline | offloaded)
