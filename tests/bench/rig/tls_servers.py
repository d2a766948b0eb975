"""Debian's nginx, HAProxy and Apache, each run from its file in conf/, in a folder of its own.

Only ports, paths and accounts are replaced, and whatever the caller names.
"""

import ctypes
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, TypeVar

from rig.programs import MeasurementError, Rig, pinned

CONF = Path(__file__).resolve().parents[3] / "conf"
IS_ROOT = os.geteuid() == 0
WORKER_ACCOUNT = "www-data"
# Options for the service. Workers change user only when root starts them.
ADMIT_WORKERS = ["--group", WORKER_ACCOUNT] * IS_ROOT
SET_CHILD_SUBREAPER = 36
Result = TypeVar("Result")
AnyServer = TypeVar("AnyServer", bound="Server")


class NotInstalledError(MeasurementError):
    """A server or a module is missing."""


def wait_for(condition: Callable[[], Result], what: str, patience: float = 60) -> Result:
    deadline = time.monotonic() + patience
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise MeasurementError(f"gave up waiting for {what}")
        time.sleep(0.01)
    return result


def free_ports(count: int) -> list[int]:
    holders = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [holder.getsockname()[1] for holder in holders]
    for holder in holders:
        holder.close()
    return ports


def process_fields(pid: int) -> list[str]:
    """Those of /proc/PID/stat from the state on, or none if the process is gone."""
    try:
        # The name before the bracket may hold any bytes.
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    except OSError:
        return []


def is_running(pid: int) -> bool:
    return process_fields(pid)[:1] not in ([], ["Z"])


def children(parent: int) -> set[int]:
    pids = (int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdigit())
    return {pid for pid in pids if process_fields(pid)[1:2] == [str(parent)] and is_running(pid)}


@dataclass(frozen=True)
class Identity:
    """A self-signed certificate and its key."""

    certificate: Path
    key: Path

    @classmethod
    def make(cls, folder: Path, kind: str, name: str = "localhost") -> "Identity":
        """`kind` is `ecdsa`, or as for `openssl req -newkey`, such as `rsa:2048`."""
        stem = f"{name}-{kind.replace(':', '')}"
        made = cls(folder / f"{stem}.crt", folder / f"{stem}.key")
        key = ["ec", "-pkeyopt", "ec_paramgen_curve:P-256"] if kind == "ecdsa" else [kind]
        command = ["openssl", "req", "-x509", "-nodes", "-newkey", *key, "-subj", f"/CN={name}"]
        command += ["-addext", f"subjectAltName=DNS:{name}"]
        command += ["-keyout", str(made.key), "-out", str(made.certificate)]
        environment = os.environ | {"OPENSSL_CONF": os.devnull}
        subprocess.run(command, env=environment, check=True, capture_output=True)
        return made


