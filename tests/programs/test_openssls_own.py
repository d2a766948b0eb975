"""OpenSSL's own evp_test and ssl_test, built from the tree that OSSL_GPU_TEST_OPENSSL_SOURCE names.

They would also pass with the provider bypassed, so each run must raise the device's counters.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest
from programs import SHIPPED_CONF

SOURCE = os.environ.get("OSSL_GPU_TEST_OPENSSL_SOURCE")
PATIENCE = 600
LONG_CASE_BYTES = 2 << 20

pytestmark = pytest.mark.skipif(not SOURCE, reason="needs OpenSSL's source: scripts/test --full")


def attempt(command, folder, environment):
    return subprocess.run(
        command,
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=PATIENCE,
    )


def run(command, folder, environment=None):
    result = attempt(command, folder, environment)
    assert result.returncode == 0, result.stdout.decode(errors="replace")[-4000:]


@pytest.fixture(scope="module")
def source():
    return Path(SOURCE).resolve()


@pytest.fixture(scope="module")
def built(source, tmp_path_factory):
    """A folder with the two programs, linked against the installed libraries."""
    folder = tmp_path_factory.mktemp("openssl")
    run([source / "Configure"], folder)
    run(["make", "build_generated"], folder)
    compiler = [os.environ.get("CC", "cc"), "-w", "-Iinclude"]
    compiler += [f"-I{source / part}" for part in ("include", "apps/include", ".")]
    # Room for the lines of the long AES cases. Its include guard keeps the original out.
    header = (source / "test/testutil.h").read_text()
    (folder / "roomy.h").write_text(header.replace("buff[4096]", f"buff[{3 * LONG_CASE_BYTES}]"))
    compiler += ["-include", "roomy.h"]
    run([*compiler, "-c", *source.glob("test/testutil/*.c"), source / "apps/lib/opt.c"], folder)
    run(["ar", "rcs", "common.a", *folder.glob("*.o")], folder)
    helpers = ["helpers/ssl_test_ctx", "helpers/handshake", "helpers/handshake_srp"]
    for name, others in ("evp_test", []), ("ssl_test", helpers):
        files = [source / f"test/{file}.c" for file in (name, *others)]
        run([*compiler, "-o", name, *files, "common.a", "-lssl", "-lcrypto"], folder)
    return folder


@pytest.mark.parametrize(
    ("cases", "private", "public"), [("evppkey_rsa_common", 50, 25), ("evppkey_rsa", 3, 20)]
)
def test_evp_test(cases, private, public, source, built, gpu, service):
    data = source / f"test/recipes/30-test_evp_data/{cases}.txt"
    with service.doing(private, public):
        run([built / "evp_test", "-config", SHIPPED_CONF, data], built, gpu.environment)


def lengthened(case, stock):
    """The case with zeros after its plaintext, and the default provider's answer to that."""
    values = dict(re.findall(r"^(\w+) = (\w+)$", case, re.MULTILINE))
    plain = bytes.fromhex(values["Plaintext"]).ljust(LONG_CASE_BYTES, b"\0")
    encrypted = stock(f"enc -aes-256-ctr -K {values['Key']} -iv {values['IV']}", plain)
    assert encrypted.startswith(bytes.fromhex(values["Ciphertext"]))
    return (
        f"Cipher = aes-256-ctr\nKey = {values['Key']}\nIV = {values['IV']}\n"
        f"Plaintext = {plain.hex()}\nCiphertext = {encrypted.hex()}\n"
    )


def test_evp_test_of_aes(source, built, stock, gpu, service, tmp_path):
    """OpenSSL's cases are too short to leave the CPU, so those of our cipher run again, long."""
    data = source / "test/recipes/30-test_evp_data/evpciph_aes_common.txt"
    cases = [case for case in data.read_text().split("\n\n") if "Cipher = aes-256-ctr\n" in case]
    assert len(cases) >= 3
    (tmp_path / "long.txt").write_text("\n".join(lengthened(case, stock) for case in cases))

    before = service.status()["aes_bytes"]
    command = [built / "evp_test", "-config", SHIPPED_CONF, data, tmp_path / "long.txt"]
    run(command, built, gpu.environment)
    # Each is encrypted and decrypted at least once.
    assert service.status()["aes_bytes"] - before >= 2 * len(cases) * LONG_CASE_BYTES


@pytest.mark.parametrize("cases", ["01-simple", "04-client_auth", "20-cert-select"])
def test_ssl_test(cases, source, built, stock, gpu, service):
    """A distribution's security level fails a few cases even without the provider."""
    tests = source / "test"

    def verdicts(openssl, configuration):
        files = openssl.having(TEST_CERTS_DIR=tests / "certs", CTLOG_FILE=tests / "ct/log_list.cnf")
        command = [built / "ssl_test", tests / f"ssl-tests/{cases}.cnf", "default", configuration]
        output = attempt(command, built, files.environment).stdout
        return re.findall(rb"(not ok|ok) \d+ - iteration", output)

    expected = verdicts(stock, os.devnull)
    assert expected.count(b"ok") > 0.9 * len(expected)
    with service.doing(private=1, public=1):
        assert verdicts(gpu, SHIPPED_CONF) == expected
