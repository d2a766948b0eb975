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
    names = [row[0] for row in rows]
    kernels = {line.split("\t")[1] for line in launches[1].splitlines()} - {"aes"}
    # At this size, the portable pass adds the split kernel.
    kernels |= {"split"} if launches[0] == "cuda" else set()
    for kernel in kernels:
        assert names.count(f"exponents/{kernel}") == names.count(f"inputs/{kernel}") == 2
    assert len(rows) == len(kernels) * 4 + 2 + 3 * 4
    assert all(int(row[2]) >= 2 and float(row[3]) > 0 for row in rows)
    surprising = "LEAKS" in result.stdout or "MISSED" in result.stdout
    assert (result.returncode == FINDING) == surprising


def test_a_kernel_that_the_size_lacks_gets_no_row(launches):
    result = run("timing_check", f"-b 1024 -n 20 {launches[0]} inputs/keyed")
    assert result.returncode == 1
    assert "inputs/keyed" in result.stderr
    assert "inputs" not in result.stdout


@pytest.mark.parametrize("arguments", ["", "-b 1000 cuda", "-n 0 cuda", "-n 9x cuda", "cuda des"])
def test_bad_arguments_get_the_usage(arguments):
    result = run("timing_check", arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert "Usage" in result.stderr


FUNCTIONS = {
    "keyed": "rsa_private<PrivateKernel<1, SplitEngine<1, 1>, KeyedChains<KeyedPlan<1>>, 1>>",
    "small-batch": "rsa_private<PrivateKernel<1, SplitEngine<1, 1>, PairedChains, 1>>",
    "warpgroup": "rsa_private<PrivateKernel<1, WarpgroupEngine<1, 2, 2, 5, 1>, SlidingWindow, 1>>",
    "one-key": "rsa_private<PrivateKernel<1, OneKeyEngine<1, 5, 1>, OneKeyWindow, 1>>",
    "quad": "rsa_private<PrivateKernel<1, QuadEngine<1, 2, 4, 2>, SlidingWindow, 2>>",
    "split": "rsa_private<PrivateKernel<0, SplitEngine<0, 4>, SlidingWindow, 1>>",
    "aes": "aes_ctr<BatchKernel>",
}


def report_of(launches):
    rows = [["ID", "Kernel Name", *kernel_counts.METRICS], ["", "", "inst", "", ""]]
    for index, (kernel, counts) in enumerate(launches):
        rows.append([index, FUNCTIONS[kernel], *(f"{n:,}" for n in counts)])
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
    labels = launches[1].replace("opencl", "split")
    special = {"extreme": first, "leaky": leaky}
    fields = [line.split("\t") for line in labels.splitlines()]
    rows = [(kernel, special.get(secret, (5000, 1200, 1200))) for _, kernel, secret in fields]
    kernels = kernel_counts.by_kernel(labels, kernel_counts.read_launches(report_of(rows)))
    assert [kernel_counts.verdict(secrets) for secrets in kernels.values()] == [expected] * 5
    with pytest.raises(ValueError, match="shorter"):
        kernel_counts.by_kernel(labels, kernel_counts.read_launches(report_of(rows[:-1])))


@pytest.mark.parametrize("ran", FUNCTIONS)
def test_counts_stand_only_under_the_kernel_that_ran(ran):
    launch = kernel_counts.read_launches(report_of([(ran, (1, 1, 1))]))
    assert list(kernel_counts.by_kernel(f"work\t{ran}\trandom", launch)) == [("work", ran)]
    for label in FUNCTIONS.keys() - {ran}:
        with pytest.raises(ValueError, match="in place of"):
            kernel_counts.by_kernel(f"work\t{label}\trandom", launch)
