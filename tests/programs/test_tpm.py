"""Keys in a simulated TPM, on a host whose configuration gains the provider."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from programs import SHIPPED_CONF, wait_for

MODULES = list(Path("/usr/lib").glob("*/ossl-modules/tpm2.so"))

pytestmark = pytest.mark.skipif(
    not MODULES or not shutil.which("swtpm") or "OSSL_GPU_TEST_OPENSSL" in os.environ,
    reason="needs swtpm, and tpm2-openssl with the system's OpenSSL",
)


@pytest.fixture
def simulator(tmp_path_factory):
    """Gives the name by which tpm2-openssl reaches it."""
    folder = tmp_path_factory.mktemp("tpm")
    command = ["swtpm", "socket", "--tpm2", "--tpmstate", f"dir={folder}"]
    command += ["--flags", "not-need-init,startup-clear"]
    command += ["--server", f"type=unixio,path={folder}/socket"]
    command += ["--ctrl", f"type=unixio,path={folder}/socket.ctrl"]
    with subprocess.Popen(command) as process:
        try:
            wait_for(lambda: (folder / "socket").exists() or process.poll() is not None, "swtpm")
            assert process.poll() is None
            yield f"swtpm:path={folder}/socket"
        finally:
            process.terminate()


@pytest.fixture
def host_file(tmp_path):
    """The TPM is listed first, and no query names it."""
    path = tmp_path / "host.cnf"
    path.write_text(
        "openssl_conf = openssl_init\n[openssl_init]\nproviders = providers\n"
        "[providers]\ntpm2 = tpm2\ndefault = stock\n"
        f"[tpm2]\nmodule = {MODULES[0]}\nactivate = 1\n[stock]\nactivate = 1\n"
    )
    (tmp_path / "message").write_text("An ordinary message.\n")
    return path


@pytest.fixture
def before(stock, simulator, host_file):
    return stock.having(OPENSSL_CONF=host_file, TPM2OPENSSL_TCTI=simulator)


@pytest.fixture
def after(gpu, simulator, host_file):
    assert gpu.environment["OPENSSL_CONF"] == str(SHIPPED_CONF)
    return gpu.having(OSSL_GPU_SYSTEM_CONF=host_file, TPM2OPENSSL_TCTI=simulator)


def generate(openssl, recipe):
    openssl(f"genpkey -propquery ?provider=tpm2 {recipe} -out tpm.pem")
    assert "TSS2 PRIVATE KEY" in (openssl.folder / "tpm.pem").read_text()
    openssl("pkey -in tpm.pem -pubout -out tpm-public.pem")


@pytest.mark.parametrize("recipe", ["-algorithm RSA", "-algorithm EC -pkeyopt group:P-256"])
def test_a_tpm_key_still_signs(recipe, before, after, stock, service):
    generate(before, recipe)
    for openssl in before, after:
        with service.doing(private=0, public=0):
            openssl("dgst -sha256 -sign tpm.pem -out signature message")
        stock("dgst -sha256 -verify tpm-public.pem -signature signature message")


def test_a_tpm_key_is_still_made_and_decrypts(after, stock):
    generate(after, "-algorithm RSA")
    stock("pkeyutl -encrypt -pubin -inkey tpm-public.pem -in message -out sealed")
    assert after("pkeyutl -decrypt -inkey tpm.pem -in sealed") == b"An ordinary message.\n"


@pytest.mark.usefixtures("plain_key")
def test_a_key_in_a_file_is_offloaded_beside_the_tpm(after, stock, service):
    command = "dgst -sha256 -sign key.pem message"
    with service.doing(private=1):
        assert after(command) == stock(command)
