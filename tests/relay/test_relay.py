"""The real programs through a relay, set up as docs/relay.md says, over loopback."""

import json
import re
import shutil
import signal
import subprocess
import textwrap
import time
from contextlib import ExitStack

import pytest
from operations import GOOD_CNF, Report, attempt, free_port, installed, run
from programs import BUILD, ROOT, Service, clean_environment, running_service, wait_for

GUIDE = (ROOT / "docs/relay.md").read_text()


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The options for a holder of one of the certificates that the guide's commands make."""
    folder = tmp_path_factory.mktemp("certificates")
    script = textwrap.dedent(re.search(r"(?s)    new\(\) \{.*?\n\n", GUIDE)[0])
    script = script.replace("gpu1.example.com", "localhost")
    for name in "gpu1", "web1":
        script += f"""cp {name}.key old-{name}.key
            openssl x509 -x509toreq -in {name}.pem -key {name}.key -copy_extensions copy |
                openssl x509 -req -CA ca.pem -CAkey ca.key -days 0 -copy_extensions copy \\
                    -out old-{name}.pem\n"""
    run("bash", "-ec", script, cwd=folder)
    time.sleep(1)  # The old ones expire.

    def options(name):
        own = ["--tls-cert", folder / f"{name}.pem", "--tls-key", folder / f"{name}.key"]
        return [*own, "--tls-ca", folder / "ca.pem"]

    return options


@pytest.fixture(scope="module")
def upstream(files):
    with running_service("--listen", "127.0.0.1:0", *files("gpu1")) as running:
        yield running


@pytest.fixture
def start():
    with ExitStack() as stack:

        def start_one(*options, **where):
            service = Service("auto", *options, **where)
            stack.callback(service.stop)
            service.becomes_ready()
            return service

        yield start_one


@pytest.fixture
def fake_upstream(start, files, tmp_path):
    """Starts an upstream whose device passes for a GPU."""
    (tmp_path / "ossl-gpud").symlink_to(BUILD / "tests/bin/fake_gpud")
    return lambda port=0, name="gpu1": start(
        "--listen", f"127.0.0.1:{port}", *files(name), folder=tmp_path
    )


def by_name(service):
    return service.status()["listen"].replace("127.0.0.1", "localhost")


def check(relay, tmp_path):
    (tmp_path / "openssl.cnf").write_text(GOOD_CNF)
    variables = {"OSSL_GPU_SOCKET": relay.socket, "OPENSSL_CONF": tmp_path / "openssl.cnf"}
    return Report(attempt(BUILD / "ossl-gpu", "check", **variables))


def start_bench(relay, options):
    """It fails if an operation does, or gives another result than OpenSSL's."""
    return subprocess.Popen(
        [BUILD / "ossl-gpu", "bench", "--json", "--no-baseline", *options.split()],
        env=clean_environment(OSSL_GPU_SOCKET=relay.socket, OSSL_GPU_AUTOSTART="no"),
        stdout=subprocess.PIPE,
    )


def rows_of(bench):
    return json.loads(bench.communicate()[0])["rows"]


def test_private_operations_travel_and_public_ones_stay(upstream, start, files, tmp_path):
    relay = start("--upstream", by_name(upstream), *files("web1"))
    (tmp_path / "openssl.cnf").write_text(GOOD_CNF)
    (tmp_path / "message").write_text("An ordinary message.\n")
    gpu = {"OPENSSL_CONF": "openssl.cnf", "OSSL_GPU_SOCKET": relay.socket, "cwd": tmp_path}
    gpu["OSSL_GPU_OFFLOAD"] = "always"
    run("openssl", "genrsa", "-out", "key.pem", cwd=tmp_path)
    sign = ["openssl", "dgst", "-sign", "key.pem", "-hex", "message"]
    crypt = ["openssl", "pkeyutl", "-inkey", "key.pem", "-pkeyopt", "rsa_padding_mode:oaep"]

    with upstream.doing():
        run(*crypt, "-encrypt", "-in", "message", "-out", "secret", **gpu)
    with upstream.doing(private=2):
        assert run(*sign, **gpu) == run(*sign, cwd=tmp_path)
        assert run(*crypt, "-decrypt", "-in", "secret", **gpu) == "An ordinary message.\n"
    wait_for(lambda: upstream.status()["keys"] == 0, "the key to be wiped")


def test_status_metrics_and_check_show_both_ends(upstream, start, files, tmp_path):
    relay = start("--upstream", by_name(upstream), *files("web1"))
    report = check(relay, tmp_path)
    assert report.status == 0, report.text
    assert report.has("ok", "with a round trip of")
    assert report.has("ok", "signed on the device")
    assert not any(finding.subject == "driver" for finding in report.findings)
    assert check(upstream, tmp_path).has("ok", "1 connected to 127.0.0.1:")

    status = relay.status()
    assert (status["backend"], status["state"], status["upstreams_ready"]) == ("relay", "ready", 1)
    (row,) = (row for row in status["upstream_list"] if row["ready"])
    assert row["rsa_private_ops"] == status["rsa_private_ops"] > 0 < row["round_trip_us"]
    (seen,) = upstream.status()["relay_list"]
    assert (seen["name"], seen["rsa_private_ops"]) == ("CN=web1", row["rsa_private_ops"])

    for service, kind, peer in (relay, "upstream", row), (upstream, "relay", seen):
        ask = [BUILD / "ossl-gpu", "status", "--socket", service.socket]
        labels = f'{{name="{peer["name"]}",address="{peer["address"]}"}}'
        metrics = run(*ask, "--prometheus")
        assert f"_{kind}_rsa_private_ops_total{labels} {row['rsa_private_ops']}\n" in metrics
        assert f"\nossl_gpu_{kind}_round_trip_seconds{labels} " in metrics
        assert peer["address"] in run(*ask, "--interval", "0.01").partition(f"{kind}_list")[2]


