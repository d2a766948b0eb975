"""The timing tools run and check their results. No time is judged here."""

import os
import subprocess
from pathlib import Path

import kernel_counts
import pytest

BUILD = Path(os.environ.get("OSSL_GPU_BUILD_DIR", Path(__file__).parents[2] / "build"))
FINDING = 3


def run(program, arguments):
    command = [BUILD / "tests/bin" / program, *arguments.split()]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


@pytest.fixture(scope="module")
def launches():
    chosen = os.environ.get("OSSL_GPU_TEST_BACKEND")
    for backend in [chosen] if chosen else ["cuda", "opencl"]:
        if (result := run("timing_launches", f"{backend} 1024")).returncode == 0:
            return backend, result.stdout
    pytest.fail(result.stderr)


def test_every_experiment_gives_times_in_each_group(launches):
    result = run("timing_check", f"-b 1024 -n 20 -l 20 {launches[0]}")
    assert result.returncode in (0, FINDING), result.stderr
    rows = [line.replace(", ", ",").split() for line in result.stdout.splitlines()[2:]]
    assert len(rows) == 9 * 2 + 3 * 4
    assert all(int(row[2]) >= 2 and float(row[3]) > 0 for row in rows)
    surprising = "LEAKS" in result.stdout or "MISSED" in result.stdout
    assert (result.returncode == FINDING) == surprising


@pytest.mark.parametrize("arguments", ["", "-b 1000 cuda", "-n 0 cuda", "-n 9x cuda", "cuda des"])
def test_bad_arguments_get_the_usage(arguments):
    result = run("timing_check", arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert "Usage" in result.stderr


def report_of(launches):
    rows = [["ID", "Kernel Name", *kernel_counts.METRICS], ["", "", "inst", "", ""]]
    rows += [[index, "kernel", *(f"{n:,}" for n in row)] for index, row in enumerate(launches)]
    return "==PROF== Connected\n" + "".join(
        ",".join(f'"{cell}"' for cell in row) + "\n" for row in rows
    )


@pytest.mark.parametrize(
    ("first", "leaky", "expected"),
    [
        ((5000, 1200, 1200), (5001, 1200, 1200), "equal"),
        ((5001, 1200, 1200), (6000, 1200, 1200), "LEAKS"),
        ((5000, 1201, 1200), (6000, 1200, 1200), "LEAKS"),
        ((5000, 1200, 1200), (5000, 1200, 1200), "PLANTED LEAK MISSED"),
    ],
)
def test_one_instruction_or_conflict_decides(launches, first, leaky, expected):
    labels = launches[1]
    special = {"extreme": first, "leaky": leaky}
    rows = [special.get(line.split("\t")[1], (5000, 1200, 1200)) for line in labels.splitlines()]
    kernels = kernel_counts.by_kernel(labels, kernel_counts.read_counts(report_of(rows)))
    assert [kernel_counts.verdict(secrets) for secrets in kernels.values()] == [expected] * 5
    with pytest.raises(ValueError, match="shorter"):
        kernel_counts.by_kernel(labels, kernel_counts.read_counts(report_of(rows[1:])))
