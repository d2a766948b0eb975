"""Runs the operator's commands as an operator would, against services of the tests' own."""

import os
import pwd
import re
import shutil
import socket
import subprocess
from dataclasses import dataclass

import pytest
from programs import BUILD, PATIENCE, SHIPPED_CONF, clean_environment

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can change user")
installs = pytest.mark.skipif(
    not (BUILD / "cmake_install.cmake").exists(), reason="needs the folder that was built in"
)

# The one group that the tests' service admits.
WORKER_GROUP = pwd.getpwnam("nobody").pw_gid
GOOD_CNF = SHIPPED_CONF.read_text().replace(
    "# module = /path/to/build/gpu.so", f'module = "{BUILD / "gpu.so"}"'
)


def attempt(*command, cwd=None, **variables):
    """A variable of None is unset. No command can reach a service that the test did not name."""
    nowhere = {"OSSL_GPU_SOCKET": f"@ossl-gpu-test-{os.getpid()}", "OSSL_GPU_AUTOSTART": "no"}
    chosen = clean_environment() | nowhere | variables
    return subprocess.run(
        command,
        cwd=cwd,
        env={name: str(value) for name, value in chosen.items() if value is not None},
        capture_output=True,
        text=True,
        timeout=10 * PATIENCE,
    )


def run(*command, **how):
    result = attempt(*command, **how)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def installed(name):
    folders = [os.environ["PATH"], "/usr/sbin", *map(str, BUILD.glob("servers/usr/*bin"))]
    return shutil.which(name, path=":".join(folders)) or pytest.skip(f"{name} is not installed")


def install(build, *options, **variables):
    """Naming the components keeps the record of a real installation from being overwritten."""
    for component in "provider", "tools", "development", "nginx":
        run("cmake", "--install", build, "--component", component, *options, **variables)


def make_packages(folder):
    """Returns each package's file under its name."""
    installed("dpkg-shlibdeps")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder, cwd=folder)
    return {file.name.partition("_")[0]: file for file in folder.glob("*.deb")}


def write_files(root, texts):
    for name, text in texts.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def edited(text, *changes):
    """Applies (old, new) pairs, each of which must change something."""
    for old, new in changes:
        assert old in text
        text = text.replace(old, new, 1)
    return text


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@dataclass(frozen=True)
class Finding:
    level: str
    subject: str
    text: str
    fix: str


class Report:
    """What `ossl-gpu check` printed."""

    def __init__(self, result):
        self.text = result.stdout + result.stderr
        self.status = result.returncode
        pattern = r"^(ok|warn|FAIL) +(\S+) +(.*)\n(?: +fix: +(.*)\n)?"
        self.findings = [Finding(*parts) for parts in re.findall(pattern, result.stdout, re.M)]
        assert all(bool(f.fix) == (f.level != "ok") for f in self.findings), self.text
        assert not result.stderr

    def problems(self):
        """All but those that depend on the machine: PoCL is a CPU, and tests need not be root."""
        return [
            finding
            for finding in self.findings
            if finding.level == "FAIL"
            or (finding.level == "warn" and finding.subject not in ("device", "signature"))
        ]

    def has(self, level, text, fix=""):
        return any(f.level == level and text in f.text and fix in f.fix for f in self.findings)

    def expect_offload(self):
        assert self.problems() == [], self.text
        assert self.has("ok", "RSA goes to the gpu provider"), self.text
        assert self.has("ok", "signed on the device"), self.text
        assert self.status == 0

    def expect_only(self, level, text, fix=""):
        assert self.has(level, text, fix), self.text
        assert len(self.problems()) == 1, self.text
        assert self.status == (level == "FAIL")