@pytest.mark.parametrize(
    ("upstreams", "relays", "host", "finding"),
    [
        ("old-gpu1", "web1", "localhost", "has an expired certificate"),
        ("gpu1", "old-web1", "localhost", "this relay's certificate has expired"),
        ("gpu1", "web1", "127.0.0.1", "has a certificate with the wrong name"),
        (None, "web1", "127.0.0.1", "is unreachable: Connection refused"),
    ],
)
def test_check_names_the_trouble(
    upstreams, relays, host, finding, fake_upstream, start, files, tmp_path
):
    port = free_port()
    if upstreams:
        fake_upstream(port, upstreams)
    relay = start("--upstream", f"{host}:{port}", *files(relays))
    report = check(relay, tmp_path)
    assert report.has("FAIL", finding), report.text
    assert report.has("FAIL", "own certificate has expired") == relays.startswith("old")
    assert attempt(BUILD / "ossl-gpu", "status", "--ready", "--socket", relay.socket).returncode


def test_no_signature_fails_while_the_upstream_stalls_dies_and_returns(fake_upstream, start, files):
    port = free_port()
    first = fake_upstream(port)
    relay = start("--upstream", f"localhost:{port}", *files("web1"))
    with start_bench(relay, "--bits 1024 --concurrency 8 --seconds 6") as bench:
        wait_for(lambda: first.work()[0] > 20, "signatures")
        first.process.send_signal(signal.SIGSTOP)
        time.sleep(0.5)
        first.process.kill()
        first.process.wait()
        second = fake_upstream(port)
        (row,) = rows_of(bench)
    assert second.work()[0] > 0
    # Under `always` the bench remarks on work that the CPU did, and on nothing else.
    assert "device_share" in row or "CPU" in row["error"], row
    assert relay.status()["cpu_fallbacks"]["device_error"] > 0


def test_auto_keeps_a_blocking_caller_on_the_cpu_when_that_is_quicker(fake_upstream, start, files):
    command = [BUILD / "tests/bin/delay_proxy", fake_upstream().status()["listen"], "30000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as proxy:
        try:
            port = proxy.stdout.readline().split(":")[1].strip()
            relay = start("--upstream", f"localhost:{port}", *files("web1"))
            options = "--bits 2048 --concurrency 1 --blocking --offload auto --warm-up 1"
            (row,) = rows_of(start_bench(relay, options))
        finally:
            proxy.terminate()
    assert row["device_share"] < 0.05
    assert row["cpu_reason"] == "quicker"


def test_there_is_no_mode_without_certificates(files, tmp_path):
    gpud = [BUILD / "ossl-gpud", "--socket", tmp_path / "socket"]
    for role in "--listen", "--upstream":
        for given in [], files("web1")[:4], files("web1")[2:]:
            result = attempt(*gpud, role, "127.0.0.1:1", *given)
            assert result.returncode == 2
            assert "need --tls-cert" in result.stderr
    for options in [], ["--listen", "127.0.0.1:0", "--upstream", "127.0.0.1:1"]:
        assert attempt(*gpud, *options, *files("web1")).returncode == 2

    mismatched = [*files("web1")[:2], *files("gpu1")[2:]]
    for given, named in (mismatched, "gpu1.key"), (files("missing"), "missing.pem"):
        result = attempt(*gpud, "--listen", "127.0.0.1:0", *given)
        assert result.returncode == 1
        assert re.search(f"cannot use .*{named}", result.stderr)


def test_the_template_unit_is_the_usual_one_with_a_network(tmp_path):
    def sandbox(*names):
        settings = {}
        for name in names:
            text = (ROOT / "conf" / name).read_text().split("\nUser=")[-1].split("[Install]")[0]
            for setting, value in re.findall(r"(?m)^(\w+)=(.*)", text):
                settings[setting] = settings.get(setting, []) + value.split() if value else []
        return {setting: values for setting, values in settings.items() if values}

    assert sandbox("ossl-gpud@.service") == sandbox("ossl-gpud.service", "ossl-gpud-network.conf")

    unit = tmp_path / "ossl-gpud@3.service"
    shutil.copy(ROOT / "conf/ossl-gpud@.service", unit)
    unit.write_text(unit.read_text().replace("/usr/bin/ossl-gpud", str(BUILD / "ossl-gpud")))
    result = attempt(installed("systemd-analyze"), "verify", "--man=no", unit)
    assert result.returncode == 0, result.stderr
    assert "ossl-gpud" not in result.stderr
