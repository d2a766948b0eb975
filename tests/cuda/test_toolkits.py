"""Configuring the project with a CUDA Toolkit that cannot build the kernels."""

import json
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
NVCC = """#!/bin/sh
[ "$1" = --version ] && echo 'Cuda compilation tools, release {0}, V{0}.119' && exit
echo 'unsupported GNU version' >&2
exit 1
"""


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    return tmp_path_factory.mktemp("build")


@pytest.mark.parametrize(
    ("version", "reason", "details"),
    [
        ("11.5", "nvcc is version 11.5, and the kernels need 12.0 or later", ""),
        ("12.0", "nvcc could not compile an empty kernel", "unsupported GNU version"),
    ],
)
def test_the_build_goes_on_without_cuda_and_says_why(build, tmp_path, version, reason, details):
    nvcc = tmp_path / "nvcc"
    nvcc.write_text(NVCC.format(version))
    nvcc.chmod(0o755)
    command = ["cmake", "-S", ROOT, "-B", build, f"-DCMAKE_CUDA_COMPILER={nvcc}"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)

    warning = " ".join(result.stderr.split())
    assert "Building without CUDA" in warning
    assert reason in warning
    assert details in warning
    steps = json.loads((build / "compile_commands.json").read_text())
    assert not [step for step in steps if step["file"].endswith(".cu")]
    (backend,) = (step for step in steps if step["file"].endswith("kernels/backend.c"))
    assert reason in backend["command"]
