"""ossl-gpu metrics over HTTP, and the alert rules."""

import json
import re
import select
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection

import pytest
from operations import attempt, installed, run
from programs import BUILD, PATIENCE, ROOT, Service, clean_environment, wait_for

METRICS = [BUILD / "ossl-gpu", "metrics"]
RULES = ROOT / "conf/alerts.yml"
needs_server = pytest.mark.skipif(
    not (BUILD / "ossl-gpu-metrics").exists(), reason="libmicrohttpd-dev is not installed"
)


@contextmanager
def serving(service_socket, address="0"):
    command = [*METRICS, "--listen", address, "--socket", service_socket]
    how = {"env": clean_environment(), "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **how) as server:
        try:
            host, port = re.search(r"on (\S+), port (\d+)", server.stderr.readline()).groups()
            assert host == "127.0.0.1"
            yield int(port)
        finally:
            server.terminate()
    assert server.returncode == 0


def fetch(port, path, method="GET"):
    connection = HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    connection.request(method, path)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


@needs_server
@pytest.mark.parametrize("address", ["0", ":0", "127.0.0.1:0"])
def test_a_ready_service_is_reported_on_loopback(service, address):
    with serving(service.socket, address) as port:
        assert fetch(port, "/ready") == (200, "ready\n")
        status, text = fetch(port, "/metrics")
        assert status == 200
        assert f"\nossl_gpu_batches_total {service.status()['batches']}\n" in text
        assert fetch(port, "/metrics", "HEAD") == (200, "")
        assert fetch(port, "/metrics", "POST")[0] == 405
        assert fetch(port, "/")[0] == 404
        assert service.status()["clients"] == 0


@needs_server
def test_it_follows_a_service_that_is_absent_and_then_has_no_device():
    name = f"@ossl-gpu-test-{id(METRICS)}"
    with serving(name) as port:
        assert fetch(port, "/ready") == (503, f"{name}: no service is running\n")
        status, text = fetch(port, "/metrics")
        assert (status, text.splitlines()[-1]) == (200, "ossl_gpu_up 0")
        service = Service("cuda", "--device", "99", socket=name)
        try:
            assert not service.becomes_ready()
            wait_for(lambda: "\nossl_gpu_ready 0\n" in fetch(port, "/metrics")[1], "a new status")
            assert fetch(port, "/ready")[0] == 503
        finally:
            service.stop()


@needs_server
def test_silent_and_garbled_callers_hold_nobody_up(service):
    with serving(service.socket) as port:
        callers = [
            socket.create_connection(("127.0.0.1", port), PATIENCE, ("127.0.0.2", 0))
            for _ in range(50)
        ]
        wait_for(lambda: select.select(callers, [], [], 0)[0][33:], "all but 16 to be closed")
        closed = select.select(callers, [], [], 0)[0]
        kept = [caller for caller in callers if caller not in closed]
        assert len(kept) == 16
        kept[0].sendall(b"GET /metrics HTTP/1.1\r\nHost")
        kept[1].sendall(bytes(range(256)))
        assert fetch(port, "/ready")[0] == 200
        for caller in callers:
            caller.close()


@needs_server
def test_many_requests_ask_the_service_seldom(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(str(tmp_path / "socket"))
        listener.listen()
        asked = 0
        with serving(tmp_path / "socket") as port, ThreadPoolExecutor(1) as callers:
            began = time.monotonic()
            answers = callers.submit(lambda: {fetch(port, "/ready")[0] for _ in range(100)})
            while not answers.done():
                if select.select([listener], [], [], 0.01)[0]:
                    listener.accept()[0].close()
                    asked += 1
            assert answers.result() == {503}
            assert 1 <= asked <= 1 + (time.monotonic() - began) / 0.1


@needs_server
def test_wrong_and_busy_addresses_are_refused(service):
    for address in ["", "127.0.0.1", "127.0.0.1:", ":65536", ":-1"]:
        assert attempt(*METRICS, "--listen", address).returncode == 2
    with serving(service.socket) as port:
        result = attempt(*METRICS, "--listen", f":{port}")
    assert (result.returncode, "in use" in result.stderr) == (1, True)


def test_promtool_accepts_the_metrics_and_the_rules_name_only_those(service):
    text = run(BUILD / "ossl-gpu", "status", "--prometheus", "--socket", service.socket)
    subprocess.run([installed("promtool"), "check", "metrics"], input=text.encode(), check=True)
    run(installed("promtool"), "check", "rules", RULES)
    used = set(re.findall(r"ossl_gpu_\w+", RULES.read_text()))
    assert used <= set(re.findall(r"(?m)^ossl_gpu_\w+", text))


HEALTHY = {
    "ossl_gpu_up": "1x30",
    "ossl_gpu_ready": "1x30",
    "ossl_gpu_upstreams": "2x30",
    "ossl_gpu_upstreams_ready": "2x30",
    "ossl_gpu_certificate_left_seconds": "0x30",
    "ossl_gpu_check_failures_total": "0x30",
    "ossl_gpu_device_failures_total": "0x30",
    "ossl_gpu_refused_connections_total": "3x30",
    "ossl_gpu_rsa_private_ops_total": "0+1000x30",
    'ossl_gpu_cpu_fallbacks_total{reason="quicker"}': "0+500x30",
    'ossl_gpu_cpu_fallbacks_total{reason="deadline"}': "0+1x30",
}
TROUBLES = [
    (None, {}),
    ("MetricsMissing", {"ossl_gpu_up": "_x30"}),
    ("NotServing", {"ossl_gpu_up": "0x30"}),
    ("NotServing", {"ossl_gpu_ready": "0x30"}),
    ("WrongResults", {"ossl_gpu_check_failures_total": "0x10 1x20"}),
    ("DeviceFailed", {"ossl_gpu_device_failures_total": "0x10 1x20"}),
    ("Overloaded", {'ossl_gpu_cpu_fallbacks_total{reason="deadline"}': "0+50x30"}),
    ("RefusingPeers", {"ossl_gpu_refused_connections_total": "0+15x30"}),
    ("UpstreamDown", {"ossl_gpu_upstreams_ready": "1x30"}),
    ("CertificateExpiring", {"ossl_gpu_certificate_left_seconds": "86400x30"}),
    (None, {"ossl_gpu_certificate_left_seconds": "864000x30"}),
]


def test_each_trouble_raises_its_alert_and_no_other(tmp_path):
    def case(alert, changes):
        series = [
            {"series": name, "values": values} for name, values in (HEALTHY | changes).items()
        ]
        firing = [{"labels": f'{{alertname="OsslGpu{alert}"}}', "value": 1}] if alert else []
        query = 'count by (alertname) (ALERTS{alertstate="firing"})'
        checks = [{"expr": query, "eval_time": "29m", "exp_samples": firing}]
        return {"interval": "1m", "input_series": series, "promql_expr_test": checks}

    cases = {"rule_files": [str(RULES)], "tests": [case(*trouble) for trouble in TROUBLES]}
    (tmp_path / "cases.yml").write_text(json.dumps(cases))
    run(installed("promtool"), "test", "rules", tmp_path / "cases.yml")
