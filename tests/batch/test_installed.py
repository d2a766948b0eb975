"""The example and pmkrsa, from an installed tree."""

import pytest
from operations import install, installed, run
from programs import BUILD, ROOT, running_service

pytestmark = pytest.mark.skipif(
    not (BUILD / "cmake_install.cmake").exists(), reason="needs the folder that was built in"
)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    install(BUILD, "--prefix", "/opt", DESTDIR=root)
    return root / "opt"


def test_the_example_builds_and_runs_on_the_device(prefix, tmp_path):
    (source,) = prefix.glob("share/doc/**/sign_batch.c")
    (folder,) = prefix.glob("lib*/**/pkgconfig")
    query = [installed("pkg-config"), "--cflags", "--libs", "osslgpu", "libcrypto"]
    flags = run(*query, PKG_CONFIG_PATH=folder).split()
    run("cc", "-Wall", "-Wextra", "-Werror", source, *flags, cwd=tmp_path)
    with running_service(folder=prefix / "bin") as service:
        how = {"OSSL_GPU_SOCKET": service.socket, "OSSL_GPU_OFFLOAD": "always"}
        output = run(tmp_path / "a.out", LD_LIBRARY_PATH=folder.parent, **how)
        assert output == "1000 signatures made and verified\n"
        assert service.work() == (1000, 1000)
    assert len(source.read_text().splitlines()) <= 30


def test_pmkrsa_and_its_manual_are_installed(prefix):
    keys = ROOT / "tests/batch/fixtures"
    files = ["--in", keys / "version1.pmk", "--out", prefix / "opened"]
    run(prefix / "bin/pmkrsa", "decrypt", "--key", keys / "private.pem", *files)
    assert (prefix / "opened").stat().st_size == 768
    manual = (prefix / "share/man/man1/pmkrsa.1").read_text().replace("\\-", "-")
    words = run(prefix / "bin/pmkrsa", "--help").replace("[", " ").replace("]", " ").split()
    assert {word for word in words if word.startswith("--") and word not in manual} == set()
