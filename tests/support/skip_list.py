"""A pytest plugin that adds skipped tests to the list at the end of CTest's output."""

import os
from pathlib import Path
from typing import Any


def note_if_skipped(report: Any) -> None:
    path = os.environ.get("OSSL_GPU_TEST_SKIPS")
    if path and report.skipped:
        reason = getattr(report, "wasxfail", None) or report.longrepr[2].removeprefix("Skipped: ")
        with Path(path).open("a", encoding="utf-8") as skips:
            skips.write(f"{report.nodeid.replace('::', ', ')}: {' '.join(reason.split())}\n")


def pytest_collectreport(report: Any) -> None:
    note_if_skipped(report)


def pytest_runtest_logreport(report: Any) -> None:
    note_if_skipped(report)
