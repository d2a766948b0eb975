"""ossl-gpu status, as a table, as it changes, and for Prometheus."""

import json
import re
import subprocess
from contextlib import contextmanager

import pytest
from operations import attempt, run
from programs import BUILD, ROOT, Service, clean_environment, wait_for

STATUS = [BUILD / "ossl-gpu", "status"]
# The distribution's Python has Prometheus's own parser; the one that runs the tests may not.
PARSE = """
import json, sys
from prometheus_client.parser import text_string_to_metric_families as families
text = open(sys.argv[1], encoding="utf-8").read()
print(json.dumps([(f.type, s.name, s.labels, s.value) for f in families(text) for s in f.samples]))
"""


@pytest.fixture
def scrape(tmp_path):
    if attempt("sh", "-c", "/usr/bin/python3 -c 'import prometheus_client'").returncode != 0:
        pytest.skip("python3-prometheus-client is not installed")

    def samples(socket):
        (tmp_path / "metrics").write_text(run(*STATUS, "--prometheus", "--socket", socket))
        return json.loads(run("/usr/bin/python3", "-c", PARSE, tmp_path / "metrics"))

    return samples


def provider(service, offload):
    return {
        "OPENSSL_MODULES": BUILD,
        "OSSL_GPU_SOCKET": service.socket,
        "OSSL_GPU_OFFLOAD": offload,
    }


def speed(seconds):
    options = ["-provider", "gpu", "-elapsed", "-async_jobs", "16", "-seconds", str(seconds)]
    return ["openssl", "speed", *options, "rsa1024"]


@pytest.fixture(scope="module")
def used(service):
    """The service, at rest after some load."""
    run(*speed(1), **provider(service, "always"))
    wait_for(lambda: service.status()["clients"] + service.status()["in_flight"] == 0, "rest")
    return service


@contextmanager
def running(command, **variables):
    pipe = subprocess.PIPE
    environment = clean_environment(**variables)
    with subprocess.Popen(command, env=environment, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def test_histograms_account_for_every_batch_and_operation(used):
    status = used.status()
    sizes, latency = status["batch_size"], status["latency_us"]
    operations = status["rsa_private_ops"] + status["rsa_public_ops"]
    assert sizes["sum"] == operations > status["batches"]
    for histogram, count in [(sizes, status["batches"]), (latency, operations)]:
        total, more = histogram.pop("sum"), histogram.pop("more")
        bounds = [0, *map(int, histogram)]
        counts = [*histogram.values(), more]
        assert sum(counts) == count
        assert total >= sum(n * below for n, below in zip(counts, bounds, strict=True))
        assert more or total <= sum(n * int(bound) for bound, n in histogram.items())
    # At most 16 operations can have been waiting at any time.
    assert status["queue_wait_us"] <= 16 * 1000 * status["uptime_ms"]


def test_the_table_summarizes_the_histograms(used):
    status, table = used.status(), run(*STATUS, "--interval", "0.01", "--socket", used.socket)
    sizes = status["batch_size"]
    mean = sizes.pop("sum") / status["batches"]
    ordered = [bound for bound, count in sizes.items() for _ in range(count)]
    median = ordered[(len(ordered) - 1) // 2]
    assert re.search(rf"^batch_size\n +mean +{mean:.1f} +-\n +p50 +<= {median} +-\n", table, re.M)
    assert re.search(rf"^rsa_private_ops +{status['rsa_private_ops']} +0/s$", table, re.M)


def test_prometheus_gets_the_same_figures(used, scrape):
    status, samples = used.status(), scrape(used.socket)
    value = {(name, *labels.values()): number for _, name, labels, number in samples}
    assert len(value) == len(samples)
    assert "unknown" not in {kind for kind, *_ in samples}
    assert value["ossl_gpu_up",] == value["ossl_gpu_ready",] == 1
    assert value["ossl_gpu_rsa_private_ops_total",] == status["rsa_private_ops"] > 0
    assert value["ossl_gpu_batch_size_bucket", "+Inf"] == status["batches"]
    assert value["ossl_gpu_latency_seconds_sum",] == status["latency_us"]["sum"] / 1e6
    within = sum(status["latency_us"][bound] for bound in ["100", "200", "300", "500"])
    assert value["ossl_gpu_latency_seconds_bucket", "0.0005"] == within
    assert value["ossl_gpu_latency_seconds_count",] == status["batch_size"]["sum"]

    names = " ".join(name for name, *_ in value)
    manual = (ROOT / "docs/monitoring.md").read_text()
    numbers = [name for name in status if not isinstance(status[name], str) and name != "pid"]
    assert [name for name in numbers if re.sub("_[mu]s$", "", name) not in names] == []
    assert [name for name in status if f"`{name}`" not in manual] == []


def test_any_text_survives_as_a_label(scrape):
    service = Service("cuda", "--device", "99", socket=f'@{id(scrape)} "a\\n"}} 1\nb\tc\\')
    try:
        assert not service.becomes_ready()
        (labels,) = [found for _, name, found, _ in scrape(service.socket) if "info" in name]
    finally:
        service.stop()
    assert labels["socket"] == service.socket.replace("\t", " ")
    assert labels["state"] == "no_device"


def test_an_absent_service_is_down():
    result = attempt(*STATUS, "--prometheus")
    assert result.returncode == 1
    assert result.stdout.endswith("\nossl_gpu_up 0\n")


def test_watch_shows_rates_and_clients_under_load(used):
    watch = [*STATUS, "--watch", "--interval", "0.3", "--socket", used.socket]
    with running(speed(3), **provider(used, "always")) as load, running(watch) as watching:
        clients = rate = 0
        while not (clients and rate):
            line = watching.stdout.readline()
            assert load.poll() is None
            assert line
            assert "\033" not in line
            clients += line.split() == ["clients", "1"]
            rate += bool(re.match(r"rsa_private_ops +\d+ +[1-9]\d*/s", line))


def test_watch_outlasts_a_restart():
    socket = f"@ossl-gpu-test-{id(STATUS)}"
    with running([*STATUS, "--watch", "--json", "--interval", ".05", "--socket", socket]) as watch:
        assert "no service is running" in watch.stderr.readline()
        for _ in range(2):
            service = Service("cuda", "--device", "99", socket=socket)
            try:
                while json.loads(watch.stdout.readline())["pid"] != service.process.pid:
                    pass
            finally:
                service.stop()


@pytest.mark.parametrize(
    "arguments",
    [["--interval", "0"], ["--interval", "nan"], ["--watch", "--prometheus"], ["--socket", "@"]],
)
def test_wrong_arguments_are_refused(arguments):
    result = attempt(*STATUS, *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert arguments[0].lstrip("-") in result.stderr
