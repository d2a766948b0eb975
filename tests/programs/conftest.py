import shutil
from dataclasses import dataclass

import pytest
from programs import BUILD, SHIPPED_CONF, Openssl, clean_environment, running_service


@dataclass(frozen=True)
class Key:
    name: str
    recipe: str
    # What the device does for one private and for one public operation.
    private: int
    public: int


KEYS = [
    Key("plain", "-algorithm RSA -pkeyopt rsa_keygen_bits:2048", 1, 1),
    Key("pss", "-algorithm RSA-PSS -pkeyopt rsa_keygen_bits:2048", 1, 1),
    Key("three-prime", "-algorithm RSA -pkeyopt bits:2048 -pkeyopt rsa_keygen_primes:3", 0, 1),
    Key("ec", "-algorithm EC -pkeyopt ec_paramgen_curve:P-256", 0, 0),
]


@pytest.fixture(scope="session")
def service():
    with running_service() as running:
        yield running


@pytest.fixture(scope="session")
def key_folder(tmp_path_factory):
    """A key, its public half and a self-signed certificate of each kind, made without gpu."""
    folder = tmp_path_factory.mktemp("keys")
    openssl = Openssl(folder, clean_environment())
    for key in KEYS:
        (folder / key.name).mkdir()
        private = f"{key.name}/key.pem"
        openssl(f"genpkey {key.recipe} -out {private}")
        openssl(f"pkey -in {private} -pubout -out {key.name}/public.pem")
        authority = "-subj /CN=localhost -addext basicConstraints=CA:TRUE"
        openssl(f"req -x509 -key {private} {authority} -out {key.name}/cert.pem")
        (folder / key.name / "message").write_text("An ordinary message.\n")
    return folder


@pytest.fixture(params=KEYS, ids=lambda key: key.name)
def key(request, key_folder, tmp_path):
    """Puts key.pem, public.pem, cert.pem and message in the test's folder, for each kind of key."""
    shutil.copytree(key_folder / request.param.name, tmp_path, dirs_exist_ok=True)
    return request.param


@pytest.fixture
def plain_key(key_folder, tmp_path):
    shutil.copytree(key_folder / "plain", tmp_path, dirs_exist_ok=True)


@pytest.fixture
def stock(tmp_path):
    """openssl without the provider."""
    return Openssl(tmp_path, clean_environment())


@pytest.fixture
def unconfigured(stock, service):
    """openssl that finds gpu.so and the test's service, and has an empty openssl.cnf."""
    return stock.having(
        OPENSSL_MODULES=BUILD, OSSL_GPU_SOCKET=service.socket, OSSL_GPU_AUTOSTART="no"
    )


@pytest.fixture
def gpu(unconfigured):
    """openssl under the shipped configuration, sending all it can to the device."""
    return unconfigured.having(OPENSSL_CONF=SHIPPED_CONF, OSSL_GPU_OFFLOAD="always")
