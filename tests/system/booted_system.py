"""The system that `scripts/test --full` makes, booted by systemd-nspawn.

It has a loopback of its own and no other network, and whatever is written in it is thrown away.
"""

import json
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PATIENCE = 300
# systemd-nspawn gets a /run of its own, and a control group that is removed after it.
BOOT = """
mount -t tmpfs none /run && mount -t cgroup2 none /sys/fs/cgroup || exit
parent=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)
group=$parent/ossl-gpu-test-$$
mkdir "$group" || exit
sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$group" "$@"
find "$group" -depth -type d -delete
"""


class System:
    def __init__(self, init: int) -> None:
        self.init = init

    def attempt(self, script: str, text: str = "") -> subprocess.CompletedProcess[str]:
        """Runs a shell script in it, as root."""
        return subprocess.run(
            ["nsenter", "--all", "--target", str(self.init), "sh", "-ec", script],
            env={"PATH": "/usr/sbin:/usr/bin", "DEBIAN_FRONTEND": "noninteractive"},
            input=text,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    def __call__(self, script: str, text: str = "") -> str:
        """The output of a script that must succeed."""
        result = self.attempt(script, text)
        if result.returncode != 0:
            journal = self.attempt("journalctl --lines 15 --no-pager").stdout
            raise AssertionError(f"{script}\n{result.stdout}{result.stderr}{journal}")
        return result.stdout

    def append(self, path: str, text: str) -> None:
        self(f"mkdir -p '{Path(path).parent}'; cat >>'{path}'", text)

    def status(self) -> dict[str, Any]:
        return dict(json.loads(self("ossl-gpu status --json --clients")))

    def files(self) -> set[str]:
        """What `enable` might change: the files of /etc with their digests, and folders."""
        script = "find /etc -type f -exec md5sum {} +; find /etc /var/lib/haproxy /var/spool"
        return set(self(f"{script} -maxdepth 3 -type d").splitlines())


def find_init(parent: int) -> int:
    """The first descendant that is systemd, or 0."""
    try:
        if Path(f"/proc/{parent}/comm").read_text() == "systemd\n":
            return parent
        children = Path(f"/proc/{parent}/task/{parent}/children").read_text().split()
    except OSError:
        return 0
    return max((find_init(int(child)) for child in children), default=0)


def find_nspawn(build: Path) -> str | None:
    return shutil.which("systemd-nspawn", path=f"{os.defpath}:{build}/servers/usr/bin")


@contextmanager
def booted(build: Path, packages: Path) -> Iterator[System]:
    """The folder of packages appears as /packages."""
    nspawn = [str(find_nspawn(build)), "--boot", f"--directory={build}/system", "--quiet"]
    nspawn += ["--volatile=overlay", "--private-network", "--register=no", "--keep-unit"]
    nspawn += ["--link-journal=no", "--resolv-conf=off"]
    nspawn += ["--console=passive", f"--bind-ro={packages}:/packages"]
    command = ["unshare", "--mount", "--propagation=private", "sh", "-c", BOOT, "sh", *nspawn]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as process:
        deadline = time.monotonic() + PATIENCE
        while not (init := find_init(process.pid)):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError("systemd did not start")
            time.sleep(0.05)
        try:
            system = System(init)
            system("until test -S /run/systemd/private; do sleep 0.1; done")
            system.attempt("systemctl is-system-running --wait")
            yield system
        finally:
            os.kill(init, signal.SIGKILL)
