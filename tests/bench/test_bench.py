"""The benchmarks run, on the device, and say so when they cannot. No test judges a speed."""

import json
import math
import os
import pty
import subprocess
import sys
from argparse import Namespace
from contextlib import closing, suppress
from pathlib import Path
from xml.etree import ElementTree

import pytest
from figures import attempt
from rig.programs import MeasurementError, Rig, Service
from sections.rsa import rate_between, settled
from sections.session import Session

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("OSSL_GPU_BUILD_DIR", HERE.parents[1] / "build")).resolve()
QUICK = {"bits": 1024, "seconds": 0.3, "warm_up": 0}


@pytest.fixture(scope="module")
def service():
    chosen = os.environ.get("OSSL_GPU_TEST_BACKEND")
    for backend in [chosen] if chosen else ["cuda", "opencl"]:
        candidate = Service(Rig(BUILD, 120), backend)
        try:
            if candidate.start()["state"] == "ready":
                yield candidate
                return
        finally:
            candidate.stop()
    pytest.fail("ossl-gpud found no device: install pocl-opencl-icd")


@pytest.fixture
def rig(service):
    return service.rig


@pytest.fixture
def unserved():
    return Rig(BUILD, 120)


def tool(rig, options, *paths):
    return rig.run("ossl-gpu", "bench", *options.split(), *paths)


def script(name, options, *paths):
    command = [sys.executable, HERE / name, *options.split(), *paths]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


def make_key(path, options):
    command = ["openssl", "genpkey", *options.split(), "-out", path]
    subprocess.run(command, check=True, capture_output=True)
    return path


@pytest.mark.parametrize(
    ("operation", "flags", "counter"),
    [
        ("sign", [], "rsa_private_ops"),
        ("sign", ["--blocking"], "rsa_private_ops"),
        ("decrypt", [], "rsa_private_ops"),
        ("verify", [], "rsa_public_ops"),
    ],
)
def test_the_service_did_what_the_rows_claim(rig, operation, flags, counter):
    before = rig.status()[counter]
    rows = rig.bench(
        "--no-baseline",
        *flags,
        operation=operation,
        concurrency=[1, 5],
        processes=2,
        keys=3,
        **QUICK,
    )
    assert [(row["concurrency"], row["processes"]) for row in rows] == [(1, 1), (5, 2)]
    assert [row["blocking"] for row in rows] == [True, bool(flags)]
    for row in rows:
        assert row["device_share"] == 1
        assert 0 < row["p50_ms"] <= row["p99_ms"]
    assert rig.status()[counter] - before >= sum(row["rate"] for row in rows) * QUICK["seconds"]


def test_rows_without_the_provider_need_no_device(unserved):
    rows = unserved.bench(offload="none", concurrency=3, **QUICK)
    assert [row["offload"] for row in rows] == ["none, one core", "none, all cores", "none"]
    assert [row["concurrency"] for row in rows] == [1, len(os.sched_getaffinity(0)), 3]
    assert all(row["rate"] > 0 and row["device_share"] == 0 for row in rows)


@pytest.mark.parametrize("flags", [[], ["--blocking"]])
def test_an_offered_rate_is_not_exceeded(rig, flags):
    before = rig.private_operations()
    rig.bench("--no-baseline", *flags, rate=50, concurrency=4, processes=2, **QUICK)
    set_up = 3
    assert set_up < rig.private_operations() - before <= set_up + 15


def test_waiting_behind_an_overload_counts_as_latency(unserved):
    (row,) = unserved.bench("--no-baseline", offload="none", rate=10**8, concurrency=1, **QUICK)
    assert row["p99_ms"] > 1000 * QUICK["seconds"] / 2


def test_progress_goes_only_to_a_terminal(rig):
    options = "--bits 1024 --concurrency 1 --seconds 0.2 --warm-up 0"
    piped = tool(rig, options)
    assert (piped.returncode, piped.stderr) == (0, "")
    assert rig.status()["device"] in piped.stdout
    assert piped.stdout.splitlines()[-1].split()[:3] == ["1024", "always", "1"]

    screen, terminal = pty.openpty()
    subprocess.run(piped.args, env=rig.environment(), stderr=terminal, check=True)
    os.close(terminal)
    shown = b""
    with suppress(OSError):
        while part := os.read(screen, 4096):
            shown += part
    os.close(screen)
    assert b"[3/3] RSA-1024, always" in shown


def test_a_key_file_is_used(rig, tmp_path):
    key = make_key(tmp_path / "key.pem", "-algorithm RSA -pkeyopt bits:1280")
    (row,) = rig.bench("--no-baseline", key=key, concurrency=1, seconds=0.3, warm_up=0)
    assert (row["bits"], row["device_share"]) == (1280, 1)


@pytest.mark.parametrize(
    ("recipe", "cause"),
    [
        (None, "No such file"),
        ("-algorithm ED25519", "not a plain RSA key"),
        ("-algorithm RSA -pkeyopt bits:512", "1024 to 8192 bits"),
        ("-algorithm RSA -pkeyopt bits:1024 -pkeyopt primes:3", "key_multi_prime"),
    ],
)
def test_an_unusable_key_is_explained(rig, tmp_path, recipe, cause):
    key = make_key(tmp_path / "key.pem", recipe) if recipe else tmp_path / "absent.pem"
    result = tool(rig, "--key", key)
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr


def test_no_service_is_an_error(unserved):
    result = tool(unserved, "--bits 1024")
    assert (result.returncode, result.stdout) == (1, "")
    assert "no device serves" in result.stderr
    assert unserved.socket in result.stderr


