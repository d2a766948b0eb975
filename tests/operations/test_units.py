"""The default socket, as the shipped units set it up, inside a private mount namespace.

systemd-socket-activate and mount(8) stand in for systemd, and take their values from the units.
"""

import grp
import json
import re
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from operations import (
    GOOD_CNF,
    WORKER_GROUP,
    Report,
    as_root,
    attempt,
    edited,
    free_port,
    installed,
    run,
    write_files,
)
from programs import BUILD, PATIENCE, ROOT, clean_environment, wait_for

pytestmark = as_root

GROUP = grp.getgrgid(WORKER_GROUP).gr_name
CHROOT = "/var/lib/haproxy"
HAPROXY_UNIT = "etc/systemd/system/haproxy.service"


def setting(file, name):
    (value,) = re.findall(rf"(?m)^{name}=-?(.*)", (ROOT / "conf" / file).read_text())
    return value


SOCKET = setting("ossl-gpud.socket", "ListenSequentialPacket")


@contextmanager
def started(*command, **variables):
    environment = clean_environment(OSSL_GPU_AUTOSTART="no", **variables)
    with subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.wait(PATIENCE)


class Host:
    """Has a /run and a /var/lib of its own, and a service that runs as the user daemon."""

    def __init__(self, holder, backend):
        self.root = Path(f"/proc/{holder.pid}/root")
        self.enter = ["nsenter", "--mount", "--target", str(holder.pid)]
        self.backend = backend
        self.units = ExitStack()

    def start_units(self):
        """The account has no access to the build, so it gets copies."""
        run(*self.enter, "install", "-d", "-o", "daemon", "/run/home")
        run(*self.enter, "install", BUILD / "ossl-gpud", "/run/home")
        listen = [installed("systemd-socket-activate"), "--seqpacket", "--listen", SOCKET]
        listen += ["--setenv=HOME=/run/home", "--setenv=OPENSSL_CONF"]
        account = ["setpriv", "--reuid=daemon", "--regid=daemon", "--clear-groups"]
        service = ["/run/home/ossl-gpud", "--group", GROUP, "--backend", self.backend]
        socket = self.root / SOCKET[1:]
        socket.unlink(missing_ok=True)
        self.units.enter_context(started(*self.enter, *listen, *account, *service))
        wait_for(socket.exists, "the socket")
        socket.chmod(int(setting("ossl-gpud.socket", "SocketMode"), 8))
        socket.parent.chmod(int(setting("ossl-gpud.socket", "DirectoryMode"), 8))
        wait_for(lambda: self.status().get("state", "starting") != "starting", "the service")
        assert self.status()["state"] == "ready"

    def tool(self, *arguments, launcher=(), **variables):
        variables = {"OSSL_GPU_SOCKET": None} | variables
        return attempt(*self.enter, *launcher, BUILD / "ossl-gpu", *arguments, **variables)

    def status(self):
        return json.loads(self.tool("status", "--json").stdout or "{}")


@pytest.fixture(scope="module")
def host(service):
    if attempt("unshare", "--mount", "true").returncode != 0:
        pytest.skip("cannot make a mount namespace")
    script = (
        f"mount -t tmpfs -o mode=755 none /run && mount -t tmpfs none /var/lib && mkdir {CHROOT}"
    )
    script += " && exec sleep infinity"
    with started("unshare", "--mount", "--propagation=private", "sh", "-c", script) as holder:
        name = Path(f"/proc/{holder.pid}/comm")
        wait_for(lambda: holder.poll() is not None or name.read_text() == "sleep\n", "the mounts")
        assert holder.poll() is None
        made = Host(holder, service.status()["backend"])
        with made.units:
            made.start_units()
            yield made


@pytest.fixture
def cnf(tmp_path):
    (tmp_path / "openssl.cnf").write_text(GOOD_CNF)
    return tmp_path / "openssl.cnf"