@dataclass
class Server:
    """A context manager. With `offload` empty, the server runs without the provider."""

    rig: Rig
    identity: Identity
    offload: str = "always"
    workers: int = 1
    cores: Iterable[int] = ()
    edits: Mapping[str, str] = field(default_factory=dict)
    provider_settings: str = ""
    forks: ClassVar[bool] = True
    threaded: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self.port, self.other_port = free_ports(2)
        self.started: list[subprocess.Popen[bytes]] = []

    def command(self) -> list[str]:
        """Writes the configuration, and returns the command that starts the server from it."""
        raise NotImplementedError

    def installed(self, path: str) -> Path:
        """scripts/test unpacks into the build the packages whose services would start."""
        for root in self.rig.build / "servers", Path("/"):
            if (root / path).exists():
                return root / path
        raise NotInstalledError(f"/{path} is not installed: run scripts/test")

    def configure(self, name: str, local: Mapping[str, str]) -> str:
        text = (CONF / name).read_text()
        for old, new in [*self.edits.items(), *local.items()]:
            if old not in text:
                raise MeasurementError(f"conf/{name} has no {old!r}")
            text = text.replace(old, new)
        text = text.replace(":8443", f":{self.port}")
        (self.folder / name).write_text(re.sub(":8444|:8080", f":{self.other_port}", text))
        return str(self.folder / name)

    def environment(self) -> dict[str, str]:
        """Settings go in openssl.cnf, since nginx hands on only the variables that it is told."""
        environment = {"PATH": os.environ["PATH"], "OPENSSL_CONF": os.devnull}
        if "LD_LIBRARY_PATH" in os.environ:
            environment["LD_LIBRARY_PATH"] = os.environ["LD_LIBRARY_PATH"]
        if self.offload:
            settings = f"module = {self.rig.build}/gpu.so\nsocket = {self.rig.socket}\n"
            settings += f"offload = {self.offload}\nautostart = no\n{self.provider_settings}"
            path = self.folder / "openssl.cnf"
            # Like the runs without the provider, these leave out the system's TLS policy.
            start = "openssl_conf = openssl_init\n"
            path.write_text(start + (CONF / "gpu.cnf").read_text() + settings)
            environment["OPENSSL_CONF"] = str(path)
        return environment

    def launch(self, command: list[str]) -> None:
        with (self.folder / "log").open("ab") as log:
            self.started.append(
                subprocess.Popen(
                    [*pinned(self.cores), *command],
                    env=self.environment(),
                    cwd=self.folder,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                )
            )

    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def master(self) -> int:
        """0 until there is one."""
        with suppress(OSError, ValueError):
            return int((self.folder / "pid").read_text())
        return 0

    def serving(self) -> set[int]:
        """The processes that make handshakes."""
        if not (master := self.master()):
            return set()
        return children(master) if self.forks else {master}

    def is_up(self) -> bool:
        if self.started[-1].poll():
            raise MeasurementError(f"the server did not start: {self.log()}")
        return sum(map(is_running, self.serving())) >= (1 if self.threaded else self.workers)

    def request_reload(self) -> None:
        raise NotImplementedError

    def reload(self) -> None:
        """Returns when new processes serve and the old ones have gone."""
        old = self.serving()
        self.request_reload()
        wait_for(lambda: not any(map(is_running, old)) and self.is_up(), "the reload")

    def __enter__(self: AnyServer) -> AnyServer:
        # Daemons then stay our children, so that their ids cannot pass to other processes.
        ctypes.CDLL(None).prctl(SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self.folder = Path(tempfile.mkdtemp(prefix="ossl-gpu-server-"))
        try:
            self.folder.chmod(0o755)
            shutil.copy(self.identity.certificate, self.folder / "cert.pem")
            shutil.copy(self.identity.key, self.folder / "key.pem")
            self.launch(self.command())
            wait_for(self.is_up, "the server")
        except BaseException:
            self.__exit__()
            raise
        return self

    def kill(self) -> None:
        masters = {self.master(), *(each.pid for each in self.started)} & children(os.getpid())
        pids = masters.union(*map(children, masters))
        for pid in [*masters, *(pids - masters)]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for process in self.started:
            process.wait()
        wait_for(lambda: not any(map(is_running, pids)), "the server to end")

    def __exit__(self, *_: object) -> None:
        self.kill()
        shutil.rmtree(self.folder)


class Nginx(Server):
    """With the module."""

    def command(self) -> list[str]:
        modules = self.folder / "modules"
        modules.mkdir()
        ours = self.rig.build / "ngx_ssl_gpu_module.so"
        if not ours.exists():
            raise NotInstalledError(f"{ours} was not built: run scripts/test")
        for module in ours, self.installed("usr/lib/nginx/modules/ngx_stream_module.so"):
            (modules / module.name).symlink_to(module)
        return self.command_for("nginx.conf", "worker_processes auto")

    def command_for(self, name: str, workers_line: str) -> list[str]:
        kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
        local = {
            workers_line: f"worker_processes {self.workers}",
            "pid /run/nginx.pid;": "pid pid;\nerror_log log warn;",
            "http {": "http {" + "".join(f"\n    {kind}_temp_path temp;" for kind in kinds),
        }
        path = self.configure(name, local if IS_ROOT else local | {"user www-data;": ""})
        nginx = self.installed("usr/sbin/nginx")
        return [str(nginx), "-p", str(self.folder), "-e", "log", "-c", path]

    def request_reload(self) -> None:
        os.kill(self.master(), signal.SIGHUP)

    def upgrade(self) -> None:
        """Replaces the binary, as nginx's manual describes."""
        old = self.master()
        os.kill(old, signal.SIGUSR2)
        wait_for(lambda: self.master() not in (0, old) and self.is_up(), "the new binary")
        os.kill(old, signal.SIGQUIT)
        wait_for(lambda: not is_running(old), "the old binary to end")


class BlockingNginx(Nginx):
    def command(self) -> list[str]:
        return self.command_for("nginx-blocking.conf", "worker_processes 64")


class EnabledNginx(Nginx):
    """The file without the module, with Debian's includes and what `ossl-gpu enable` adds there."""

    def command(self) -> list[str]:
        if not (self.rig.build / "ngx_ssl_gpu_module.so").exists():
            raise NotInstalledError("the nginx module was not built: run scripts/test")
        self.edits = {
            "env OPENSSL_CONF;\nenv OSSL_GPU_OFFLOAD;": "include modules-enabled/*.conf;",
            "access_log off;": "access_log off;\n    include conf.d/*.conf;",
            **self.edits,
        }
        command = self.command_for("nginx-blocking.conf", "worker_processes 64")
        # In place of the system's openssl.cnf. Its path holds inside --root and outside.
        own = self.folder / "own.cnf"
        settings = f"[gpu_provider]\nsocket = {self.rig.socket}\nautostart = no\n"
        settings += f"offload = {self.offload}\n" * (self.offload != "auto")
        unit = f"ExecStart=nginx -c /nginx-blocking.conf\nEnvironment=OPENSSL_CONF={own}\n"
        for path, text in [
            (own, settings),
            (self.folder / own.relative_to("/"), settings),
            (self.folder / "etc/systemd/system/nginx.service", f"[Service]\n{unit}"),
        ]:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        self.rig.output("ossl-gpu", "enable", "--root", self.folder, "nginx")
        return command

    def environment(self) -> dict[str, str]:
        (drop_in,) = self.folder.glob("etc/systemd/system/nginx.service.d/*")
        (path,) = re.findall("^Environment=OPENSSL_CONF=/(.*)", drop_in.read_text(), re.M)
        return super().environment() | {"OPENSSL_CONF": str(self.folder / path)}


class Haproxy(Server):
    """A daemon, whose `workers` are threads. Root runs it in an empty chroot, as another user."""

    forks, threaded = False, True

    def command(self) -> list[str]:
        (self.folder / "empty").mkdir(exist_ok=True)
        pair = self.identity.certificate.read_text() + self.identity.key.read_text()
        (self.folder / "site.pem").write_text(pair)
        confined = "chroot {}\n    user {account}\n    group {account}"
        local = {
            confined.format("/var/lib/haproxy", account="haproxy"): (
                confined.format(self.folder / "empty", account=WORKER_ACCOUNT) if IS_ROOT else ""
            ),
            "\nglobal\n": f"\nglobal\n    nbthread {self.workers}\n",
            "/run/haproxy": str(self.folder),
            "/etc/haproxy": str(self.folder),
        }
        haproxy, path = self.installed("usr/sbin/haproxy"), self.configure("haproxy.cfg", local)
        return [str(haproxy), "-D", "-p", str(self.folder / "pid"), "-f", path]

    def request_reload(self) -> None:
        handover = ["-x", str(self.folder / "admin.sock"), "-sf", str(self.master())]
        self.launch([*self.command(), *handover])


class MasterWorkerHaproxy(Haproxy):
    forks = True

    def command(self) -> list[str]:
        return [*super().command(), "-W"]

    def request_reload(self) -> None:
        """The master ignores the signal until it has finished the last reload."""
        status = Path(f"/proc/{self.master()}/status")

        def listens() -> bool:
            masks = dict(re.findall(r"(SigCgt|SigBlk):\s*(\w+)", status.read_text()))
            heard = int(masks["SigCgt"], 16) & ~int(masks["SigBlk"], 16)
            return bool(heard >> (signal.SIGUSR2 - 1) & 1)

        wait_for(listens, "the master")
        os.kill(self.master(), signal.SIGUSR2)


class Apache(Server):
    def command(self) -> list[str]:
        (self.folder / "html").mkdir()
        (self.folder / "html").chmod(0o755)
        (self.folder / "html/health").write_text("ok\n")
        (self.folder / "html/health").chmod(0o644)
        local = {
            "/etc/apache2": str(self.folder),
            "/usr/lib/apache2": str(self.installed("usr/lib/apache2")),
            "/run/apache2/apache2.pid": "pid",
            "/var/log/apache2/error.log": "log",
            "/var/www": str(self.folder),
        }
        return [str(self.installed("usr/sbin/apache2")), "-f", self.configure("apache.conf", local)]

    def request_reload(self) -> None:
        os.kill(self.master(), signal.SIGUSR1)


class Python(Server):
    """The standard library's threaded server. It has no reload."""

    forks, threaded = False, True

    def command(self) -> list[str]:
        return [sys.executable, str(Path(__file__).with_name("threaded_server.py")), str(self.port)]
