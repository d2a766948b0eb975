import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from hosts import Host, make_certificates
from operations import attempt, installed
from programs import BUILD, FULL, SHIPPED_CONF


@pytest.fixture(scope="module")
def public():
    """A folder that every user can read, with the provider, its openssl.cnf and certificates."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        module = shutil.copy(BUILD / "gpu.so", folder)
        text = SHIPPED_CONF.read_text()
        (folder / "openssl.cnf").write_text(f"{text}\n[gpu_provider]\nmodule = {module}\n")
        make_certificates(folder)
        for path in folder, *folder.iterdir():
            path.chmod(0o755)
        yield folder


@pytest.fixture
def new_host():
    """Makes a network namespace that ends with the test."""
    installed("ip")
    if attempt("unshare", "--net", "true").returncode != 0:
        pytest.skip("only root can make network namespaces")
    with ExitStack() as stack:
        yield lambda: stack.enter_context(Host())


@pytest.fixture(scope="session")
def tools():
    """The folder of helm, kubectl, kube-apiserver and etcd."""
    if not FULL or not (BUILD / "kubernetes/bin/helm").exists():
        pytest.skip("needs the programs that scripts/test --full takes from conda-forge")
    return BUILD / "kubernetes/bin"
