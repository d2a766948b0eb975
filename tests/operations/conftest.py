import pytest
from operations import GOOD_CNF, WORKER_GROUP, Report, attempt, run
from programs import BUILD, running_service


@pytest.fixture(scope="session")
def service():
    with running_service("--group", str(WORKER_GROUP)) as running:
        yield running


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """rsa.pem and ec.pem, each a key and its certificate."""
    folder = tmp_path_factory.mktemp("certificates")
    for name, kind in [("rsa", ["rsa:2048"]), ("ec", ["ec", "-pkeyopt", "group:P-256"])]:
        request = ["req", "-x509", "-nodes", "-subj", "/CN=localhost", "-keyout", "-"]
        (folder / f"{name}.pem").write_text(run("openssl", *request, "-newkey", *kind))
    return folder


@pytest.fixture
def check(service, tmp_path):
    """Runs the check in the test's folder, with `cnf` as the file that OPENSSL_CONF names."""

    def run_check(*arguments, cnf=GOOD_CNF, **variables):
        path = tmp_path / "openssl.cnf"
        if not path.exists() or cnf is not GOOD_CNF:
            path.write_bytes(cnf if isinstance(cnf, bytes) else cnf.encode())
        variables = {"OSSL_GPU_SOCKET": service.socket, "OPENSSL_CONF": path} | variables
        return Report(attempt(BUILD / "ossl-gpu", "check", *arguments, cwd=tmp_path, **variables))

    return run_check