@pytest.mark.parametrize(
    "options",
    [
        "--bits 512",
        "--bits 2048,",
        "--concurrency 0",
        "--concurrency -1",
        "--offload sometimes",
        "--seconds nan",
        "--keys 4294967297",
        "--key key.pem --bits 2048",
        "--fast",
        "stray",
    ],
)
def test_a_bad_option_is_named(unserved, options):
    result = tool(unserved, options)
    assert result.returncode == 2
    assert options.split()[0] in result.stderr


@pytest.mark.parametrize(
    "case", ["private", "private:512", "public:1024:e=4", "public:1024:key=2", "aes:hots"]
)
def test_a_bad_case_is_named(unserved, case):
    result = unserved.run("tests/bin/backend_bench", case)
    assert result.returncode == 2
    assert f'"{case}"' in result.stderr


def test_a_steady_rate_leaves_out_the_ends():
    samples = [(0.0, 0), (1.0, 10), (2.0, 110), (3.0, 210), (4.0, 215)]
    assert rate_between(samples, 0.9, 3.2) == 100
    with pytest.raises(MeasurementError):
        rate_between(samples, 1.9, 2.1)


def test_only_a_close_call_is_measured_again_and_its_first_run_is_dropped():
    def row(over_none, over_always=1.0):
        return {"bits": 2048, "auto/none": over_none, "auto/always": over_always}

    later = [row(1.0), row(0.8), row(0.9)]
    assert settled(row(2.0), lambda: [later.pop()], 3) == row(2.0)
    assert settled(row(1.05), lambda: [later.pop()], 3) == row(0.9) | {"runs": 3}
    with pytest.raises(MeasurementError, match="no device"):
        settled(row(2.0, 0.5), lambda: [{"error": "no device"}], 3)


def test_the_rsa_and_backend_figures_and_the_plot(rig, tmp_path):
    figures, plot = tmp_path / "figures.json", tmp_path / "plot.svg"
    options = f"""--backend {rig.status()["backend"]} --bits 1024 --seconds 0.2 --warm-up 0
        --repeats 1 --cases private:1024:keys=3:depth=8 public:1024:depth=8 --concurrency 1 4
        --threads 3 --multi 2 --multi-async 2 4 --multi-seconds 1 --offload always
        --offered 100 --keys 3 --signers 2 --messages 8 --sections backends cpu blocking multi
        offered keys matrix threads overhead memory signers batch --build"""
    result = script("figures.py", options, BUILD, "--out", figures)
    assert result.returncode == 0, result.stdout + result.stderr
    results = json.loads(figures.read_text())
    assert all(results["sections"].values())
    assert all(row["verified"] > 0 for row in results["sections"]["backend"])
    assert all(row["gb_per_s"] > 0 for row in results["sections"]["aes-device"])
    for name in "multi", "batch":
        assert all(row["device_share"] == 1 for row in results["sections"][name])
    assert results["hardware"]["matrix"]["device"] == rig.status()["device"]

    assert script("plot.py", "", figures, plot).returncode == 0
    assert len(ElementTree.parse(plot).findall("{*}circle")) == 2


def test_the_relays_figures(rig, tmp_path):
    figures = tmp_path / "figures.json"
    options = f"""--backend {rig.status()["backend"]} --bits 1024 --seconds 0.2 --warm-up 0
        --repeats 1 --concurrency 4 --multi-async 2 4 --multi-seconds 1 --offload always
        --relays 3 --relay-keys 2 --fleet-rates 60
        --sections relay-rate relay-delay fleet --build"""
    result = script("figures.py", options, BUILD, "--out", figures)
    assert result.returncode == 0, result.stdout + result.stderr
    sections = json.loads(figures.read_text())["sections"]
    assert [row["device_share"] for row in sections["relay-rate"]] == [1, 1]
    assert sections["fleet"][0]["least_share"] > 0


def test_a_failed_item_costs_no_other(tmp_path):
    figures = tmp_path / "figures.json"
    figures.write_text(json.dumps({"hardware": {}, "sections": {"keys": [{"ratio": 1}]}}))
    options = "--sections backend cpu --cases private:1 --bits 1024 --seconds 0.2 --build"
    assert script("figures.py", options, BUILD, "--out", figures).returncode == 1
    sections = json.loads(figures.read_text())["sections"]
    assert "bad case" in sections["backend"][0]["error"]
    assert all(row["rate"] > 0 for row in sections["cpu"])
    assert sections["keys"] == [{"ratio": 1}]


@pytest.mark.parametrize("counter", ["check_failures", "device_failures"])
def test_a_fault_of_the_device_fails_the_item(monkeypatch, counter):
    options = Namespace(build=BUILD, patience=1, backend="auto", wait="auto")
    status = {"check_failures": 0, "device_failures": 0}
    with closing(Session(options)) as session:
        monkeypatch.setattr(session.service, "is_running", lambda: True)
        monkeypatch.setattr(session.rig, "status", lambda: status)
        assert attempt(session, "item", lambda: [{"rate": 1}], math.inf) == [{"rate": 1}]
        status[counter] = 1
        assert counter in attempt(session, "item", lambda: [{"rate": 1}], math.inf)[-1]["error"]


def test_no_item_starts_once_the_budget_is_spent(tmp_path):
    figures = tmp_path / "figures.json"
    assert script("figures.py", "--budget 0 --build", BUILD, "--out", figures).returncode == 1
    sections = json.loads(figures.read_text())["sections"]
    assert {"signers", "untuned", "shared"} < set(sections)
    for rows in sections.values():
        assert rows
        assert all(row["error"].endswith("no time was left") for row in rows)
