"""Network namespaces that stand in for hosts or pods. They reach nothing but each other."""

import os
import subprocess
from pathlib import Path

PATIENCE = 120
GPU_ADDRESS = "192.0.2.1"
# As the chart names it, for the release "test" in the namespace "signing".
GPU_NAME = "test-gpu.signing.svc"
Word = str | Path


class Host:
    def __init__(self) -> None:
        self.holder = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", "echo; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.holder.stdout is not None
        assert self.holder.stdout.readline()
        self.namespace = f"/proc/{self.holder.pid}/ns/net"
        self.enter = ["nsenter", f"--net={self.namespace}"]
        self.processes: list[subprocess.Popen[bytes]] = []
        self("ip", "link", "set", "lo", "up")

    def __enter__(self) -> "Host":
        return self

    def __exit__(self, *_: object) -> None:
        for process in reversed(self.processes):
            process.terminate()
            process.wait(PATIENCE)
        self.holder.communicate(timeout=PATIENCE)

    def attempt(self, *command: Word, text: str = "") -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [*self.enter, *command],
            env={"PATH": f"{os.environ['PATH']}:/usr/sbin", "OPENSSL_CONF": os.devnull},
            input=text,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    def __call__(self, *command: Word, text: str = "") -> str:
        """The output of a command that must succeed."""
        result = self.attempt(*command, text=text)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def start(self, *command: Word, environment: dict[str, str]) -> None:
        self.processes.append(subprocess.Popen([*self.enter, *command], env=environment))

    def serves_site(self, certificates: Path) -> bool:
        """Whether port 8443 answers "ok", after a handshake whose signature is verified."""
        client: list[Word] = ["openssl", "s_client", "-quiet", "-connect", "127.0.0.1:8443"]
        client += ["-verify_return_error", "-CAfile", certificates / "site.pem"]
        return self.attempt(*client, text="GET / HTTP/1.0\r\n\r\n").stdout.endswith("\nok\n")


def connect(gpu: Host, node: Host) -> None:
    """By a cable whose ends are both called eth0."""
    peer = ["peer", "name", "eth0", "netns", str(node.holder.pid)]
    gpu("ip", "link", "add", "eth0", "type", "veth", *peer)
    for host, address in (gpu, GPU_ADDRESS), (node, "192.0.2.2"):
        host("ip", "address", "add", f"{address}/24", "dev", "eth0")
        host("ip", "link", "set", "eth0", "up")


def make_certificates(folder: Path) -> None:
    """NAME.pem and NAME.key for ca, for gpu and relay under it, and for an RSA site."""
    curve = "-newkey ec -pkeyopt group:P-256"
    issued = f"{curve} -CA ca.pem -CAkey ca.key -addext keyUsage=digitalSignature -addext"
    names = f"subjectAltName=DNS:{GPU_NAME},IP:{GPU_ADDRESS}"
    for name, options in {
        "ca": f"{curve} -addext basicConstraints=critical,CA:TRUE",
        "gpu": f"{issued} extendedKeyUsage=serverAuth -addext {names}",
        "relay": f"{issued} extendedKeyUsage=clientAuth",
        "site": "-newkey rsa:2048",
    }.items():
        request = f"openssl req -x509 -noenc -config /dev/null -subj /CN={name} {options}"
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run([*request.split(), *files], cwd=folder, check=True, capture_output=True)