def test_a_program_with_no_settings_finds_the_service(host, cnf):
    report = Report(host.tool("check", "--user", "nobody", cnf, OSSL_GPU_OFFLOAD="auto"))
    report.expect_offload()
    assert report.has("ok", f"answers on {SOCKET}")
    refused = Report(host.tool("check", "--user", "bin", cnf, OSSL_GPU_OFFLOAD="auto"))
    refused.expect_only("FAIL", "no_service", "usermod")


def test_a_seccomp_filter_is_pointed_out_until_offload_is_asked_for(host, cnf):
    confine = BUILD / "tests/bin/confine"
    waiting = [confine, "openssl", "dgst"]
    for offload in "", "auto":
        environment = clean_environment(OPENSSL_CONF=cnf, OSSL_GPU_OFFLOAD=offload)
        command = [*host.enter, *waiting]
        with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE) as process:
            maps = Path(f"/proc/{process.pid}/maps")
            wait_for(lambda file=maps: "/gpu.so" in file.read_text(), "the provider")
            report = Report(host.tool("check", "--pid", str(process.pid), cnf))
        if offload:
            report.expect_offload()
        else:
            report.expect_only("FAIL", "uses seccomp", "OSSL_GPU_OFFLOAD=auto")


def mount_that_enable_writes(root, cfg):
    write_files(root, {"etc/haproxy/haproxy.cfg": cfg.read_text(), HAPROXY_UNIT: "[Service]\n"})
    run(BUILD / "ossl-gpu", "enable", "--root", root, "haproxy")
    (drop_in,) = root.glob(f"{HAPROXY_UNIT}.d/*")
    return setting(drop_in, "BindReadOnlyPaths").split(":")


@pytest.mark.parametrize("mode", ["-db", "-W"])
def test_haproxy_offloads_from_its_chroot_through_the_bind_mount(
    host, cnf, certificates, tmp_path, mode
):
    haproxy, port, cfg = installed("haproxy"), free_port(), tmp_path / "haproxy.cfg"
    cfg.write_text(
        edited(
            (ROOT / "conf/haproxy.cfg").read_text(),
            ("user haproxy", "user nobody"),
            ("group haproxy", f"group {GROUP}"),
            ("/run/haproxy", "/run"),
            ("/etc/haproxy/site.pem", str(certificates / "rsa.pem")),
            (":8443", f":{port}"),
        )
    )
    check = ["check", "--program", haproxy, cfg, cnf]
    source, target = mount_that_enable_writes(tmp_path / "root", cfg)
    unmounted = Report(host.tool(*check, OSSL_GPU_OFFLOAD="auto"))
    unmounted.expect_only("FAIL", "in the chroot", f"BindReadOnlyPaths={source}:{target}")

    def offloads():
        before = host.status()["rsa_private_ops"]
        client = ["openssl", "s_client", "-connect", f"127.0.0.1:{port}", "-verify_return_error"]
        client += ["-CAfile", certificates / "rsa.pem"]
        result = subprocess.run(client, env=clean_environment(), input=b"", capture_output=True)
        return result.returncode == 0 and host.status()["rsa_private_ops"] > before

    # As under systemd, only HAProxy sees the mount.
    script = f'mkdir -p {target} && mount --bind -o ro {source} {target} && exec "$@"'
    unit = [*host.enter, "unshare", "--mount", "sh", "-c", script, "sh"]
    variables = {"OPENSSL_CONF": cnf, "OSSL_GPU_OFFLOAD": "always"}
    with started(*unit, haproxy, mode, "-f", cfg, **variables) as server:
        wait_for(offloads, "a handshake on the device")
        assert not any((host.root / target[1:]).iterdir())
        report = Report(host.tool(*check, "--pid", str(server.pid)))
        report.expect_offload()
        assert report.has("ok", "as user nobody"), report.text
        if mode == "-W":
            host.units.close()
            host.start_units()
            wait_for(offloads, "offload through the new socket")
