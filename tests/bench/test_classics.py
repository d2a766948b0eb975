"""The experiments run on any device, and say so when they cannot. No test judges a speed."""

import json
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("OSSL_GPU_BUILD_DIR", HERE.parents[1] / "build")).resolve()
BACKEND = os.environ.get("OSSL_GPU_TEST_BACKEND", "opencl")


def classics(options, build, out):
    command = [sys.executable, HERE / "figures.py", "--prebuilt", "--backend", BACKEND]
    command += ["--build", build, "--out", out, *options.split()]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


def tables(out):
    return json.loads(out.read_text())["sections"]


def test_the_experiments_that_need_no_cuda(tmp_path):
    out = tmp_path / "figures.json"
    options = "--sections batches key-sizes --depths 1 4 --set-bits 2048 --kilobytes 2"
    result = classics(options, BUILD, out)
    assert result.returncode == 0, result.stdout + result.stderr
    assert [row["batch"] for row in tables(out)["batches"] if row[BACKEND] > 0] == [1, 4]
    assert [row["bits"] for row in tables(out)["key-sizes"] if row["gpu decrypt"] > 0] == [2048]


def test_a_variant_with_wrong_results_gives_no_figure(tmp_path):
    program = tmp_path / "tests/bin/classics_variants"
    program.parent.mkdir(parents=True)
    trial = {"size": 16, "variant": "plain", "blocks": 1, "threads": 32, "seconds": 1}
    program.write_text(f"#!/bin/sh\necho '{json.dumps(trial)}'\necho wrong results >&2\nexit 1\n")
    program.chmod(0o700)
    out = tmp_path / "figures.json"
    assert classics("--sections decryption cipher", tmp_path, out).returncode == 1
    for name in ("decryption", "cipher"):
        (row,) = tables(out)[name]
        assert "wrong results" in row["error"]


def test_a_missing_build_is_named(tmp_path):
    result = classics("", tmp_path / "nothing", tmp_path / "figures.json")
    assert result.returncode == 1
    assert "nothing is not a build" in result.stderr
