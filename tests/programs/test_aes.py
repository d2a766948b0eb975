"""AES-256-CTR in real programs: openssl enc, OpenSSH on loopback, and the benchmarks."""

import filecmp
import getpass
import json
import os
import random
import re
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from programs import BUILD, FULL, PATIENCE, ROOT, wait_for

MIB = 1 << 20
ENC = f"enc -aes-256-ctr -K {'5a' * 32} -iv {'ff' * 13}f00000"
SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")


def write_random(path, size):
    generator = random.Random(size)
    with path.open("wb") as file:
        for start in range(0, size, MIB):
            file.write(generator.randbytes(min(MIB, size - start)))


@contextmanager
def device_does(service, least):
    before = service.status()["aes_bytes"]
    yield
    assert service.status()["aes_bytes"] - before >= least


def test_enc_matches(gpu, stock, service, tmp_path):
    size = 1024 * MIB if FULL else 24 * MIB + 5
    write_random(tmp_path / "plain", size)
    with device_does(service, size - MIB):
        gpu(f"{ENC} -in plain -out ours", timeout=600)
    stock(f"{ENC} -d -in ours -out back")
    assert filecmp.cmp(tmp_path / "plain", tmp_path / "back", shallow=False)
    for name in ("plain", "ours", "back"):
        (tmp_path / name).unlink()


def test_a_short_enc_and_much_randomness_reach_for_no_service(gpu, stock):
    confined = type(gpu)(gpu.folder, gpu.environment, (BUILD / "tests" / "bin" / "confine",))
    text = bytes(MIB - 1)
    assert confined(ENC, text) == stock(ENC, text)
    assert len(confined(f"rand {8 * MIB}")) == 8 * MIB


@contextmanager
def private_sshd(folder, environment):
    """Gives the options with which ssh and scp log in to it."""
    for name in ("host", "user"):
        keygen = ["ssh-keygen", "-q", "-t", "rsa", "-b", "2048", "-N", "", "-f", folder / name]
        subprocess.run(keygen, check=True, timeout=PATIENCE)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nPidFile none\nStrictModes no\n"
        f"AuthorizedKeysFile {folder}/user.pub\nPasswordAuthentication no\nUsePAM no\n"
        "Ciphers aes256-ctr\nSubsystem sftp internal-sftp\n"
    )
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    log = folder / "log"
    log.touch()
    command = [SSHD, "-D", "-f", folder / "sshd_config", "-E", log]
    with subprocess.Popen(command, env=environment) as server:
        try:
            wait_for(lambda: "listening" in log.read_text() or server.poll() is not None, "sshd")
            assert server.poll() is None, log.read_text()
            options = [f"Port={port}", f"IdentityFile={folder}/user", "IdentitiesOnly=yes"]
            options += [f"UserKnownHostsFile={folder}/known", "BatchMode=yes", "IdentityAgent=none"]
            yield ["-F", "none", *(f"-o{option}" for option in options)]
        finally:
            server.terminate()


def libcrypto_of(program):
    return re.search(rb"libcrypto\.so\.\d+", Path(program).read_bytes())[0]


@pytest.mark.skipif(not SSHD or not shutil.which("scp"), reason="OpenSSH is not installed")
def test_openssh_logs_in_rekeys_and_copies(gpu, service, tmp_path):
    if libcrypto_of(SSHD) != libcrypto_of(BUILD / "gpu.so"):
        pytest.skip("OpenSSH uses another major version of OpenSSL")
    size, rekey_mib = (200_000_000, 32) if FULL else (24_000_000, 8)
    write_random(tmp_path / "plain", size)
    with private_sshd(tmp_path, gpu.environment) as login, device_does(service, size * 3 // 4):
        target = f"{getpass.getuser()}@127.0.0.1:{tmp_path}/copy"
        result = subprocess.run(
            ["scp", "-v", *login, f"-oRekeyLimit={rekey_mib}M", tmp_path / "plain", target],
            env=gpu.environment,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert result.returncode == 0, result.stderr + (tmp_path / "log").read_text()
    assert "cipher: aes256-ctr" in result.stderr
    assert result.stderr.count("SSH2_MSG_NEWKEYS received") > size // (rekey_mib * MIB)
    assert filecmp.cmp(tmp_path / "plain", tmp_path / "copy", shallow=False)


def test_bench_reports_the_devices_work_in_the_shortest_run(gpu, service):
    command = [BUILD / "ossl-gpu", "bench", "--operation", "aes", "--json", "--no-baseline"]
    command += ["--seconds", "0.01", "--warm-up", "0"]
    with device_does(service, 256 * MIB):
        done = subprocess.run(command, env=gpu.environment, capture_output=True, timeout=600)
        assert done.returncode == 0, (done.stdout + done.stderr).decode()
    rows = json.loads(done.stdout)["rows"]
    assert {row["memory"] for row in rows} == {"ordinary", "shared"}
    assert all(row["device_share"] > 0.9 for row in rows if row["bytes"] >= MIB)
    assert all(row["device_share"] == 0 for row in rows if row["bytes"] == 16)


@pytest.mark.skipif(not FULL, reason="takes a minute: scripts/test --full")
def test_the_figures_come_from_openssl_speed(service, tmp_path):
    command = [sys.executable, ROOT / "tests" / "bench" / "figures.py", "--build", BUILD]
    command += [
        "--backend",
        service.status()["backend"],
        "--offload",
        "always",
        "--sections",
        "aes",
    ]
    command += ["--seconds", "0.2", "--repeats", "1", "--out", tmp_path / "figures.json"]
    subprocess.run(command, check=True, timeout=600)
    sections = json.loads((tmp_path / "figures.json").read_text())["sections"]
    assert all(row["on_device"] > 0.9 for row in sections["aes-streams"] if row["bytes"] > 4096)
    assert all(row["on_device"] == 0 for row in sections["aes-unserved"])
    assert sections["aes-and-rsa"][1]["aes"] > 0
