"""A pytest plugin that adds skipped tests to the list at the end of CTest's output."""

import os


def note_if_skipped(report):
    path = os.environ.get("OSSL_GPU_TEST_SKIPS")
    if path and report.skipped:
        reason = getattr(report, "wasxfail", None) or report.longrepr[2].removeprefix("Skipped: ")
        with open(path, "a", encoding="utf-8") as skips:
            skips.write(f"{report.nodeid.replace('::', ', ')}: {' '.join(reason.split())}\n")


def pytest_collectreport(report):
    note_if_skipped(report)


def pytest_runtest_logreport(report):
    note_if_skipped(report)
